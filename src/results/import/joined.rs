//! Files that were joined, each with its own numbers for its runs.

use polars::prelude::*;

use super::keys::FurtherKey;
use crate::Result;
use crate::input::InputTable;

/// No column of a user's is named so.
const FILE: &str = "\0file";
const ROW: &str = "\0row";

/// Fails if two of the joined files count the same run at the same site.
///
/// Those may be two jobs that both start at run 0, or two ranks of one simulation. Adding them up
/// would lose runs, and keeping them apart would invent some.
pub(super) fn check(input: &InputTable, counts: &DataFrame, keys: &[FurtherKey]) -> Result<()> {
    let starts = input.file_starts();
    // Seeds tell which runs are the same, and a run with several is refused.
    if starts.len() == 1 || counts["seed"].null_count() == 0 {
        return Ok(());
    }
    let files = (0..input.height()).map(|row| starts.partition_point(|&start| start <= row) as u64);
    let mut table = counts.with_row_index(ROW.into(), None)?;
    table.with_column(UInt64Chunked::from_iter_values(FILE.into(), files).into_column())?;
    if first_clash(&table, &["run"])?.is_none() {
        return Ok(());
    }

    // A further key tells rows apart only if it does so within a file, as a region does. One such
    // as a job's name is just what differs between two runs.
    let mut identity = vec!["run", "step", "kernel", "site"];
    let distinct = |table: &DataFrame, more: &[&str]| {
        Ok::<_, crate::Error>(
            first_rows(table, &[&["run", "step", "kernel", "site"], more].concat())?.height(),
        )
    };
    let without_key = distinct(&table, &[FILE])?;
    for key in keys {
        let name = key.values.name().as_str();
        table.with_column(key.values.clone())?;
        if key.is_partition || distinct(&table, &[FILE, name])? > without_key {
            identity.push(name);
        }
    }
    let Some(row) = first_clash(&table, &identity)? else {
        return Ok(());
    };
    let (run, site) = (
        counts["run"].u64()?.get(row),
        counts["site"].str()?.get(row),
    );
    Err(input.error(
        row,
        format_args!(
            "several files are joined here, and an earlier one also has run {} at `{}`. If each \
             file has its own runs, join them with `branchstat merge FILE... --out DIR`, which \
             renumbers the runs. If they hold parts of the same runs, make one table with one header",
            run.unwrap_or_default(),
            site.unwrap_or_default()
        ),
    ))
}

/// The first row that agrees in these columns with a row of an earlier file.
fn first_clash(table: &DataFrame, columns: &[&str]) -> Result<Option<usize>> {
    let in_each_file = first_rows(table, &[columns, &[FILE]].concat())?;
    let in_all = first_rows(&in_each_file, columns)?;
    let mut firsts = in_all[ROW].idx()?.into_no_null_iter();
    let mut rows = in_each_file[ROW].idx()?.into_no_null_iter();
    Ok(rows
        .find(|&row| firsts.next() != Some(row))
        .map(|row| row as usize))
}

/// The first row with each combination of values in these columns.
fn first_rows(table: &DataFrame, columns: &[&str]) -> Result<DataFrame> {
    let names = Vec::from_iter(columns.iter().map(|&name| name.to_owned()));
    let kept = [columns, &[ROW]].concat();
    Ok((table.select(kept)?).unique_stable(Some(&names), UniqueKeepStrategy::First, None)?)
}
