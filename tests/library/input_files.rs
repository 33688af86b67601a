//! Text and Parquet files that are easy to misread, as counts and as buffers.

use std::path::Path;

use branchstat::prelude::*;

use crate::importing::from_csv;
use crate::support::*;

const HEADER: &str = "run,site,hits,visits";

fn parquet(name: &str) -> std::path::PathBuf {
    Path::new("tests/data/parquet").join(name)
}

/// The values that a kernel finds in a buffer of doubles from this column.
fn buffer(file: &Path, column: &str, len: usize) -> branchstat::Result<Vec<f64>> {
    let scratch = Scratch::new();
    scratch.write(
        "see.cu",
        r#"#include <branchstat.cuh>
        __global__ void see(const double* x, int n) {
            for (int i = 0; i < n; ++i) COUNT_IF("seen", true, x[i]);
        }"#,
    );
    let file = std::path::absolute(file)?;
    let experiment = format!(
        r#"source = "see.cu"
        runs = 1
        buffers.x = {{ type = "f64", file = {file:?}, column = "{column}", len = {len} }}
        launch = [{{ kernel = "see", threads = 1, block = 1, args = ["x", {len}] }}]"#
    );
    let results =
        ExperimentFile::read(scratch.write("see.toml", experiment))?.run(&Device::cpu()?)?;
    Ok(reals(&results.witnesses(), "value"))
}

fn text_buffer(text: impl AsRef<[u8]>, len: usize) -> branchstat::Result<Vec<f64>> {
    buffer(&Scratch::new().write("x.csv", text), "mid", len)
}

#[test]
fn a_run_counts_as_finished_only_by_a_known_word() -> Outcome {
    let file = |column: &str, first: &str, second: &str| {
        from_csv(&format!(
            "{HEADER},{column}\n0,a,900,1000,{first}\n1,a,1,1000,{second}"
        ))
    };
    for (column, failed, finished, status) in [
        ("status", "crashed", "ok", "fault"),
        ("status", "TIMED_OUT", "COMPLETED", "timeout"),
        ("status", "OUT_OF_MEMORY", "0", "error"),
        ("status", "False", "True", "error"),
        ("status", "FAIL", "", "error"),
        ("complete", "F", "T", "error"),
        ("complete", "0.0", "1.0", "error"),
    ] {
        let results = file(column, failed, finished)?;
        assert_eq!(tally(&results.summary()?, "a"), (1, Some(1000)), "{failed}");
        assert_eq!(texts(&results.runs(), "status"), [status, "ok"]);
    }
    for (column, word) in [
        ("status", "139"),
        ("status", "1"),
        ("status", "running"),
        ("complete", "FALSCH"),
    ] {
        assert_refused(
            file(column, word, "yes"),
            &["line 2", word, column, "Write"],
        );
    }
    assert_refused(
        file("status", "", "ok"),
        &["line 2", "run 0 has no `status`"],
    );

    let once = from_csv("run,site,hits,status,message\n0,a,1,,\n0,b,1,ok,\n1,a,1,error,no mesh")?;
    assert_eq!(texts(&once.runs(), "status"), ["ok", "error"]);
    assert!(texts(&once.runs(), "message")[0].ends_with("no mesh"));
    Ok(())
}

#[test]
fn bytes_that_are_not_text_are_refused_by_their_line() {
    let cyrillic = b"run,site,hits\n0,a,1\n0,\xed\xe8\xe7,1\n0,\xef\xe8\xea,90\n";
    let counts = Results::load(Scratch::new().write("counts.csv", cyrillic));
    assert_refused(counts, &["line 3", "not UTF-8", "Save the file as UTF-8"]);
    assert_refused(
        text_buffer(b"mid\r1\r1\xa0000\r", 2),
        &["line 3", "not UTF-8"],
    );
}

#[test]
fn a_quote_cannot_swallow_rows() -> Outcome {
    let rows = |rows: &str| from_csv(&format!("{HEADER},note\n0,a,1,9,\n{rows}"));
    for open in [
        "1,a,2,9,\"5 inch\n2,a,3,9,\n3,a,4,9,\n",
        "1,a,2,9,\"5 inch\n2,a,3,9,\n3,a,4,9,6\"\n4,a,5,9,",
        "1,a,2,9,\"5 inch\n2,a,3,9,\"6 inch\n",
        "1,a,2,9,\"\r\n2,a,3,9,\"\r\n",
        "1,\"a,2,9,\n2,a\",3,9,",
        "1,a,2,\"9",
    ] {
        assert_refused(rows(open), &["line 3", "opens a quote"]);
    }
    for above in ["\"March\nrun,site,hits,x", "run,site,hits,\"x"] {
        assert_refused(
            from_csv(&format!("{above}\n0,a,1,\n1,a,1,\"\n2,a,1,")),
            &["line 1", "opens a quote"],
        );
    }
    assert_refused(
        text_buffer("mid,note\n1,\"a\n2,b\"\n3,", 2),
        &["line 2", "opens a quote"],
    );

    let sound =
        rows("1,a,2,9,\"tried\n3, then 4\"\n2,a,3,9,5\" wide\n3,a,4,9,\"a, b,\nc, d, \"\"e\"\"\"")?;
    assert_eq!(tally(&sound.summary()?, "a"), (10, Some(36)));
    Ok(())
}

