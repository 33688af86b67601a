//! Grouping, trends, comparing, merging, budgets, figures and the report.

use std::fs;

use tempfile::TempDir;

use crate::commands::{assert_refused, branchstat, run_quadratic, stdout};

/// Holds `before.csv`, and `after.csv` with a quarter of its hits.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        for (name, factor) in [("before.csv", 4), ("after.csv", 1)] {
            let rows = (0..400).map(|run| {
                let (dt, mesh) = (run % 4, run / 4 % 2);
                format!(
                    "{run},{dt},{mesh},det == 0,{},1000000\n",
                    factor * (run % 7 + 5 * dt)
                )
            });
            let text = format!("run,dt,mesh,site,hits,visits\n{}", String::from_iter(rows));
            fs::write(folder.path().join(name), text).unwrap();
        }
        Self(folder)
    }

    /// Runs words that are split at spaces, with `~` for a space within one.
    fn command(&self, line: &str) -> std::process::Command {
        let mut command = branchstat(self.0.path(), &[]);
        command.args(line.split(' ').map(|word| word.replace('~', " ")));
        command
    }

    #[track_caller]
    fn assert_prints(&self, line: &str, phrase: &str) {
        let printed = stdout(&mut self.command(line));
        assert!(printed.contains(phrase), "{printed}");
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }
}

#[test]
fn a_file_of_counts_gets_every_answer() {
    let folder = Folder::new();
    folder.assert_prints("summary before.csv --by dt:2,mesh", "2 to 3");
    folder.assert_prints("export before.csv summary --by mesh", "\n1,det == 0,200,0,");
    folder.assert_prints("trend before.csv dt -o trend.csv", "rising with dt");
    folder.assert_prints("worst before.csv -n 1", "Half of the hits of `det == 0`");
    folder.assert_prints(
        "worst before.csv --top 1 --by mesh",
        "`det == 0` at mesh = 1 are in",
    );
    folder.assert_prints("summary before.csv -o summary.csv", "400 runs");
    assert!(folder.read("summary.csv").contains("det == 0,400,"));
    folder.assert_prints(
        "compare before.csv after.csv -o ratios.csv --plot ratios.svg",
        "lower in B",
    );
    folder.assert_prints(
        "merge before.csv after.csv before.csv --out all",
        "800 runs",
    );
    folder.assert_prints(
        "export all summary --by origin",
        "\nafter.csv,det == 0,400,",
    );
    folder.assert_prints("report all", "<h3>after.csv</h3>");
    assert!(
        folder.read("trend.csv").ends_with(",rising\n")
            && folder.read("ratios.csv").contains(",0.25,")
    );
    assert!(
        folder
            .read("ratios.svg")
            .contains("rate in B over rate in A")
    );

    assert_refused(
        &mut folder.command("merge all after.csv --out all --replace"),
        "is an input",
    );
    assert_refused(
        &mut folder.command("compare before.csv after.csv -o after.csv"),
        "is the input",
    );
    assert_refused(
        &mut folder.command("compare before.csv after.csv --title T"),
        "--plot",
    );
    assert_refused(
        &mut folder.command("export all counts --by dt"),
        "only the table `summary`",
    );
}

#[test]
fn check_exits_with_its_verdict() {
    let folder = Folder::new();
    for (budget, code) in [
        ("--max-rate det~==~0=1e-4", 0),
        ("--max-rate det~==~0=1e-4 --max-share det~==~0=0.5", 3),
        ("--max-rate det~==~0=1e-4 --by dt", 4),
        ("--max-rate det=1e-4", 1),
        ("--max-rate det", 2),
        ("--pooled", 2),
    ] {
        let output = folder
            .command(&format!("check before.csv {budget}"))
            .output()
            .unwrap();
        assert_eq!(output.status.code(), Some(code), "{budget}: {output:?}");
    }
}

