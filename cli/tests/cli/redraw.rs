//! Drawing every figure under a folder again.

use std::fs;
use std::path::Path;

use branchstat::prelude::*;

use crate::commands::{assert_refused, branchstat, run_quadratic, stdout};

/// Experiments of one name, which a parameter tells apart.
fn store(folder: &Path, factor: u64, runs: u64) -> branchstat::Result<Results> {
    let experiment = Experiment::new("solver").runs(runs).param("factor", factor);
    (experiment
        .sweep("dt", [1, 2])
        .save_to(folder, IfExists::Replace))
    .run(&Device::cpu()?, |sim| {
        sim.add_counts("singular", factor * (sim.seed() % 9), 1000)
    })
}

#[test]
#[cfg(feature = "notebook")] // It turns on the lazy queries that `filter` needs.
fn each_figure_is_drawn_again_from_its_own_results() -> branchstat::Result<()> {
    let scratch = tempfile::tempdir()?;
    let at = |name: &str| scratch.path().join(name);
    let read = |name: &str| fs::read_to_string(at(name)).unwrap();
    let (before, after) = (
        store(&at("data/before"), 4, 10)?,
        store(&at("data/after"), 1, 11)?,
    );
    before
        .by(&[])?
        .plot_rates()?
        .title("Mine")
        .save(at("paper/before.svg"))?;
    after.plot_rates()?.save(at("paper/after.svg"))?;
    after.plot_convergence()?.save(at("data/after/own.svg"))?;
    before
        .compare(&after)?
        .plot()?
        .save(at("paper/change.svg"))?;
    after
        .filter(col("dt").eq(1))?
        .plot_rates()?
        .save(at("paper/some.svg"))?;
    fs::write(at("paper/logo.svg"), "<svg/>")?;
    let redraw = || {
        let mut command = branchstat(
            scratch.path(),
            &["plot", ".", "--redraw", "--x-label", "New"],
        );
        let output = command
            .env("PATH", "")
            .env("CXX", "absent")
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stderr).unwrap()
    };

    store(&at("data/before"), 4, 30)?;
    let said = redraw();
    for (file, phrases) in [
        ("paper/before.svg", ["60 runs", "Mine"]),
        ("paper/after.svg", ["22 runs", "dt = 2"]),
        ("paper/change.svg", ["A: 60 runs", "B: 22 runs"]),
        ("data/after/own.svg", ["22 runs", "add up"]),
    ] {
        let svg = read(file);
        assert!(
            svg.contains("New") && phrases.iter().all(|phrase| svg.contains(phrase)),
            "{file}"
        );
    }
    assert!(
        !read("paper/before.svg").contains("dt = 2") && !read("paper/some.svg").contains("New")
    );
    assert!(said.contains("Left as it was: ./paper/some.svg"), "{said}");
    assert_eq!(read("paper/logo.svg"), "<svg/>");

    // Only a figure that lies with the results follows them into another experiment.
    store(&at("data/after"), 2, 7)?;
    assert!(redraw().contains("Left as it was: ./paper/after.svg"));
    assert!(
        read("data/after/own.svg").contains("14 runs")
            && read("paper/after.svg").contains("22 runs")
    );

    stdout(&mut branchstat(
        scratch.path(),
        &["plot", "data", "--out", "all"],
    ));
    assert!(
        read("all/before/rates.svg").contains("60 runs")
            && read("all/after/rates.svg").contains("14 runs")
    );
    let mut none = branchstat(scratch.path(), &["plot", "data/before", "--redraw"]);
    assert_refused(&mut none, "`--out DIR`");
    Ok(())
}

#[test]
fn a_comparison_is_never_drawn_again_from_one_of_its_sides() -> branchstat::Result<()> {
    let scratch = tempfile::tempdir()?;
    let [here, elsewhere] = ["here", "elsewhere"].map(|name| scratch.path().join(name));
    let (few, many) = (store(&here.join("few"), 1, 10)?, store(&elsewhere, 1, 40)?);
    let file = here.join("comparison.svg");
    few.compare(&many)?.plot()?.save(&file)?;
    let first = fs::read(&file)?;
    let mut redraw = branchstat(&here, &["plot", ".", "--redraw"]);
    assert_refused(&mut redraw, "cannot be told apart");
    assert_eq!(fs::read(&file)?, first);
    Ok(())
}

#[test]
fn a_figure_of_warps_stays_one() {
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path();
    stdout(&mut run_quadratic(
        folder,
        &["--out", "out", "--divergence"],
    ));
    stdout(&mut branchstat(
        folder,
        &[
            "plot",
            "out",
            "--out",
            "out",
            "--only",
            "rates",
            "--divergence",
        ],
    ));
    let read = || fs::read_to_string(folder.join("out/warps_rates.svg")).unwrap();
    let first = read();
    stdout(&mut branchstat(folder, &["plot", "out", "--redraw"]));
    stdout(&mut branchstat(
        folder,
        &["plot", "out", "--redraw", "out/warps_rates.svg"],
    ));
    assert!(first.contains("split warps") && read() == first);
}