#[test]
fn a_gap_cannot_shift_a_buffer() -> Outcome {
    for gap in ["\"\"", "", " ", "NA"] {
        for (before, after, line) in [("1\n", "\n3", 3), ("", "\n3", 2)] {
            let text = format!("mid\n{before}{gap}{after}");
            for text in [text.replace('\n', "\r\n"), text] {
                assert_refused(
                    text_buffer(text, 2),
                    &[&format!("line {line}"), "`mid` is empty"],
                );
            }
        }
    }
    assert_refused(
        text_buffer("mid\n1\n\"\"\n", 1),
        &["line 3", "`mid` is empty"],
    );
    assert_refused(
        text_buffer("k,mid\n0,1\n,\n1,2", 2),
        &["line 3", "`mid` is empty"],
    );
    for sound in [
        "k,mid\n0,1\n1,2\n,\n,",
        "Quotes\r\n\r\nmid\r\n1\r\nmid\r\n2\r\n\r\n",
        "k,mid\n0,1\n\n1,2",
    ] {
        assert_eq!(text_buffer(sound, 2)?, [1.0, 2.0]);
    }
    Ok(())
}

#[test]
fn no_column_is_dropped_in_silence() -> Outcome {
    let results = from_csv(&format!(
        ",{HEADER},rate,x,x,Hits,\n0,0,a,1,9,0.5,1,3,p,?\n1,1,a,2,9,2,1,4,q,"
    ))?;
    assert_eq!(
        reals(&results.summary_by(&["rate"])?, "rate_value"),
        [0.5, 2.0]
    );
    assert_eq!(integers(&results.runs(), "x_value"), [3, 4]);
    let notes = &results.manifest().notes;
    let phrases = [
        "`rate` is the key `rate_value`",
        "`x_value`",
        "`Hits_value`",
        "Column 10",
    ];
    assert_eq!(notes.len(), phrases.len(), "{notes:?}");
    for (note, phrase) in notes.iter().zip(phrases) {
        assert!(note.contains(phrase), "{note}");
    }
    assert_refused(
        from_csv(&format!("{HEADER},visits\n0,a,1,9,90")),
        &["two columns", "`visits`"],
    );

    for digits in [19, 30, 50] {
        let long = "9".repeat(digits);
        let results = from_csv(&format!("run,site,hits,id\n0,a,1,{long}1\n1,a,1,{long}2"))?;
        assert_eq!(results.summary_by(&["id"])?.height(), 2);
    }

    let warps = |row: &str| from_csv(&format!("{HEADER},warp_visits,divergent_warps\n{row}"));
    assert_eq!(
        tally(&warps("0,a,5,64,2,1")?.divergence()?.summary()?, "a"),
        (1, Some(2))
    );
    assert_refused(warps("0,a,5,64,2,3"), &["line 2", "`divergent_warps`"]);
    Ok(())
}

#[test]
fn joined_files_keep_their_runs_or_are_refused() -> Outcome {
    let joined = |columns: &str, files: &[&str]| {
        let files = files
            .iter()
            .map(|rows| format!("\u{feff}{HEADER}{columns}\n{rows}\n"));
        from_csv(&String::from_iter(files))
    };
    for (columns, files, line) in [
        ("", ["0,a,1,9", "0,a,1,9"], "line 4"),
        ("", ["0,a,1,9\n1,a,1,9", "2,a,1,9\n1,a,1,9"], "line 6"),
        (",job", ["0,a,1,9,x", "0,a,1,9,y"], "line 4"),
        (",took", ["0,a,1,9,1\n0,b,1,9,2", "0,a,1,9,3"], "line 5"),
    ] {
        assert_refused(
            joined(columns, &files),
            &[line, "at `a`", "branchstat merge"],
        );
    }
    for (columns, files, runs) in [
        ("", ["0,a,1,9\n0,a,1,9", "1,a,1,9"], 2),
        ("", ["0,b,1,9\n1,b,1,9", "0,a,1,9\n1,a,2,18"], 2),
        (",step", ["0,a,1,9,0", "0,a,2,18,1"], 1),
        (",seed", ["0,a,1,9,7", "0,a,2,18,7"], 1),
        (
            ",region",
            [
                "0,a,0,9,wall\n0,a,1,9,core\n1,a,1,0009,wall",
                "1,a,1,0001,core",
            ],
            2,
        ),
    ] {
        let results = joined(columns, &files)?;
        assert_eq!(
            (results.run_count(), tally(&results.summary()?, "a").0),
            (runs, 3)
        );
    }
    Ok(())
}

