//! Counts from elsewhere: a CSV or Parquet file, or a folder of Parquet files.

mod endings;
mod joined;
mod keys;

use std::path::Path;

use branchstat_base::invalid;
use branchstat_source::{Site, SiteKind};
use polars::prelude::*;
use rayon::prelude::*;

use super::tables::rows::{Rows, RunRow};
use super::{Manifest, Points, Results};
use crate::Result;
use crate::input::InputTable;

/// Columns are searched in blocks of so many rows, on all cores and with no copy of the whole.
const BLOCK: usize = 1 << 14;
/// The columns that split warps are read from, if a file has both.
const WARPS: [&str; 2] = ["warp_visits", "divergent_warps"];

pub(crate) fn read(path: &Path) -> Result<Results> {
    let input = InputTable::read(path, &["run", "site", "hits"])?;
    let (mut rows, mut notes) = (Rows::default(), Vec::new());
    let mut counts = checked_columns(&input)?;
    find_sites(&input, &counts, &mut rows)?;
    let keys = keys::read(&input, &mut notes)?;
    joined::check(&input, &counts, &keys)?;
    let mut failures = endings::failures(&input, counts["run"].u64()?)?;
    for (position, key) in keys.iter().enumerate() {
        counts.insert_column(1 + position, key.values.clone())?;
    }
    let further = Vec::from_iter(keys.into_iter().map(|key| key.values.name().clone()));
    notes.extend(keys::lookalike_note(&Column::new(
        "site".into(),
        Vec::from_iter(rows.sites.keys().cloned()),
    ))?);
    let mut starts = changes(&counts["run"])?;
    if !counts["run"]
        .take_slice(&starts)?
        .u64()?
        .into_no_null_iter()
        .is_sorted()
    {
        counts = counts.sort(
            ["run"],
            SortMultipleOptions::default().with_maintain_order(true),
        )?;
        starts = changes(&counts["run"])?;
    }
    let is_of_run = |name: &str| {
        let mut starts = starts.iter();
        changes(&counts[name])
            .is_ok_and(|rows| rows.iter().all(|row| starts.any(|start| start == row)))
    };
    if input.has("seed") && !is_of_run("seed") {
        return Err(invalid!(
            "{}: a run has several seeds. Give each run its own number, or if each job numbers its \
             runs from 0, join their files with `branchstat merge`",
            path.display()
        ));
    }
    let parameters = counts.select(further.into_iter().filter(|name| is_of_run(name)))?;
    let starts = IdxCa::from_vec("".into(), starts);
    let parameters = parameters.take(&starts)?;
    if !failures.is_empty() {
        let ids = counts["run"].u64()?.into_no_null_iter();
        let complete = ids.map(|id| !failures.contains_key(&id));
        counts.with_column(
            BooleanChunked::from_iter_values("complete".into(), complete).into_column(),
        )?;
    }
    let firsts = counts.select(["run", "seed"])?.take(&starts)?;
    let runs = firsts["run"].u64()?.into_no_null_iter();
    let runs = runs.zip(firsts["seed"].u64()?.iter()).zip(0..);
    rows.runs = Vec::from_iter(runs.map(|((id, seed), point)| RunRow {
        id,
        seed,
        point,
        failure: failures.remove(&id).map(Box::new),
    }));

    let manifest = Manifest {
        name: path
            .file_stem()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned(),
        repeats: rows.runs.len() as u64,
        notes,
        ..Manifest::default()
    };
    Ok(Results {
        counts: counts.drop("seed")?.into(),
        ..rows.to_results(manifest, &Points::of_table(parameters))?
    })
}

