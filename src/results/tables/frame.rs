//! A table that is in memory, or that is decoded from its parts when it is first needed.

use std::sync::{Arc, OnceLock};

use branchstat_base::error::AtPath;
use branchstat_base::notice::warn;
use polars::prelude::*;

use crate::Result;
use crate::results::store::StoredFile;

/// A table of the results. Each method reads no more of it than it needs.
#[derive(Clone)]
pub(crate) enum Frame {
    Held(DataFrame),
    Stored(Arc<Stored>),
}

pub(crate) struct Stored {
    files: Vec<Arc<StoredFile>>,
    /// The table's columns, with no rows.
    layout: DataFrame,
    height: usize,
    whole: OnceLock<DataFrame>,
}

impl Frame {
    /// There must be at least one file, and all must have the same columns.
    pub fn stored(files: Vec<Arc<StoredFile>>, height: usize) -> Self {
        Self::Stored(Arc::new(Stored {
            layout: DataFrame::empty_with_schema(&files[0].schema),
            files,
            height,
            whole: OnceLock::new(),
        }))
    }

    pub fn height(&self) -> usize {
        match self {
            Self::Held(table) => table.height(),
            Self::Stored(stored) => stored.height,
        }
    }

    /// A table with the same columns, whatever its rows.
    pub fn layout(&self) -> &DataFrame {
        match self {
            Self::Held(table) => table,
            Self::Stored(stored) => &stored.layout,
        }
    }

    /// The whole table in run order, which is kept from then on.
    pub fn whole(&self) -> Result<&DataFrame> {
        match (self, self.sources()) {
            (Self::Held(table), _) | (_, (Some(table), _)) => Ok(table),
            (Self::Stored(stored), _) => {
                let table = self.read(None, Ok)?;
                Ok(stored.whole.get_or_init(|| table))
            }
        }
    }

    pub fn whole_mut(&mut self) -> Result<&mut DataFrame> {
        match self {
            Self::Held(table) => Ok(table),
            Self::Stored(_) => {
                *self = Self::Held(self.whole()?.clone());
                self.whole_mut()
            }
        }
    }

    /// The whole table, for the accessors that return no `Result`. The bytes were verified and are
    /// private, so nothing done to the results folder can make this fail. If the machine loses
    /// them, the table has no columns, so that it cannot pass for one with no hits.
    pub fn whole_or_warn(&self) -> DataFrame {
        self.whole().cloned().unwrap_or_else(|error| {
            warn(format_args!("{error}. Load the results again"));
            DataFrame::empty()
        })
    }

    /// Some columns, a piece at a time. Each piece has whole runs in order, but those of different
    /// pieces may interleave. After [`whole`](Self::whole) there is one piece.
    pub fn pieces<'a>(&'a self, columns: &'a [&'a str]) -> impl Iterator<Item = Result<DataFrame>> {
        let (held, files) = self.sources();
        let held = held.map(|table| Ok(table.select(columns.iter().copied())?));
        let read = files.iter().map(|file| file.read(Some(columns)));
        held.into_iter().chain(read)
    }

    /// `run` and one other column in run order, without keeping the table.
    pub fn with_run(
        &self,
        name: &str,
        convert: impl Fn(&Column) -> Result<Column>,
    ) -> Result<DataFrame> {
        let converted = |table: DataFrame| {
            let columns = vec![table.column("run")?.clone(), convert(table.column(name)?)?];
            Ok(DataFrame::new(table.height(), columns)?)
        };
        self.read(Some(&["run", name]), converted)
    }

    /// The rows that `choose` picks, with no more than a part of the others in memory at once.
    pub fn filtered(&self, choose: impl Fn(&DataFrame) -> Result<BooleanChunked>) -> Result<Self> {
        let chosen = self.read(None, |table| Ok(table.filter(&choose(&table)?)?));
        chosen.map(Self::Held)
    }

    /// The table if it is in memory, and otherwise its files.
    fn sources(&self) -> (Option<&DataFrame>, &[Arc<StoredFile>]) {
        match self {
            Self::Held(table) => (Some(table), &[]),
            Self::Stored(stored) => match stored.whole.get() {
                Some(table) => (Some(table), &[]),
                None => (None, &stored.files),
            },
        }
    }

    /// What `keep` leaves of each piece, as one table in run order. Files have only `columns` decoded.
    fn read(
        &self,
        columns: Option<&[&str]>,
        keep: impl Fn(DataFrame) -> Result<DataFrame>,
    ) -> Result<DataFrame> {
        let files = match self.sources() {
            (Some(table), _) => return keep(table.clone()),
            (None, files) => files,
        };
        let mut whole = keep(files[0].read(columns)?)?;
        for file in &files[1..] {
            let more = keep(file.read(columns)?)?;
            whole.vstack_mut_owned(more).at("read", &file.path)?;
        }
        let ids = whole["run"].u64()?;
        if files.len() == 1 || ids.into_no_null_iter().is_sorted() {
            return Ok(whole);
        }
        // The runs of shards interleave. Sorting a column at a time never holds the table twice.
        let order = ids.arg_sort(SortOptions::default().with_maintain_order(true));
        let columns = whole.into_columns().into_iter();
        let columns = columns.map(|column| column.rechunk().take(&order));
        Ok(DataFrame::new(
            order.len(),
            columns.collect::<PolarsResult<_>>()?,
        )?)
    }
}

impl From<DataFrame> for Frame {
    fn from(table: DataFrame) -> Self {
        Self::Held(table)
    }
}
