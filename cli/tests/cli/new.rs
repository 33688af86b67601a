//! `new`. The tests of `notebook` run the notebook that it writes.

use std::fs;

use crate::commands::{assert_refused, branchstat, stdout};

#[test]
fn the_first_command_that_it_suggests_finds_the_rare_branch() {
    let scratch = tempfile::tempdir().unwrap();
    let advice = stdout(&mut branchstat(scratch.path(), &["new", "my first/one"]));
    let first = (advice.lines()).find_map(|line| line.trim().strip_prefix("branchstat "));
    let words = first.unwrap().split_whitespace();
    let words: Vec<_> = words.take_while(|&word| word != "#").collect();

    let folder = scratch.path().join("my first/one");
    let summary = stdout(&mut branchstat(&folder, &words));
    let lowest = summary.lines().find(|line| line.starts_with("300 "));
    assert!(lowest.unwrap().contains("about 1 visit in"), "{summary}");
    assert!(folder.join("notebooks/variance.ipynb").is_file());
}

#[test]
fn it_adds_to_a_folder_and_replaces_nothing() {
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path();
    let notebook = folder.join("notebooks/variance.ipynb");
    fs::create_dir(folder.join("notebooks")).unwrap();
    fs::write(&notebook, "mine").unwrap();
    assert_refused(
        &mut branchstat(folder, &["new", "."]),
        "variance.ipynb exists",
    );
    assert!(!folder.join("kernels").exists());

    let renamed = notebook.with_file_name("mine.ipynb");
    fs::rename(&notebook, &renamed).unwrap();
    stdout(&mut branchstat(folder, &["new", "."]));
    assert_eq!(fs::read_to_string(renamed).unwrap(), "mine");
    assert_refused(
        &mut branchstat(folder, &["new", "notebooks/mine.ipynb"]),
        "cannot create the folder",
    );
}
