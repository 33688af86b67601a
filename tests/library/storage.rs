//! Saving, loading, exporting, and counts from elsewhere.

use std::fs;

use branchstat::prelude::*;

use crate::support::*;

const FORMATS: [&str; 2] = ["tests/data/format-1", "tests/data/format-2"];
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
fn a_negative_integer_in_a_column_of_text_is_no_formula() -> Outcome {
    let (scratch, table) = (Scratch::new(), df!("exact" => ["-77", "-7+7"])?);
    branchstat::export(&table, scratch.path("values.csv"))?;
    assert_eq!(
        fs::read_to_string(scratch.path("values.csv"))?,
        "exact\n-77\n'-7+7\n"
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

#[test]
fn large_results_outlast_their_files() -> Outcome {
    // Past a million rows, a table is decoded only when it is asked for.
    let (scratch, rows) = (Scratch::new(), 0..1_100_000_u64);
    let counts = df!(
        "run" => Vec::from_iter(rows.clone().map(|row| row / 1000)),
        "site" => vec!["a"; rows.clone().count()],
        "hits" => Vec::from_iter(rows.map(|row| row % 2)),
    )?;
    branchstat::export(&counts, scratch.path("counts.parquet"))?;
    Results::load(scratch.path("counts.parquet"))?.save(scratch.path("out"))?;
    let load = || Results::load(scratch.path("out"));
    let [overwritten, truncated, deleted] = [load()?, load()?, load()?];
    let assert_whole = |results: Results| {
        let hits: u64 = integers(&results.counts(), "hits").iter().sum();
        assert_eq!((hits, results.runs().height()), (550_000, 1100));
        assert_eq!(results.records().shape(), (0, 4));
        assert_eq!(results.witnesses().shape(), (0, 10));
    };
    let write_each_file = |bytes: &[u8]| {
        let mut files = fs::read_dir(scratch.path("out/parts/000000000000-000000001099"))?;
        files.try_for_each(|file| fs::write(file?.path(), bytes))
    };
    write_each_file(&[7; 100_000])?;
    assert_whole(overwritten);
    write_each_file(&[])?;
    assert_whole(truncated);
    fs::remove_dir_all(scratch.path("out"))?;
    assert_whole(deleted);
    Ok(())
}

/// Results in two parts, of runs 0 to 11 and 12 to 23.
fn in_two_parts(folder: &std::path::Path) -> branchstat::Result<Results> {
    let stored = |runs| experiment().runs(runs).save_to(folder, IfExists::Resume);
    stored(6).run(&Device::cpu()?, simulate)?;
    stored(12).run(&Device::cpu()?, simulate)
}

#[test]
fn a_scan_answers_as_the_whole_table_does() -> Outcome {
    let scratch = Scratch::new();
    let counts = in_two_parts(&scratch.path("out"))?.counts();
    fn is_large() -> Expr {
        col("hits").gt(lit(20))
    }
    let queries: [fn(LazyFrame) -> LazyFrame; _] = [
        |all| all.select([col("site"), col("run")]),
        |all| all.select([len()]),
        |all| all.filter(is_large()).select([col("x"), col("run")]),
        |all| all.filter(is_large()).select([len()]),
        |all| all.filter(is_large()).limit(7),
        |all| all.limit(30).filter(is_large()),
        |all| all.limit(0),
        |all| all.slice(20, 10),
        |all| all.tail(3),
        |all| all.filter(col("hits").gt(lit(1000))),
        |all| all.filter(col("complete")).filter(col("visits").is_null()),
        |all| all.filter(col("hits").gt(col("hits").mean())),
        |all| all.filter(col("hits").eq(col("hits").max().over([col("x")]).unwrap())),
        |all| {
            all.select([col("hits")])
                .sort(["hits"], Default::default())
                .limit(30)
        },
        |all| {
            all.filter(is_large())
                .select([col("hits")])
                .sort(["hits"], Default::default())
                .limit(3)
        },
        |all| all.group_by_stable([col("site")]).agg([col("hits").sum()]),
    ];
    for (number, query) in queries.into_iter().enumerate() {
        let scanned = query(Results::scan(scratch.path("out"), Table::Counts)?).collect()?;
        let expected = query(counts.clone().lazy()).collect()?;
        assert!(
            scanned.equals_missing(&expected),
            "{number}: {scanned} {expected}"
        );
    }
    Ok(())
}

#[test]
fn a_scan_reads_only_what_it_needs() -> Outcome {
    let scratch = Scratch::new();
    in_two_parts(&scratch.path("out"))?;
    let mut parts = Vec::from_iter(fs::read_dir(scratch.path("out/parts"))?.flatten());
    parts.sort_by_key(|part| part.file_name());
    fs::write(parts[0].path().join("runs.parquet"), "damaged")?;
    fs::write(
        parts[parts.len() - 1].path().join("counts.parquet"),
        "damaged",
    )?;

    let scan = Results::scan(scratch.path("out"), Table::Counts)?;
    assert_eq!(scan.clone().limit(2).collect()?.height(), 2);
    let narrow = scan.filter(col("hits").gt(lit(0))).select([col("run")]);
    let plan = narrow.explain(true)?;
    assert!(
        plan.contains("PROJECT 2/") && plan.contains("SELECTION"),
        "{plan}"
    );
    assert_refused(
        narrow.collect().map_err(Error::from),
        &["counts.parquet is damaged"],
    );
    Ok(())
}

#[test]
fn a_scan_of_each_stored_format_has_the_rows_that_load_gives() -> Outcome {
    for folder in FORMATS {
        let loaded = Results::load(folder)?;
        for &table in Table::ALL {
            let (whole, mut scan) = (loaded.table(table)?, Results::scan(folder, table)?);
            let is_lazy = !scan.explain(true)?.starts_with("DF ");
            assert_eq!(is_lazy, whole.column("run").is_ok(), "{folder} {table}");
            // The parts of format 2 are those of two shards, whose runs interleave.
            if is_lazy {
                let stable = SortMultipleOptions::default().with_maintain_order(true);
                scan = scan.sort(["run"], stable);
            }
            assert!(scan.collect()?.equals_missing(&whole), "{folder} {table}");
        }
    }
    Ok(())
}

#[test]
fn a_scan_of_each_stored_format_reads_no_other_table_and_names_damage() -> Outcome {
    for format in FORMATS {
        let scratch = Scratch::new();
        let folder = crate::resuming::copy(format, &scratch);
        let counts = Results::scan(&folder, Table::Counts)?;
        let damage = |table: &str| {
            let mut parts = fs::read_dir(folder.join("parts"))?;
            parts.try_for_each(|part| fs::write(part?.path().join(table), "damaged"))
        };
        damage("runs.parquet")?;
        assert_refused(Results::load(&folder), &["runs.parquet"]);
        let first = Results::scan(&folder, Table::Counts)?.limit(3).collect()?;
        assert_eq!(first.height(), 3);
        damage("counts.parquet")?;
        assert_refused(counts.collect().map_err(Error::from), &["counts.parquet"]);
    }
    Ok(())
}

#[test]
fn divergence_that_an_older_release_saved_keeps_its_unit() -> Outcome {
    let scratch = Scratch::new();
    let folder = crate::resuming::copy("tests/data/format-2", &scratch);
    let (threads, file) = (Results::load(&folder)?, folder.join("experiment.json"));
    let name = &threads.manifest().name;
    let renamed = format!("\"{name} (split warps)\"");
    let text = fs::read_to_string(&file)?;
    fs::write(file, text.replace(&format!("\"{name}\""), &renamed))?;
    assert_refused(threads.compare(&Results::load(&folder)?), &["warps"]);
    Ok(())
}

#[test]
fn status_notes_are_known_by_their_kind_and_in_old_folders_by_their_words() -> Outcome {
    let (scratch, own) = (Scratch::new(), "Precision is single here.");
    let stopped = "The experiment stopped after 12 of 24 runs: no.";
    for (folder, lists_kinds, note, is_kept) in
        [("new", true, own, true), ("old", false, stopped, false)]
    {
        let stored = experiment().save_to(scratch.path(folder), IfExists::Resume);
        stored.clone().runs(6).run(&Device::cpu()?, simulate)?;
        let file = scratch.path(folder).join("experiment.json");
        let text = fs::read_to_string(&file)?;
        let mut text = text.replace(r#""notes": []"#, &format!(r#""notes": ["{note}"]"#));
        if !lists_kinds {
            text = text.replace("status_notes", "unknown");
        }
        fs::write(file, text)?;
        assert_eq!(
            Results::load(scratch.path(folder))?.manifest().notes,
            [note]
        );
        let resumed = stored.run(&Device::cpu()?, simulate)?;
        assert_eq!(resumed.manifest().notes.len(), usize::from(is_kept));
    }
    Ok(())
}
