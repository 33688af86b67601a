//! What each of our types, and each of polars' tables, shows.

use branchstat_base::format::count;
use polars::prelude::{Column, DataFrame, Series};
#[cfg(feature = "lazy")]
use polars::prelude::{IdxSize, LazyFrame};

use super::output::Tables;
use super::{NotebookDisplay, Output};
use crate::report::html::page::what_was_run;
use crate::report::text::printout::{Align, Printout};
use crate::{
    Check, Comparison, Figure, Findings, Manifest, Replayed, Result, Results, Snapshot, Timing,
};

/// A longer table shows its first and last rows only.
const MAX_ROWS: usize = 40;

macro_rules! tables {
    ($($type:ty => |$value:ident| $tables:expr,)*) => {$(
        impl NotebookDisplay for $type {
            fn notebook_outputs(&self) -> Result<Vec<Output<'_>>> {
                let $value = self;
                Ok(vec![Output::Tables(Tables($tables.into()))])
            }
        }
    )*};
}

tables! {
    DataFrame => |table| [frame(table)],
    Series => |series| [frame(&series.clone().into_frame())],
    Column => |column| [frame(&column.clone().into_frame())],
    Results => |results| [shortened(results.summary_printout()?)],
    Replayed => |replayed| [shortened(replayed.printout()?)],
    Findings => |findings| [shortened(findings.printout.clone())],
    Comparison => |comparison| [shortened(comparison.printout())],
    Check => |check| [shortened(check.findings.printout.clone())],
    Manifest => |manifest| headed(manifest.name.clone(), what_was_run(manifest)?),
    Timing => |timing| timing_of(timing),
    Snapshot => |snapshot| buffers_of(snapshot),
}

#[cfg(feature = "lazy")]
tables! {
    LazyFrame => |query| [first_rows(query)?],
}

impl NotebookDisplay for Figure {
    fn notebook_outputs(&self) -> Result<Vec<Output<'_>>> {
        Ok(vec![Output::Figure(self)])
    }
}

fn frame(table: &DataFrame) -> Printout {
    Printout::of_frame(table, MAX_ROWS)
}

fn shortened(printout: Printout) -> Printout {
    // Source code makes no sense with its middle cut out.
    let mut columns = printout.columns.iter();
    match columns.any(|&(_, align)| align == Align::Code) {
        true => printout,
        false => printout.shortened(MAX_ROWS),
    }
}

fn headed(heading: String, tables: impl IntoIterator<Item = Printout>) -> Vec<Printout> {
    let heading = Printout {
        heading,
        ..Printout::default()
    };
    [heading].into_iter().chain(tables).collect()
}

/// Collects only the first rows of a query, since all of them may not fit in memory.
#[cfg(feature = "lazy")]
fn first_rows(query: &LazyFrame) -> Result<Printout> {
    let first = query.clone().limit(MAX_ROWS as IdxSize + 1).collect()?;
    let more = (first.height() > MAX_ROWS).then_some("The first rows. `.collect()?` gives all.");
    Ok(frame(&first.head(Some(MAX_ROWS))).with_remarks(more.map(str::to_owned)))
}

fn timing_of(timing: &Timing) -> Vec<Printout> {
    let mut words = format!("The launch took {:.1?}", timing.duration);
    if let Some(registers) = timing.registers {
        words += &format!(", with {registers} registers a thread");
    }
    headed(words, [frame(&timing.counts)])
}

fn buffers_of(snapshot: &Snapshot) -> Vec<Printout> {
    let (kernel, launch) = (&snapshot.kernel, count(snapshot.launch));
    let buffers = snapshot.buffers.iter().cloned();
    headed(
        format!("The buffers of {kernel}, before launch {launch}"),
        buffers.map(|buffer| frame(&buffer.into_frame())),
    )
}
