//! Commands whose standard output and standard error nobody reads.

use crate::commands::{branchstat, stdout};

#[test]
fn closed_pipes_change_neither_the_work_nor_the_status() {
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path();
    for (line, status) in [
        ("new .", 0),
        ("new .", 1),
        ("doctor", 0),
        ("--help", 0),
        ("no_such_command", 2),
        ("run kernels/variance.toml --runs 5 --out a", 0),
        ("summary a", 0),
        ("summary absent", 1),
        ("export a counts", 0),
        ("plot a --out a --only rates", 0),
        ("plot . --redraw", 0),
        ("report a", 0),
        ("report a -o a.html", 0),
        ("merge a --out b", 0),
        ("compare a b", 0),
        ("replay a 3", 0),
        ("check a --max-rate negative=1e-9", 3),
    ] {
        let (_, closed) = std::io::pipe().unwrap();
        let mut command = branchstat(folder, &Vec::from_iter(line.split(' ')));
        command.stdout(closed.try_clone().unwrap()).stderr(closed);
        assert_eq!(command.status().unwrap().code(), Some(status), "{line}");
    }
    assert!(stdout(&mut branchstat(folder, &["summary", "b"])).contains("30 runs"));
    assert!(folder.join("a/rates.svg").exists() && folder.join("a.html").exists());
}
