//! Everyday polars, with nothing imported but the prelude.

use std::fs::File;

use branchstat::prelude::*;

use crate::support::{Outcome, Scratch, integers, texts};

fn counts() -> PolarsResult<DataFrame> {
    df!("site" => ["a", "b", "a", "c"], "hits" => [1_i64, 5, 3, 0])
}

#[test]
fn queries_need_no_other_import() -> Outcome {
    let (counts, lines) = (counts()?, df!("site" => ["a", "b"], "line" => [10, 20])?);
    let twice = concat(
        [counts.clone().lazy(), counts.clone().lazy()],
        UnionArgs::default(),
    )?;
    let hits = when(col("hits").gt(0))
        .then(col("hits"))
        .otherwise(lit(NULL));
    let sums = twice
        .with_column(hits.alias("hits"))
        .filter(col("hits").is_not_null())
        .group_by([col("site")])
        .agg([col("hits").sum(), len().alias("rows")])
        .join(
            lines.clone().lazy(),
            [col("site")],
            [col("site")],
            JoinArgs::new(JoinType::Left),
        )
        .sort(
            ["hits"],
            SortMultipleOptions::default().with_order_descending(true),
        )
        .select([all().as_expr()])
        .collect()?;
    assert_eq!(integers(&sums, "hits"), [10, 8]);
    assert_eq!(integers(&sums, "line"), [20, 10]);

    let mut some = counts.filter(&counts["hits"].i64()?.gt(2))?;
    some.with_column(Series::new("x".into(), [0.5, 1.5]).into_column())?;
    let some = some.filter(&some["site"].str()?.equal("a"))?;
    let joined = some.inner_join(&lines, ["site"], ["site"])?;
    assert_eq!(joined["x"].get(0)?, AnyValue::Float64(1.5));
    let hits = counts["hits"].i64()?;
    assert_eq!((hits.sum(), hits.median()), (Some(9), Some(2.0)));
    assert!(hits.std(1) > Some(2.0));
    Ok(())
}

#[test]
fn string_expressions_need_no_other_import() -> Outcome {
    let sites = df!("site" => ["k.cu:solve: x < 0", "größe"])?;
    let site = || col("site").str();
    let table = sites.lazy().select([
        site().contains(lit(r"\w+\.cu"), true).alias("pattern"),
        site().contains_literal(lit("<")).alias("literal"),
        site().starts_with(lit("k.")).alias("start"),
        site().ends_with(lit("0")).alias("end"),
        site().len_chars().alias("letters"),
        site().count_matches(lit(":"), true).alias("colons"),
        site().to_uppercase().alias("upper"),
        site()
            .replace(lit("[ :].*"), lit("!"), false)
            .alias("replaced"),
        site().replace_all(lit(":"), lit(""), true).alias("all"),
        site().split(lit(":")).list().first().alias("file"),
        site().extract(lit(r":(\w+):"), 1).alias("function"),
        site().slice(lit(2), lit(2)).alias("slice"),
        site().strip_prefix(lit("k.cu:")).alias("stripped"),
    ]);
    let table = table.collect()?;
    for test in ["pattern", "literal", "start", "end"] {
        assert_eq!(integers(&table, test), [1, 0], "{test}");
    }
    assert_eq!(integers(&table, "letters"), [17, 5]);
    assert_eq!(integers(&table, "colons"), [2, 0]);
    assert_eq!(texts(&table, "upper"), ["K.CU:SOLVE: X < 0", "GRÖSSE"]);
    assert_eq!(texts(&table, "replaced"), ["k.cu!", "größe"]);
    assert_eq!(texts(&table, "all"), ["k.cusolve x < 0", "größe"]);
    assert_eq!(texts(&table, "file"), ["k.cu", "größe"]);
    assert_eq!(texts(&table, "function"), ["solve"]);
    assert_eq!(texts(&table, "slice"), ["cu", "öß"]);
    assert_eq!(texts(&table, "stripped"), ["solve: x < 0", "größe"]);
    Ok(())
}

#[test]
fn csv_and_parquet_need_no_other_import() -> Outcome {
    let (scratch, mut counts) = (Scratch::new(), counts()?);
    let (csv, parquet) = (scratch.path("a.csv"), scratch.path("a.parquet"));
    CsvWriter::new(File::create(&csv)?).finish(&mut counts)?;
    ParquetWriter::new(File::create(&parquet)?).finish(&mut counts)?;
    for read in [
        ParquetReader::new(File::open(&parquet)?).finish()?,
        (CsvReadOptions::default().try_into_reader_with_file_path(Some(csv.clone()))?).finish()?,
    ] {
        assert_eq!(texts(&read, "site"), ["a", "b", "a", "c"]);
        assert_eq!(integers(&read, "hits"), [1, 5, 3, 0]);
    }
    Ok(())
}