#[test]
fn compare_fails_on_a_regression_if_asked() {
    let folder = Folder::new();
    let failed = "run,site,hits,visits,status\n0,det == 0,0,1,fault\n";
    let rows = (1..9).map(|run| format!("{run},det == 0,{run},1000000,ok\n"));
    fs::write(
        folder.0.path().join("failed.csv"),
        failed.to_owned() + &String::from_iter(rows),
    )
    .unwrap();
    for (line, code) in [
        ("after.csv before.csv", 0),
        ("after.csv before.csv --fail-on-regression", 3),
        (
            "after.csv before.csv --fail-on-regression --site det~==~0",
            3,
        ),
        ("before.csv after.csv --fail-on-regression", 0),
        ("before.csv failed.csv --fail-on-regression", 4),
        (
            "before.csv failed.csv --fail-on-regression --allow-failed 1",
            0,
        ),
        ("before.csv after.csv --fail-on-regression --site det", 1),
    ] {
        let output = folder.command(&format!("compare {line}")).output().unwrap();
        assert_eq!(output.status.code(), Some(code), "{line}: {output:?}");
    }
}

#[test]
fn a_comparison_plots_only_the_site_that_is_named() {
    let folder = Folder::new();
    let rows = (0..20).map(|run| format!("{run},first,{run},99\n{run},second,{run},99\n"));
    let text = format!("run,site,hits,visits\n{}", String::from_iter(rows));
    fs::write(folder.0.path().join("two.csv"), text).unwrap();
    stdout(&mut folder.command("compare two.csv two.csv --plot a.svg --site second"));
    let figure = folder.read("a.svg");
    let has_label = |site| figure.lines().any(|line| line.trim() == site);
    assert!(has_label("second") && !has_label("first"), "{figure}");
    assert_refused(
        &mut folder.command("compare two.csv two.csv --site second"),
        "--plot",
    );
}

#[test]
fn divergence_is_compared_with_divergence() {
    let folder = Folder::new();
    let file = std::path::absolute("../kernels/quadratic.toml").unwrap();
    stdout(
        folder
            .command("run --out r --runs 8 --divergence")
            .arg(file),
    );
    let printed = stdout(
        &mut folder.command("compare r r --divergence --fail-on-regression --worse worse.csv"),
    );
    assert!(
        printed.contains("no clear change") && !printed.contains("lower in B"),
        "{printed}"
    );
    assert_eq!(folder.read("worse.csv").lines().count(), 1);
}

#[test]
fn plots_keep_their_settings_when_drawn_again() {
    let folder = Folder::new();
    let run = |line| stdout(&mut folder.command(line));
    run(
        "plot before.csv --out plots --only rate_by_dt --by mesh --title Mine --colours 123456 --size 600,400",
    );
    run("plot after.csv --out plots --y-label Again");
    let kept = folder.read("plots/rate_by_dt.svg");
    for setting in ["Mine", "Again", "#123456", r#"width="600""#, "mesh = 1"] {
        assert!(kept.contains(setting), "{setting}");
    }
    assert!(!folder.read("plots/heat_map.svg").contains("Mine"));

    run("plot before.csv --redraw plots/rate_by_dt.svg");
    let redrawn = folder.read("plots/rate_by_dt.svg");
    assert!(redrawn != kept && redrawn.contains("Again"));
    fs::write(folder.0.path().join("plots/rates.svg"), "<svg>mine</svg>").unwrap();
    assert_refused(
        &mut folder.command("plot before.csv --out plots"),
        "--reset",
    );
    run("plot before.csv --out plots --reset --against dt");
    assert!(!folder.read("plots/rate_by_dt.svg").contains("Mine"));
    assert_refused(
        &mut folder.command("plot before.csv --out plots --only rate"),
        "rates, rate_by_dt",
    );
}

#[test]
fn a_run_stops_at_a_precision_from_the_command_or_the_file() {
    let folder = Folder::new();
    let flags = [
        "--out",
        "short",
        "--precision",
        "0.1",
        "--site",
        "real_roots",
    ];
    assert!(stdout(&mut run_quadratic(folder.0.path(), &flags)).contains("Precision not reached"));

    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/../kernels/quadratic.cu");
    let file = format!(
        "source = {source:?}\nruns = 9999\nuntil = {{ within = 0.1, sites = ['real_roots'] }}\n\
         [[launch]]\nkernel = 'solve'\nthreads = 64\nargs = [64, 1.0, 'seed']"
    );
    fs::write(folder.0.path().join("roots.toml"), file).unwrap();
    folder.assert_prints("run roots.toml --out long", "reached after 368 runs");
}
