//! Several results as one, with each run counted once.

use std::hash::{BuildHasher, RandomState};

use indexmap::{IndexMap, IndexSet};
use polars::prelude::*;

use super::format::{count, counted, label};
use super::stack::{align, stack, text};
use super::tallies::Tallies;
use super::{Manifest, Results};
use crate::Result;
use crate::error::invalid;

const ORIGIN: &str = "origin";
const ORIGIN_RUN: &str = "origin_run";

impl Results {
    /// Joins results, each under a name that its rows keep in the column `origin`.
    ///
    /// A run with the seed and the parameters of an earlier one is left out. Where sources or inputs
    /// differ, a note names them and the summary keeps the origins apart. Runs get new ids where
    /// theirs are taken, and keep the old in `origin_run`.
    ///
    /// ```
    /// # use branchstat::prelude::*;
    /// let dice = |runs| Experiment::new("dice").runs(runs).run(&Device::cpu()?, |sim| {
    ///     sim.count_if("six", sim.seed() % 6 == 5).map(drop)
    /// });
    /// let merged = Results::merge([("last week", &dice(100)?), ("today", &dice(150)?)])?;
    /// assert_eq!(merged.runs().height(), 150);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn merge<'a>(named: impl IntoIterator<Item = (&'a str, &'a Self)>) -> Result<Self> {
        let (mut origins, mut parts) = (IndexMap::<String, Manifest>::new(), Vec::new());
        for (name, results) in named {
            for (name, manifest, part) in results.split_by_origin(name)? {
                let mut names = (2..).map(|copy| format!("{name} ({copy})"));
                let name = match origins.contains_key(&name) {
                    true => names
                        .find(|name| !origins.contains_key(name))
                        .unwrap_or_default(),
                    false => name.clone(),
                };
                parts.push(part.with_origin(&name)?);
                origins.insert(name, manifest);
            }
        }
        if parts.is_empty() {
            return Err(invalid!("there are no results to merge"));
        }
        align(&mut parts)?;
        let mut notes = drop_repeats(&mut parts, &origins)?;
        let mut whole = stack(&parts)?;

        let changes = differences(&origins, |a, b| a.changes(b));
        if !changes.is_empty() {
            let names = origins.keys().map(|name| name.as_str().into()).collect();
            whole
                .manifest
                .swept
                .shift_insert(0, ORIGIN.to_owned(), names);
        }
        notes.extend(
            changes
                .iter()
                .map(|change| format!("{change}, so the summary keeps the origins apart.")),
        );
        let devices = |a: &Manifest, b: &Manifest| {
            let (a, b) = (a.device.as_ref()?, b.device.as_ref()?);
            (a.kind != b.kind).then(|| format!("their device ({} and {})", a.name, b.name))
        };
        notes.extend(
            differences(&origins, devices)
                .into_iter()
                .map(|change| change + "."),
        );
        for (name, manifest) in &origins {
            notes.extend(
                manifest
                    .notes
                    .iter()
                    .map(|note| format!("In `{name}`: {note}")),
            );
        }
        let names: IndexSet<_> = origins
            .values()
            .map(|manifest| manifest.name.as_str())
            .collect();
        whole.grouping = None;
        whole.manifest = Manifest {
            name: Vec::from_iter(names).join(" + "),
            until: None,
            is_precise: false,
            shards: None,
            code_hash: None,
            filters: Vec::new(),
            origins,
            notes,
            ..whole.manifest
        };
        Ok(whole)
    }

    /// Results that were merged before come apart again, so that their rows keep their first origin.
    fn split_by_origin(&self, name: &str) -> Result<Vec<(String, Manifest, Self)>> {
        if self.manifest.origins.is_empty() {
            if self.counts.column(ORIGIN).is_ok() {
                return Err(invalid!(
                    "`{name}` has a column `{ORIGIN}`, which merging needs; rename it"
                ));
            }
            let mut part = self.clone();
            part.runs
                .with_column(self.runs["run"].clone().with_name(ORIGIN_RUN.into()))?;
            return Ok(vec![(name.to_owned(), self.manifest.clone(), part)]);
        }
        let parts = self.manifest.origins.iter().map(|(name, manifest)| {
            let mut part = self.with_runs(
                self.runs
                    .filter(&self.runs[ORIGIN].str()?.equal(name.as_str()))?,
            )?;
            for table in [
                &mut part.runs,
                &mut part.counts,
                &mut part.records,
                &mut part.witnesses,
            ] {
                table.drop_in_place(ORIGIN)?;
            }
            part.manifest.swept.shift_remove(ORIGIN);
            Ok((name.clone(), manifest.clone(), part))
        });
        parts.collect()
    }

    fn with_origin(mut self, name: &str) -> Result<Self> {
        self.label(ORIGIN, text(name))?;
        for table in [&mut self.records, &mut self.witnesses] {
            let origin = Column::new_scalar(ORIGIN.into(), text(name), table.height());
            table.insert_column(1, origin)?;
        }
        Ok(self)
    }
}

