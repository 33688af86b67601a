//! Something to group by: a parameter, a column of `counts` or a recorded number, perhaps in bins.

use branchstat_base::error::listed;
use branchstat_base::invalid;
use polars::prelude::*;

use super::levels::{Bins, Levels};
use crate::Result;
use crate::input::same_name;
use crate::results::Results;

/// A number that is not swept is put in bins when it takes more values than this.
pub(crate) const MAX_UNBINNED: usize = 12;
const DEFAULT_BINS: usize = 10;

#[derive(Clone)]
pub(crate) struct Key {
    pub levels: Levels,
    /// Whether the key has one value in a run.
    pub is_of_run: bool,
    /// The level of each run, or else of each row of `counts`.
    pub codes: Vec<u32>,
}

impl Key {
    /// `request` is a name, alone or as `name:BINS`, `name:EDGE:EDGE...` or `name:all`.
    pub fn of(results: &Results, request: &str) -> Result<Self> {
        let (name, bins) = results.parse_key(request)?;
        let key = Self::unbinned(results, name)?;
        // With no values it has bins too, so that an empty table lacks no column.
        let is_continuous = key.levels.is_numeric()
            && !(1..=MAX_UNBINNED).contains(&key.levels.len())
            && name != "step"
            && !results.manifest.swept.contains_key(name);
        match bins.or(is_continuous.then_some(Bins::Equal(DEFAULT_BINS))) {
            None | Some(Bins::Unbinned) => Ok(key),
            Some(bins) => key.binned(&bins),
        }
    }

    /// The key with exactly this name, with a level for each of its values.
    pub fn unbinned(results: &Results, name: &str) -> Result<Self> {
        let (column, is_of_run) = if results.parameters().contains(&name) {
            let table = results.runs.with_run(name, |values| Ok(values.clone()))?;
            (table[name].clone(), true)
        } else if results.labels().contains(&name) {
            (results.counts.whole()?.column(name)?.clone(), false)
        } else {
            recorded(results, name)?
        };
        let (levels, codes) = Levels::of(&column)?;
        Ok(Self {
            levels,
            is_of_run,
            codes,
        })
    }

    pub fn binned(mut self, bins: &Bins) -> Result<Self> {
        self.levels = self.levels.binned(bins, &mut self.codes)?;
        Ok(self)
    }

    pub fn name(&self) -> &str {
        self.levels.name()
    }
}

impl Results {
    /// The name in a request to group, and the bins that it asks for. Letter case matters only
    /// between names that differ in nothing else.
    pub(crate) fn parse_key(&self, request: &str) -> Result<(&str, Option<Bins>)> {
        let mut known = [self.parameters(), self.labels()].concat();
        if let Some(name) = known.iter().find(|&&name| name == request) {
            return Ok((name, None));
        }
        known.extend(self.record_names()?);
        if let Some(name) = find_name(&known, request) {
            return Ok((name, None));
        }
        // A file's column that is named like one of ours has gained a suffix.
        if let Some(name) = find_name(&known, &format!("{request}_value")) {
            return Ok((name, None));
        }
        // A name may itself hold a colon.
        let mut splits = request
            .rmatch_indices(':')
            .map(|(at, _)| (&request[..at], &request[at + 1..]));
        match splits.find_map(|(name, bins)| Some((find_name(&known, name)?, bins))) {
            Some((name, bins)) => Ok((name, Some(bins.parse()?))),
            None => Err(invalid!(
                "cannot group by `{request}`. The choices: {}",
                listed(known)
            )),
        }
    }

    /// The name of each recorded number, even if a filter has left no run that has it.
    pub(crate) fn record_names(&self) -> Result<impl Iterator<Item = &str>> {
        let present = self.records.whole()?["name"].str()?.iter().flatten();
        let filtered = self.manifest.origins.values().chain([&self.manifest]);
        let filtered = filtered.flat_map(|it| &it.record_names).map(String::as_str);
        Ok(PlIndexSet::from_iter(present.chain(filtered)).into_iter())
    }

    /// The parameters and the further columns of `counts`: the keys that a user has made.
    pub(crate) fn user_keys(&self) -> Vec<&str> {
        let mut keys = [self.parameters(), self.labels()].concat();
        keys.retain(|name| !["step", "kernel"].contains(name));
        keys
    }

    /// The keys of the grouping, except any with these names.
    pub(crate) fn keys_without(&self, names: &[&str]) -> Result<Vec<Key>> {
        let requests = self.grouping_without(names)?;
        requests.into_iter().map(|it| Key::of(self, it)).collect()
    }

    /// The requests for those keys.
    pub(crate) fn grouping_without(&self, names: &[&str]) -> Result<Vec<&str>> {
        let mut requests = Vec::new();
        for request in self.grouping() {
            if !names.contains(&self.parse_key(request)?.0) {
                requests.push(request);
            }
        }
        Ok(requests)
    }
}

fn find_name<'a>(known: &[&'a str], name: &str) -> Option<&'a str> {
    let alike = || known.iter().find(|own| same_name(own, name));
    known
        .iter()
        .find(|&&own| own == name)
        .or_else(alike)
        .copied()
}

/// A recorded number, and whether it describes whole runs: it does unless some run records it in
/// several steps. Within a step, the last value stands.
fn recorded(results: &Results, name: &str) -> Result<(Column, bool)> {
    let records = results.records.whole()?;
    let records = records.filter(&records["name"].str()?.equal(name))?;
    let numbers = || Ok::<_, PolarsError>(records["value"].f64()?.iter());
    let of_step: PlHashMap<_, _> = steps(&records)?.zip(numbers()?).collect();
    let of_run: PlHashMap<_, _> = records["run"].u64()?.iter().zip(numbers()?).collect();

    let is_of_run = of_run.len() == of_step.len();
    let values: Float64Chunked = match is_of_run {
        true => results.runs.whole()?["run"]
            .u64()?
            .iter()
            .map(|run| *of_run.get(&run)?)
            .collect(),
        false => steps(results.counts.whole()?)?
            .map(|step| *of_step.get(&step)?)
            .collect(),
    };
    Ok((values.with_name(name.into()).into_column(), is_of_run))
}

/// The run and the step of each row.
fn steps(table: &DataFrame) -> Result<impl Iterator<Item = (Option<u64>, Option<u32>)>> {
    Ok(table["run"].u64()?.iter().zip(table["step"].u32()?.iter()))
}
