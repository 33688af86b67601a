//! Replacing results takes away only the old results.

use std::fs;

use branchstat::prelude::*;

use crate::resuming::{copy, files, logged, straight};
use crate::storage::{assert_same_tables, experiment, simulate};
use crate::support::*;

#[test]
fn files_that_are_not_ours_outlast_a_replacement() -> Outcome {
    let mine = [
        "out/parts/mine/a.txt",
        "out/parts/loose.txt",
        "out/parts/000000000000-000000000023/notes.txt",
        "out/parts/000000000002-000000000023/notes.txt",
        "out/.replacement/notes.txt",
        "out/.replacement/parts/mine/a.txt",
    ];
    // Twelve repeats give a part the name of an old one.
    for (format, runs, is_saved) in [
        (1, 12, false),
        (2, 12, false),
        (2, 3, false),
        (1, 3, true),
        (2, 12, true),
    ] {
        let scratch = Scratch::new();
        let folder = copy(&format!("tests/data/format-{format}"), &scratch);
        let paths = mine.map(|name| scratch.write(name, name));
        let new = experiment().seed(9).runs(runs);
        for _ in 0..2 {
            match is_saved {
                true => logged(&new)?.0.save_replacing(&folder)?,
                false => _ = logged(&new.clone().save_to(&folder, IfExists::Replace))?,
            }
        }
        let results = Results::load(&folder)?;
        assert_same_tables(&results, &logged(&new)?.0)?;
        assert_eq!(results.manifest().notes, [""; 0]);
        for (path, name) in paths.iter().zip(mine) {
            assert_eq!(fs::read_to_string(path)?, name);
        }
        let is_table = |name: &std::path::PathBuf| name.ends_with("runs.parquet");
        let tables = files(&folder)
            .into_iter()
            .map(|file| file.0)
            .filter(is_table);
        let heights = tables
            .map(|path| Ok::<_, Error>(ParquetReader::new(fs::File::open(path)?).num_rows()?));
        assert_eq!(heights.sum::<branchstat::Result<usize>>()? as u64, 2 * runs);
    }
    Ok(())
}

#[test]
fn results_with_a_damaged_list_are_replaced_too() -> Outcome {
    let scratch = Scratch::new();
    let folder = copy("tests/data/format-2", &scratch);
    scratch.write("out/experiment.json", r#"{"written_by": "#);
    let mine = scratch.write("out/parts/mine/runs.parquet", "mine");
    straight(3)?.save_replacing(&folder)?;
    assert!(mine.exists() && fs::read_dir(folder.join("parts"))?.count() == 2);
    assert_same_tables(&Results::load(&folder)?, &straight(3)?)
}

#[test]
fn an_interrupted_replacement_by_a_closure_is_kept() -> Outcome {
    let scratch = Scratch::new();
    let folder = copy("tests/data/format-2", &scratch);
    let new = experiment().seed(9).save_to(&folder, IfExists::Replace);
    logged(&new.clone().shard(0, 2))?;
    let old = Results::load(&folder)?;
    let budget = Budget::share_of_runs(texts(&old.sites(), "site")[0], 1.0).allow_failed(9);
    assert!(
        old.check(&[budget])?
            .to_string()
            .contains("replacement is unfinished")
    );
    let before = files(&folder);
    let advice = [
        "add `.resume()`",
        "12 runs",
        "To keep",
        "`.discard_stopped()`",
        ".replacement",
    ];
    assert_refused(logged(&new), &advice);
    assert_refused(
        logged(&new.clone().seed(10)),
        &["a different seed", "To keep"],
    );
    assert!(files(&folder) == before);

    let moved = scratch.path("moved");
    fs::rename(folder.join(".replacement"), &moved)?;
    assert_eq!(
        logged(&new.clone().save_to(moved, IfExists::Resume))?
            .1
            .len(),
        12
    );
    assert_eq!(logged(&new)?.1.len(), 24);

    let foreign = scratch.write("out/.replacement/experiment.json", "{}");
    assert_refused(new.run(&Device::cpu()?, simulate), &["To keep"]);
    assert_eq!(fs::read_to_string(foreign)?, "{}");
    Ok(())
}

#[test]
fn an_experiment_file_goes_on_from_its_replacement_with_any_number_that_spans_it() -> Outcome {
    let (scratch, device) = (Scratch::new(), Device::cpu()?);
    let folder = copy("tests/data/format-2", &scratch);
    let run = |change: &dyn Fn(Experiment) -> Experiment| {
        let mut file = ExperimentFile::read("kernels/quadratic.toml")?;
        file.experiment = change(file.experiment.save_to(&folder, IfExists::Replace));
        file.run(&device)
    };
    run(&|it| it.runs(5).shard(0, 2))?;
    assert_refused(
        run(&|it| it.runs(4)),
        &["10 runs", "go beyond", "To discard"],
    );
    let stored = files(&folder.join(".replacement/parts"));
    let results = run(&|it| it.runs(6))?;
    assert_eq!((results.run_count(), results.missing_runs()), (24, 0));
    let now = files(&folder.join("parts"));
    assert!(
        stored
            .iter()
            .all(|old| now.iter().any(|new| new.1 == old.1))
    );
    assert!(!folder.join(".replacement").exists());
    Ok(())
}