/// For each origin that differs from an earlier one, a sentence that says how.
fn differences(
    origins: &IndexMap<String, Manifest>,
    differ: impl Fn(&Manifest, &Manifest) -> Option<String>,
) -> Vec<String> {
    let of_origin = |(position, (name, manifest))| {
        origins.iter().take(position).find_map(|(earlier, other)| {
            Some(format!(
                "`{earlier}` and `{name}` differ in {}",
                differ(other, manifest)?
            ))
        })
    };
    origins.iter().enumerate().filter_map(of_origin).collect()
}

/// Takes out each run that an earlier part has, and says so.
fn drop_repeats(
    parts: &mut [Results],
    origins: &IndexMap<String, Manifest>,
) -> Result<Vec<String>> {
    let hasher = RandomState::new();
    let prints = parts
        .iter()
        .map(|part| Fingerprint::of_each_run(part, &hasher));
    let prints = prints.collect::<Result<Vec<_>>>()?;
    let mut notes = Vec::new();
    for (later, (name, manifest)) in origins.iter().enumerate() {
        let mut is_new = vec![true; prints[later].len()];
        for (earlier, (earlier_name, other)) in origins.iter().enumerate().take(later) {
            if other.changes(manifest).is_some() {
                continue;
            }
            let mut repeats = repeats(
                &prints[earlier],
                &prints[later],
                other.name == manifest.name,
            );
            repeats.retain(|&(run, _)| std::mem::take(&mut is_new[run]));
            if !repeats.is_empty() {
                let runs = counted(repeats.len() as u64, "run");
                notes.push(format!(
                    "Left out {runs} of `{name}` that `{earlier_name}` already has."
                ));
            }
            let (kept, other) = (&parts[earlier], &parts[later]);
            let is_richer = (other.has_divergence() && !kept.has_divergence())
                || (other.witnesses.height() > 0 && kept.witnesses.height() == 0);
            if is_richer && !repeats.is_empty() {
                notes.push(format!("Their witnesses or split warps went with them; name `{name}` first to keep those."));
            }
            let changed = repeats.iter().filter(|(_, is_equal)| !is_equal).count() as u64;
            if changed > 0 {
                notes.push(format!(
                    "{} of those had other counts. If the host code has changed, compare the results instead.",
                    count(changed)
                ));
            }
        }
        let part = &mut parts[later];
        *part = part.with_runs(part.runs.filter(&is_new.into_iter().collect())?)?;
    }
    Ok(notes)
}

struct Fingerprint {
    id: u64,
    seed: Option<u64>,
    parameters: u64,
    counts: u64,
}

impl Fingerprint {
    fn of_each_run(part: &Results, hasher: &RandomState) -> Result<Vec<Self>> {
        let mut parameters = part.parameters();
        parameters.retain(|&name| name != ORIGIN);
        let runs = &part.runs;
        let identities = runs[ORIGIN_RUN]
            .u64()?
            .into_no_null_iter()
            .zip(runs["seed"].u64()?.iter());
        let print = |(row, (id, seed))| {
            let values: Vec<_> = parameters
                .iter()
                .map(|&name| label(&runs[name], row))
                .collect();
            Self {
                id,
                seed,
                parameters: hasher.hash_one(values),
                counts: 0,
            }
        };
        let mut prints: Vec<_> = identities.enumerate().map(print).collect();

        let tallies = Tallies::of(part, &[])?;
        for (group, site) in tallies.places() {
            let (cell, name) = (tallies.cell(group, site), &tallies.sites[site].name);
            for (&run, tally) in cell.runs.iter().zip(&cell.tallies) {
                prints[run as usize].counts ^= hasher.hash_one((name, tally.hits, tally.visits));
            }
        }
        Ok(prints)
    }
}

/// The later runs that repeat an earlier one, each with whether its counts are the same.
///
/// Seeds settle it within one experiment. But two experiments can share their seeds, and files with
/// none all number their runs from 0. Single runs often have equal counts by chance, so such runs
/// are taken for repeats only if all of them agree.
fn repeats(
    earlier: &[Fingerprint],
    later: &[Fingerprint],
    is_one_experiment: bool,
) -> Vec<(usize, bool)> {
    let have_seeds = earlier.iter().chain(later).all(|run| run.seed.is_some());
    let identity = |run: &Fingerprint| {
        (
            run.seed.filter(|_| have_seeds).unwrap_or(run.id),
            run.parameters,
        )
    };
    let known: PlHashMap<_, _> = earlier
        .iter()
        .map(|run| (identity(run), run.counts))
        .collect();
    let runs = later.iter().enumerate();
    let repeats =
        runs.filter_map(|(row, run)| Some((row, *known.get(&identity(run))? == run.counts)));
    let repeats: Vec<_> = repeats.collect();
    match (have_seeds && is_one_experiment) || repeats.iter().all(|&(_, is_equal)| is_equal) {
        true => repeats,
        false => Vec::new(),
    }
}