/// The columns of `counts` in the file's order, and `seed`. No run is marked as failed yet.
fn checked_columns(input: &InputTable) -> Result<DataFrame> {
    let same = |name: &str, value: Scalar| Column::new_scalar(name.into(), value, input.height());
    let counts = |name| match input.has(name) {
        true => Ok(input.counts(name)?.into_column()),
        false => Ok::<_, crate::Error>(same(name, Scalar::null(DataType::UInt64))),
    };
    let texts = |name: &str| Ok::<_, crate::Error>(input.texts(name)?.with_name(name.into()));

    let (run, site, hits) = (
        counts("run")?,
        texts("site")?.into_column(),
        counts("hits")?,
    );
    for column in [&run, &site, &hits] {
        refuse_first(input, &column.is_null(), |_| {
            let advice = match column.name() == "hits" {
                true => ". For a run that failed before it counted, write 0 hits and 0 visits",
                false => "",
            };
            format!("`{}` is empty{advice}", column.name())
        })?;
    }
    let visits = counts("visits")?;
    let (numerators, denominators) = (hits.u64()?, visits.u64()?);
    refuse_first(input, &numerators.gt(denominators), |row| {
        let [hits, visits] = [numerators, denominators].map(|counts| counts.get(row).unwrap_or(0));
        format!("{hits} hits are more than {visits} visits")
    })?;

    let mut step = same("step", 0u32.into());
    if input.has("step") {
        let steps = input.counts("step")?.fill_null_with_values(0)?;
        refuse_first(input, &steps.gt(u32::MAX), |_| {
            "`step` is too large".to_owned()
        })?;
        step = steps.cast(&DataType::UInt32)?.into_column();
    }
    let kernel = match input.has("kernel") {
        true => texts("kernel")?.into_column(),
        false => same("kernel", PlSmallStr::EMPTY.into()),
    };
    let complete = BooleanChunked::full("complete".into(), true, input.height()).into_column();
    let mut columns = vec![
        run,
        step,
        kernel,
        site,
        hits,
        visits,
        complete,
        counts("seed")?,
    ];
    if WARPS.iter().all(|name| input.has(name)) {
        let [warps, split] = [counts(WARPS[0])?, counts(WARPS[1])?];
        let is_half = &warps.is_null() ^ &split.is_null();
        let is_above = split.u64()?.gt(warps.u64()?).fill_null_with_values(false)?;
        refuse_first(input, &(is_half | is_above), |_| {
            "`divergent_warps` must be from 0 to `warp_visits`, or both empty".to_owned()
        })?;
        columns.extend([warps, split]);
    }
    Ok(DataFrame::new(input.height(), columns)?)
}

fn refuse_first(
    input: &InputTable,
    is_wrong: &BooleanChunked,
    cause: impl Fn(usize) -> String,
) -> Result<()> {
    let first = is_wrong
        .any()
        .then(|| is_wrong.iter().position(|wrong| wrong == Some(true)));
    first
        .flatten()
        .map_or(Ok(()), |row| Err(input.error(row, cause(row))))
}

/// A site is an event if its rows have no visits.
fn find_sites(input: &InputTable, counts: &DataFrame, rows: &mut Rows) -> Result<()> {
    let (names, visits) = (counts["site"].str()?, counts["visits"].is_null());
    let blocks = (0..counts.height())
        .into_par_iter()
        .step_by(BLOCK)
        .map(|start| {
            let (names, is_event) = (
                names.slice(start as i64, BLOCK),
                visits.slice(start as i64, BLOCK),
            );
            let (names, is_event) = (names.rechunk(), is_event.rechunk());
            let sites = names
                .downcast_as_array()
                .values_iter()
                .zip(is_event.downcast_as_array().values());
            let mut firsts = PlIndexMap::<(&str, bool), usize>::default();
            let mut next = 0;
            for (site, row) in sites.zip(start..) {
                // Sites mostly come round in order, which saves hashing.
                if firsts
                    .get_index(next)
                    .is_none_or(|(&expected, _)| expected != site)
                {
                    let entry = firsts.entry(site);
                    next = entry.index();
                    entry.or_insert(row);
                }
                next = if next + 1 < firsts.len() { next + 1 } else { 0 };
            }
            Vec::from_iter(
                firsts
                    .into_iter()
                    .map(|((name, is_event), row)| (name.to_owned(), is_event, row)),
            )
        });
    for (name, is_event, row) in blocks.collect::<Vec<_>>().into_iter().flatten() {
        let kind = if is_event {
            SiteKind::Event
        } else {
            SiteKind::Named
        };
        let mixed = |_| input.error(row, format_args!("`{name}` has visits in only some rows"));
        rows.site(&Site::on_host(&name, kind)).map_err(mixed)?;
    }
    Ok(())
}

/// The first row, and each that differs from the one above.
fn changes(column: &Column) -> Result<Vec<IdxSize>> {
    let blocks = (1..column.len())
        .into_par_iter()
        .step_by(BLOCK)
        .map(|start| {
            let rows = column.slice(start as i64, BLOCK);
            let differs = rows.not_equal_missing(&column.slice(start as i64 - 1, rows.len()))?;
            let differs = differs.rechunk();
            let rows = differs.downcast_as_array().values().true_idx_iter();
            Ok(Vec::from_iter(rows.map(|row| (start + row) as IdxSize)))
        });
    let blocks: Vec<_> = blocks.collect::<Result<_>>()?;
    Ok([0]
        .into_iter()
        .chain(blocks.into_iter().flatten())
        .collect())
}
