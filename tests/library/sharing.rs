//! What reports and figures leave out, since they are passed on.

use branchstat::prelude::*;

use crate::support::*;

const USER: &str = "Ada Byron";
const KEY: &str = "k3y-8f2a";

/// Runs from a user's folder, with a header outside the project, a macro and paths as parameters.
fn results(scratch: &Scratch, key: &str) -> branchstat::Result<Results> {
    let header = scratch.write(
        &format!("{USER}/lib/clamp.cuh"),
        "__device__ int clamp(int x) { if (x > 5) return 5; assert(x >= 0); return x; }",
    );
    let kernel = scratch.write(
        "project/k.cu",
        "#include <cassert>\n#include \"clamp.cuh\"\n\
         __global__ void k(int* out, int x) { *out = clamp(x) + sizeof(LICENCE); }",
    );
    let source = Source::file(kernel).include_dir(header.with_file_name(""));
    let device = Device::cpu()?;
    let module = device.load(
        source
            .define("LICENCE", format!("{key:?}"))
            .auto(Auto::all()),
    )?;
    let path = |name: &str| format!("/home/{USER}/{name}");
    let experiment = Experiment::new("shared")
        .runs(6)
        .param("table", path("table.dat"));
    let experiment = experiment.param("unit", "m/s");
    experiment
        .sweep("mesh", [path("a/mesh.dat"), path("b/mesh.dat")])
        .run(&device, |sim| {
            let out = sim.zeros::<i32>(1)?;
            match sim.run() {
                9 => Err(format!("cannot read {}: it is gone\n{key}", path("start.dat")).into()),
                10 => sim.launch(&module, "k", 1, (&out, -1)),
                _ => sim.launch(&module, "k", 1, (&out, (sim.seed() % 9) as i32)),
            }
        })
}

#[track_caller]
fn assert_private(scratch: &Scratch, text: &str) {
    let folder = scratch.path("");
    for private in ["Ada", "Byron", KEY, &folder.to_string_lossy()] {
        let found = text
            .find(private)
            .map(|at| &text[at.saturating_sub(200)..at + private.len()]);
        assert_eq!(found, None);
    }
}

#[test]
fn a_report_says_what_ran_and_failed_with_no_path_or_macro_value() -> Outcome {
    let scratch = Scratch::new();
    let (a, b) = (results(&scratch, KEY)?, results(&scratch, "other")?);
    let origins = [format!("{USER}/out"), format!("/scratch/{USER}/out")];
    let merged = Results::merge(origins.iter().map(String::as_str).zip([&a, &b]))?;
    let filtered = merged.filter(col("origin").eq(lit(origins[0].as_str())))?;
    for results in [&a, &merged, &filtered] {
        let page = results.report()?;
        assert_private(&scratch, &page);
        for kept in [
            "cannot read start.dat: it is gone",
            "clamp.cuh:1: assertion",
            "clamp.cuh:clamp: if (x &gt; 5)",
            "LICENCE=…",
            "table.dat",
            "mesh.dat (2)",
            "m/s",
        ] {
            assert!(page.contains(kept), "{kept}");
        }
    }
    assert!(merged.report()?.contains("<h3>out (2)</h3>"));
    assert!(merged.overview()?.contains(USER));
    Ok(())
}

#[test]
fn figures_hold_no_path_and_can_still_be_drawn_again() -> Outcome {
    let scratch = Scratch::new();
    let results = results(&scratch, KEY)?;
    let merged = Results::merge([(format!("{USER}/out").as_str(), &results)])?;
    let filtered = merged.filter(col("mesh").neq(lit(format!("/home/{USER}/c"))))?;
    let filtered = filtered.by(&["origin", "mesh"])?;
    let site = texts(&results.sites(), "site")[0].to_owned();
    assert!(site.contains(USER));

    let compared = merged.compare(&merged)?.plot()?.sites(&[&site])?.to_svg()?;
    assert_private(&scratch, &compared);
    assert!(compared.contains("mesh.dat (2)"));
    for (name, figure) in filtered.plots()? {
        let (figure, file) = (
            figure.sites(&[&site])?,
            scratch.path(&format!("{name}.svg")),
        );
        assert_private(&scratch, &figure.to_svg()?);
        figure.save(&file)?;
        assert_eq!(filtered.redraw(&file)?.to_svg()?, figure.to_svg()?);
        assert_refused(merged.redraw(&file), &["another filter"]);
    }
    Ok(())
}

#[test]
fn a_file_of_counts_gives_away_neither_its_path_nor_its_messages() -> Outcome {
    let scratch = Scratch::new();
    let text = format!("run,site,hits,x,status,message\n0,a,1,1,ok,\n1,a,1,one,killed,{KEY}");
    let page = Results::load(scratch.write(&format!("{USER}/counts.csv"), text))?.report()?;
    assert_private(&scratch, &page);
    assert!(page.contains("killed") && page.contains("line 3"));
    Ok(())
}
