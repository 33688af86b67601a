//! The `witnesses` table, and a view of it with one row for each hit.

use branchstat_base::number::Number;
use indexmap::IndexMap;
use polars::prelude::*;

use super::rows::{Rows, by_position, column, optional, texts};
use crate::Result;
use crate::results::Results;
use crate::results::manifest::values::ValueType;

#[derive(Clone, Copy)]
pub(crate) struct WitnessRow {
    /// A position in [`Rows::runs`].
    pub run: IdxSize,
    pub step: u32,
    pub kernel: IdxSize,
    pub site: IdxSize,
    /// The number of the hit among those kept for its run and site.
    pub hit: u32,
    pub block: u64,
    pub thread: u32,
    /// The name and the value. A probe that lists none has one row with neither.
    pub value: Option<(IdxSize, Number)>,
}

impl Rows {
    pub fn witness_table(&self) -> Result<DataFrame> {
        let rows = || self.witnesses.iter();
        let numbers = || rows().map(|row| row.value.map(|(_, number)| number));
        // Integers are text, because no column type holds both signed and unsigned 64-bit integers.
        let integers = numbers().map(|number| match number? {
            Number::Integer(integer) => Some(integer.to_string()),
            Number::Real(_) => None,
        });
        let run_id = |row: &WitnessRow| self.runs.get(row.run as usize).map_or(0, |run| run.id);
        Ok(DataFrame::new_infer_height(vec![
            column("run", rows().map(run_id).collect()),
            column("step", rows().map(|row| row.step).collect()),
            by_position("kernel", self.kernels.iter(), rows().map(|row| row.kernel))?,
            by_position("site", self.sites.keys(), rows().map(|row| row.site))?,
            column("hit", rows().map(|row| row.hit).collect()),
            column("block", rows().map(|row| row.block).collect()),
            column("thread", rows().map(|row| row.thread).collect()),
            texts(
                "name",
                rows().map(|row| Some(self.value_names[row.value?.0 as usize].as_str())),
            ),
            optional("value", numbers().map(|n| n.map(Number::real))),
            StringChunked::from_iter_options("integer".into(), integers).into_column(),
        ])?)
    }
}

impl Results {
    /// A row for each value kept at a hit: `run`, `step`, `kernel`, `site`, `hit`, `block`, `thread`,
    /// `name`, `value` and `integer`.
    pub fn witnesses(&self) -> DataFrame {
        self.witnesses.whole_or_warn()
    }

    /// The witnesses of one site with a row for each hit, and a column for each of its values.
    /// A site with no hits has those columns too.
    ///
    /// ```
    /// # use branchstat::prelude::*;
    /// # let results = ExperimentFile::read("kernels/quadratic.toml")?.run(&Device::cpu()?)?;
    /// let inputs = results.witnesses_at("cancellation")?;
    /// assert_eq!(inputs.get_column_names()[5..], ["a", "b", "c"]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn witnesses_at(&self, site: &str) -> Result<DataFrame> {
        crate::results::find_site(&self.site_names()?, site)?;
        let long = self
            .witnesses
            .filtered(|piece| Ok(piece["site"].str()?.equal(site)))?;
        let long = long.whole()?;
        let starts = starts(long)?;
        let hits = starts.iter().filter(|&&is_start| is_start).count();

        let listed = self.manifest.values_at(site);
        let values = listed.keys().map(|name| (name.as_str(), vec![None; hits]));
        let mut values = IndexMap::<&str, Vec<Option<IdxSize>>>::from_iter(values);
        let mut hit = 0;
        for (row, (name, &is_start)) in long["name"].str()?.iter().zip(&starts).enumerate() {
            hit += usize::from(is_start);
            if let Some(name) = name {
                values.entry(name).or_insert_with(|| vec![None; hits])[hit - 1] =
                    Some(row as IdxSize);
            }
        }
        let mut wide = long
            .select(["run", "step", "kernel", "block", "thread"])?
            .filter(&starts.iter().copied().collect())?;
        for (name, rows) in values {
            let rows = IdxCa::from_iter_options("".into(), rows.into_iter());
            let (reals, integers) = (long["value"].take(&rows)?, long["integer"].take(&rows)?);
            let is_whole = match rows.null_count() == hits {
                true => listed.get(name) == Some(&ValueType::Integer),
                false => integers.null_count() == reals.null_count(),
            };
            let exact = |dtype| integers.strict_cast(dtype).ok().filter(|_| is_whole);
            let exact = exact(&DataType::Int64).or_else(|| exact(&DataType::UInt64));
            let mut name = name.to_owned();
            while wide.column(&name).is_ok() {
                name += "_value";
            }
            wide.with_column(exact.unwrap_or(reals).with_name(name.into()))?;
        }
        Ok(wide)
    }

    /// For each site with witnesses: its `hits` in all runs, how many were `kept`, and how many not.
    pub fn witnesses_kept(&self) -> Result<DataFrame> {
        let kept = self.kept_at_each_site()?.into_iter();
        let mut sites = IndexMap::<_, _>::from_iter(kept.map(|(site, kept)| (site, [0_u64, kept])));
        let pieces = self.counts.pieces(&["site", "hits"]);
        for piece in pieces.take(if sites.is_empty() { 0 } else { usize::MAX }) {
            let piece = piece?;
            for (site, hits) in piece["site"].str()?.iter().zip(piece["hits"].u64()?.iter()) {
                if let Some([sum, _]) = site.and_then(|site| sites.get_mut(site)) {
                    *sum = sum.saturating_add(hits.unwrap_or(0));
                }
            }
        }
        let numbers = |name, of: fn(u64, u64) -> u64| {
            column(
                name,
                sites.values().map(|&[hits, kept]| of(hits, kept)).collect(),
            )
        };
        Ok(DataFrame::new_infer_height(vec![
            texts("site", sites.keys().map(|site| Some(site.as_str()))),
            numbers("hits", |hits, _| hits),
            numbers("kept", |_, kept| kept),
            numbers("not_kept", u64::saturating_sub),
        ])?)
    }

    pub(crate) fn kept_at_each_site(&self) -> Result<IndexMap<String, u64>> {
        let mut sites = IndexMap::<String, u64>::new();
        for piece in self.witnesses.pieces(&["run", "site", "hit"]) {
            let piece = piece?;
            let mut own = PlIndexMap::<&str, u64>::default();
            let names = piece["site"].str()?.iter().flatten().zip(starts(&piece)?);
            for (site, _) in names.filter(|&(_, is_start)| is_start) {
                *own.entry(site).or_default() += 1;
            }
            for (site, kept) in own {
                *sites.entry(site.to_owned()).or_default() += kept;
            }
        }
        Ok(sites)
    }
}

/// Whether each row is the first of its hit.
fn starts(witnesses: &DataFrame) -> Result<Vec<bool>> {
    let sites = witnesses["site"]
        .str()?
        .iter()
        .zip(witnesses["hit"].u32()?.iter());
    let hits = witnesses["run"].u64()?.iter().zip(sites);
    Ok(hits
        .scan(None, |last, hit| Some(last.replace(hit) != Some(hit)))
        .collect())
}
