//! A stored table as a source for polars' lazy queries.
//!
//! polars' own Parquet scan needs its streaming engine, which is left out of the build.

use std::any::Any;
use std::path::Path;

use polars::prelude::*;

use super::store::{ListedFile, files_of};
use super::{Table, is_stored};
use crate::Result;

/// Decodes one part at a time, and keeps only the columns and rows that the query wants.
struct Scan(Vec<ListedFile>);

/// A lazy query of a table, or `None` if the table is not simply its parts one after another.
pub(crate) fn of_parts(path: &Path, table: Table) -> Result<Option<LazyFrame>> {
    if matches!(table, Table::Sites | Table::Summary) || !is_stored(path)? {
        return Ok(None);
    }
    let files = files_of(path, table)?;
    let Some(first) = files.first() else {
        return Ok(None);
    };
    let options = ScanArgsAnonymous {
        schema: Some(first.load()?.schema.into()),
        name: table.name(),
        ..ScanArgsAnonymous::default()
    };
    Ok(Some(LazyFrame::anonymous_scan(
        Arc::new(Scan(files)),
        options,
    )?))
}

impl Scan {
    fn read(&self, query: AnonymousScanArgs) -> Result<DataFrame> {
        let schema = query.output_schema.unwrap_or(query.schema);
        let columns = Vec::from_iter(schema.iter_names().map(PlSmallStr::as_str));
        // For a sort with a limit, polars adds a hint that it cannot itself evaluate as an `Expr`.
        let without_hint = |expr| match expr {
            Expr::Display { .. } => lit(true),
            other => other,
        };
        let predicate = query.predicate.map(|it| it.map_expr(without_hint));
        let mut whole = DataFrame::empty_with_schema(&schema);
        // The limit is on the rows that are read, and so applies before the predicate.
        let mut rows_left = query.n_rows;
        for file in &self.0 {
            if rows_left == Some(0) {
                break;
            }
            let part = file.load()?.read_first(rows_left, Some(&columns))?;
            let mut part = part.select(columns.iter().copied())?;
            rows_left = rows_left.map(|rows| rows.saturating_sub(part.height()));
            if let Some(predicate) = &predicate {
                part = part.lazy().filter(predicate.clone()).collect()?;
            }
            whole.vstack_mut_owned(part)?;
        }
        Ok(whole)
    }
}

impl AnonymousScan for Scan {
    fn as_any(&self) -> &dyn Any {
        self
    }

    fn scan(&self, query: AnonymousScanArgs) -> PolarsResult<DataFrame> {
        self.read(query).map_err(|error| {
            let hint = "If a writer has changed the folder since the scan began, scan it again";
            PolarsError::ComputeError(error.with_hint(hint).to_string().into())
        })
    }

    fn allows_predicate_pushdown(&self) -> bool {
        true
    }

    fn allows_projection_pushdown(&self) -> bool {
        true
    }
}
