//! Counts from elsewhere: one CSV or Parquet file.

use std::path::Path;

use polars::prelude::*;

use super::rows::{CountRow, Failure, Rows, RunRow, intern};
use super::{Manifest, Results, is_column_name};
use crate::Result;
use crate::error::{invalid, listed};
use crate::sheet::{Numbers, Sheet};
use crate::source::{Site, SiteKind};
use crate::stats::Tally;

pub(super) fn read(path: &Path) -> Result<Results> {
    let sheet = Sheet::read(path, &["run", "site", "hits"])?;
    if sheet.height() == 0 {
        return Err(invalid!("{} has a header and no rows", path.display()));
    }
    let [ids, steps, hits, visits] = ["run", "step", "hits", "visits"].map(|c| counts(&sheet, c));
    let (ids, steps, hits, visits) = (ids?, steps?, hits?, visits?);
    let [sites, kernels, complete] = ["site", "kernel", "complete"].map(|c| texts(&sheet, c));
    let (sites, kernels, complete) = (sites?, kernels?, complete?);

    let mut order: Vec<_> = (0..sheet.height()).collect();
    order.sort_by_key(|&row| ids[row]);
    let mut rows = Rows::default();
    for row in order {
        let missing = |name| sheet.error(row, format_args!("`{name}` is empty"));
        let id = ids[row].ok_or_else(|| missing("run"))?;
        let name = sites.get(row).ok_or_else(|| missing("site"))?;
        let hits = hits[row].ok_or_else(|| missing("hits"))?;
        if let Some(visits) = visits[row].filter(|&visits| hits > visits) {
            return Err(sheet.error(
                row,
                format_args!("{hits} hits are more than {visits} visits"),
            ));
        }
        let kind = visits[row].map_or(SiteKind::Event, |_| SiteKind::Named);
        let site = match rows.sites.get_full(name) {
            Some((position, _, site)) if site.kind == kind => position as IdxSize,
            Some(_) => {
                return Err(sheet.error(row, format_args!("`{name}` has visits in only some rows")));
            }
            None => rows.site(&Site::on_host(name, kind))?,
        };
        let step = u32::try_from(steps[row].unwrap_or(0));
        if rows.runs.last().is_none_or(|run| run.id != id) {
            rows.runs.push(RunRow {
                id,
                seed: None,
                point: 0,
                failure: None,
            });
        }
        let run = rows.runs.len() - 1;
        if complete
            .get(row)
            .is_some_and(|text| text.eq_ignore_ascii_case("false") || text == "0")
        {
            let message = "marked as not complete".to_owned();
            rows.runs[run].failure = Some(Box::new(Failure {
                status: "error",
                message,
            }));
        }
        rows.counts.push(CountRow {
            run: run as IdxSize,
            step: step.map_err(|_| sheet.error(row, "`step` is too large"))?,
            kernel: intern(&mut rows.kernels, kernels.get(row).unwrap_or("")),
            site,
            tally: Tally {
                hits,
                visits: visits[row].unwrap_or(hits),
            },
        });
    }

    let mut manifest = Manifest {
        name: path
            .file_stem()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned(),
        repeats: rows.runs.len() as u64,
        ..Manifest::default()
    };
    let further: Vec<_> = sheet.names().filter(|name| !is_column_name(name)).collect();
    if !further.is_empty() {
        manifest
            .notes
            .push(format!("Runs are pooled over {}.", listed(further)));
    }
    rows.into_results(manifest, &DataFrame::empty())
}

/// A column of whole numbers from 0 up, all `None` if it is absent.
fn counts(sheet: &Sheet, name: &str) -> Result<Vec<Option<u64>>> {
    if !sheet.has(name) {
        return Ok(vec![None; sheet.height()]);
    }
    let numbers = sheet.numbers(name, Numbers::Whole)?.into_iter().enumerate();
    let counts = numbers.map(|(row, number)| {
        // pandas stores a missing integer as NaN.
        let Some(number) = number.filter(|number| !number.real().is_nan()) else {
            return Ok(None);
        };
        let count = number.whole().and_then(|whole| u64::try_from(whole).ok());
        let refused = || {
            sheet.error(
                row,
                format_args!("`{name}` is {number}, not a whole number from 0 up"),
            )
        };
        count.map(Some).ok_or_else(refused)
    });
    counts.collect()
}

fn texts(sheet: &Sheet, name: &str) -> Result<StringChunked> {
    match sheet.has(name) {
        true => Ok(sheet.texts(name)?.rechunk().into_owned()),
        false => Ok(StringChunked::full_null(name.into(), sheet.height())),
    }
}