#[test]
fn parquet_columns_of_any_type_read_or_are_named() -> Outcome {
    let load = |name: &str, left_out: &[&str]| {
        let results = Results::load(parquet(name))?;
        assert_eq!(tally(&results.summary()?, "a"), (10, Some(400)), "{name}");
        let notes = &results.manifest().notes;
        assert_eq!(notes.len(), left_out.len(), "{notes:?}");
        for (note, column) in notes.iter().zip(left_out) {
            assert!(note.contains(&format!("`{column}` is left out")), "{note}");
        }
        Ok::<_, Error>(results)
    };
    let small = load("pandas_small.parquet", &[])?;
    assert_eq!(integers(&small.summary_by(&["level"])?, "hits"), [3, 7]);

    let runs = load("pyarrow_further.parquet", &["raw", "path", "options"])?.runs();
    assert_eq!(texts(&runs, "started")[0], "2024-03-01 12:00:00 +00:00");
    assert_eq!(texts(&runs, "day"), ["2024-03-01"; 3]);
    assert_eq!(reals(&runs, "wide"), [2.5, -0.05, 7.0, 0.0]);

    // This file also has the Arrow schema, with types that our build of polars lacks.
    let runs = load("pyarrow_schema.parquet", &["options", "labels", "nested"])?.runs();
    assert_eq!(texts(&runs, "mesh"), ["fine", "coarse", "fine", "fine"]);
    assert_eq!(texts(&runs, "started")[0], "2024-03-01 12:00:00");
    assert_eq!(texts(&runs, "day")[0], "2024-03-01");
    assert_eq!(texts(&runs, "hour")[0], "12:30:00");
    assert_eq!(integers(&runs, "took"), [1500; 4]);
    assert_eq!(runs["nothing"].null_count(), 4);

    let runs = load("duckdb_decimal.parquet", &["took", "due", "anything"])?.runs();
    assert_eq!(reals(&runs, "dt"), [0.1; 4]);
    assert_eq!(integers(&runs, "id"), [1, 2, 3, 4].map(|n| (1 << 53) + n));
    assert_eq!(
        texts(&runs, "job")[0],
        "00112233-4455-6677-8899-aabbccddeeff"
    );

    let runs = load("duckdb_partitioned", &[])?.runs();
    assert_eq!(texts(&runs, "mesh"), ["a/b c"; 4]);
    assert_eq!(
        (integers(&runs, "n"), runs["n"].null_count()),
        (vec![2, 10, 10], 1)
    );
    Ok(())
}

#[test]
fn parquet_columns_fill_buffers() -> Outcome {
    for (file, column, values) in [
        ("pandas_small.parquet", "half", [0.5, 1.5, 4096.0, -2.0]),
        ("pandas_small.parquet", "level", [-1.0, -1.0, 2.0, 2.0]),
        ("pyarrow_further.parquet", "wide", [2.5, -0.05, 7.0, 0.0]),
        ("duckdb_decimal.parquet", "dt", [0.1; 4]),
        ("duckdb_partitioned", "hits", [1.0, 2.0, 3.0, 4.0]),
    ] {
        assert_eq!(buffer(&parquet(file), column, 4)?, values, "{file}");
    }
    assert_refused(
        buffer(&parquet("pyarrow_further.parquet"), "path", 4),
        &["`path` holds lists"],
    );
    assert_refused(
        buffer(&parquet("duckdb_partitioned"), "n", 4),
        &["data_0.parquet, row 1", "empty"],
    );
    Ok(())
}

#[test]
fn the_files_of_a_folder_may_differ_in_types_but_not_share_runs() -> Outcome {
    let scratch = Scratch::new();
    let write = |name: &str, table: DataFrame| branchstat::export(&table, scratch.path(name));
    write(
        "jobs/a.parquet",
        df!("run" => [0], "site" => ["a"], "hits" => [1u64])?,
    )?;
    write(
        "jobs/b.parquet",
        df!("run" => [1u64], "site" => ["a"], "hits" => [2.0], "x" => [5])?,
    )?;
    let results = Results::load(scratch.path("jobs"))?;
    assert_eq!(tally(&results.summary()?, "a"), (3, None));
    assert_eq!(integers(&results.runs(), "x"), [5]);

    write(
        "jobs/c.parquet",
        df!("run" => [0], "site" => ["a"], "hits" => [4])?,
    )?;
    assert_refused(
        Results::load(scratch.path("jobs")),
        &["c.parquet, row 1", "branchstat merge"],
    );
    // The parts of results that have lost their list are no table from elsewhere.
    scratch.write("jobs/parts/file", "");
    assert_refused(Results::load(scratch.path("jobs")), &["no experiment.json"]);
    Ok(())
}

#[test]
fn damaged_parquet_never_panics() -> Outcome {
    let scratch = Scratch::new();
    for name in ["pyarrow_further.parquet", "duckdb_decimal.parquet"] {
        let sound = std::fs::read(parquet(name))?;
        let mut refused = 0;
        for at in (0..sound.len()).step_by(5) {
            let mut bytes = sound.clone();
            bytes[at] ^= 1 << (at % 8);
            refused += usize::from(Results::load(scratch.write(name, bytes)).is_err());
        }
        assert!(refused > 20, "{refused}");
        let cut = Results::load(scratch.write(name, &sound[..sound.len() / 2]));
        assert_refused(cut, &[name, "damaged"]);
    }
    Ok(())
}
