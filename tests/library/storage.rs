//! Saving, loading, exporting, and counts from elsewhere.

use std::fs;

use branchstat::prelude::*;

use crate::support::*;

const FORMULA: &str = "=cmd|' /C calc'!A0";

pub fn experiment() -> Experiment {
    Experiment::new("stored")
        .runs(12)
        .param("limit", f64::INFINITY)
        .sweep("x", [0.1, 0.7])
}

pub fn simulate(sim: &Sim) -> Outcome {
    sim.add_counts(FORMULA, sim.seed() % 50, (1 << 55) + 1)?;
    sim.add_events("gave, \"up\"", sim.seed() % 3)?;
    sim.record("x", sim.param("x")?);
    if sim.run() == 7 {
        Err("diverged".into())
    } else {
        Ok(())
    }
}

fn results() -> branchstat::Result<Results> {
    experiment().run(&Device::cpu()?, simulate)
}

pub fn assert_same_tables(a: &Results, b: &Results) -> Outcome {
    for &table in Table::ALL {
        let (a, b) = (a.table(table)?, b.table(table)?);
        assert!(
            a.equals_missing(&b) && a.schema() == b.schema(),
            "{table}: {a} {b}"
        );
    }
    Ok(())
}

#[test]
fn results_come_back_as_they_were_saved() -> Outcome {
    let (scratch, results) = (Scratch::new(), results()?);
    let folder = scratch.path("x=[1]/new");
    results.save(&folder)?;
    let loaded = Results::load(&folder)?;
    assert_eq!(loaded.manifest(), results.manifest());
    for &table in Table::ALL {
        assert!(
            Results::scan(&folder, table)?
                .collect()?
                .equals_missing(&results.table(table)?)
        );
    }
    assert_same_tables(&loaded, &results)
}

/// The folder was written once, and must never be written again.
#[test]
fn format_1_opens_whole() -> Outcome {
    let stored = Results::load("tests/data/format-1")?;
    assert_eq!(stored.manifest().swept["x"], [0.1, 0.7]);
    assert_same_tables(&stored, &results()?)
}

#[test]
fn results_are_never_overwritten_unasked() -> Outcome {
    let (scratch, device) = (Scratch::new(), Device::cpu()?);
    let (folder, note) = (scratch.path("out"), scratch.write("out/notes.txt", "mine"));
    let unreached = |_: &Sim| -> Outcome { panic!("nothing should run") };
    let first = experiment()
        .save_to(&folder, IfExists::Load)
        .run(&device, simulate)?;

    assert_refused(first.save(&folder), &["already holds results"]);
    assert_refused(
        experiment()
            .save_to(&folder, IfExists::Refuse)
            .run(&device, unreached),
        &["already"],
    );
    assert_refused(
        experiment()
            .seed(5)
            .save_to(&folder, IfExists::Load)
            .run(&device, unreached),
        &["different seed"],
    );
    assert_refused(
        experiment()
            .save_to(&folder, IfExists::Replace)
            .run(&device, |_| Err("no".into())),
        &["no"],
    );
    assert_same_tables(
        &experiment()
            .save_to(&folder, IfExists::Load)
            .run(&device, unreached)?,
        &first,
    )?;

    experiment()
        .runs(1)
        .save_to(&folder, IfExists::Replace)
        .run(&device, simulate)?;
    assert_eq!(Results::load(&folder)?.runs().height(), 2);
    assert_eq!(fs::read_to_string(note)?, "mine");
    assert_eq!(fs::read_dir(&folder)?.count(), 4);

    let foreign = scratch.write("car/parts/wheel.txt", "mine");
    assert_refused(
        first.save_replacing(scratch.path("car")),
        &["not part of any results"],
    );
    assert_refused(
        experiment()
            .save_to(foreign.join("out"), IfExists::Refuse)
            .run(&device, unreached),
        &["cannot create"],
    );
    Ok(())
}

#[test]
fn newer_and_damaged_folders_are_named() -> Outcome {
    let scratch = Scratch::new();
    results()?.save(scratch.path("out"))?;
    let part = "out/parts/000000000000-000000000023/counts.parquet";
    assert_refused(
        results()?.export(Table::Runs, scratch.path(part)),
        &["among stored results"],
    );
    scratch.write(part, "PAR1 and no more");
    assert_refused(Results::load(scratch.path("out")), &["counts.parquet"]);
    scratch.write(
        "out/experiment.json",
        r#"{"format": 3, "written_by": "branchstat 9"}"#,
    );
    assert_refused(Results::load(scratch.path("out")), &["format 3", "Update"]);
    assert_refused(Results::load(scratch.path("")), &["holds no results"]);
    Ok(())
}

#[test]
fn exported_counts_read_back_and_text_stays_text() -> Outcome {
    let (scratch, results) = (Scratch::new(), results()?);
    for name in ["counts.csv", "counts.parquet"] {
        results.export(Table::Counts, scratch.path(name))?;
        assert!(
            Results::load(scratch.path(name))?
                .summary()?
                .equals_missing(&results.summary_by(&[])?)
        );
    }
    assert!(fs::read_to_string(scratch.path("counts.csv"))?.contains(&format!(",'{FORMULA}")));
    assert_refused(
        results.export(Table::Counts, scratch.path("counts.xlsx")),
        &[".csv or .parquet"],
    );
    Ok(())
}

#[test]
fn the_results_of_a_kernel_that_was_edited_are_not_loaded() -> Outcome {
    let (scratch, device) = (Scratch::new(), Device::cpu()?);
    let run = |limit: u32| {
        let text = format!(
            "#include <branchstat.cuh>\n__global__ void k() {{ COUNT_IF(\"a\", threadIdx.x < {limit}); }}"
        );
        let module = device.load(scratch.write("k.cu", text))?;
        let experiment = Experiment::new("k").save_to(scratch.path("out"), IfExists::Load);
        experiment.run(&device, |sim| sim.launch(&module, "k", 4, ()))
    };
    assert_same_tables(&run(1)?, &run(1)?)?;
    assert_refused(run(2), &["k.cu", "IfExists::Replace"]);
    Ok(())
}
