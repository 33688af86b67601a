//! Which runs are independent of one another. The repeats of a sample are one draw, and runs that
//! ignore their seed are copies.

use std::hash::{BuildHasher, Hash};

use polars::prelude::*;

use super::gather::damaged;
use super::key::Key;
use crate::Result;
use crate::input::same_name;
use crate::results::Results;

/// The column by which a file of counts says that runs share a sample.
const SAMPLE: &str = "sample";

/// How each run relates to the others. Runs are rows of `runs`.
#[derive(Default)]
pub(crate) struct Design {
    /// Empty if every run is a draw of its own.
    roles: Vec<RunRole>,
    /// The parameters that a sample sets.
    sampled: Vec<String>,
}

#[derive(Clone, Copy, Default)]
struct RunRole {
    /// The first run of its sample, if it is one of several samples.
    sample: Option<u32>,
    ignores_seed: bool,
    /// Whether an earlier run had the same parameters and the same counts, and ignored its seed too.
    is_copy: bool,
}

/// The finished runs of one group, as draws.
pub(crate) struct Clusters {
    /// For each run, the position of its draw in `firsts`. A copy has none.
    pub draw_of: Vec<Option<u32>>,
    /// The first run of each draw, in all groups.
    pub firsts: Vec<u32>,
    pub is_by_sample: bool,
    pub is_exact: bool,
}

impl Design {
    pub fn of(results: &Results) -> Result<Self> {
        let ignores_seed = results
            .manifest
            .origins_or_self()
            .all(|run| run.ignores_seed);
        let (sampled, rows) = (results.sampled_parameters(), results.sample_rows()?);
        if rows.is_none() && !ignores_seed {
            return Ok(Self::default());
        }
        let mut roles = vec![RunRole::default(); results.runs.height()];
        if let Some(rows) = rows {
            // Merged results may have several tables of samples, whose rows then differ in value.
            let merged = if results.manifest.origins.is_empty() {
                &[][..]
            } else {
                &sampled
            };
            let firsts = results.first_alike(rows.iter(), merged)?;
            // The runs of a lone sample are independent draws of what happens there.
            if firsts.iter().any(|&first| first > 0) {
                for ((role, row), first) in roles.iter_mut().zip(rows).zip(firsts) {
                    role.sample = row.and(Some(first));
                }
            }
        }
        if ignores_seed {
            mark_copies(results, &mut roles)?;
        }
        let sampled = sampled.into_iter().map(str::to_owned).collect();
        Ok(Self { roles, sampled })
    }

    /// The design of the runs of `a` followed by those of `b`.
    pub fn of_both(a: &Results, b: &Results) -> Result<Self> {
        let (mut both, mut later) = (Self::of(a)?, Self::of(b)?);
        if both.roles.is_empty() && later.roles.is_empty() {
            return Ok(both);
        }
        both.roles.resize(a.runs.height(), RunRole::default());
        later.roles.resize(b.runs.height(), RunRole::default());
        both.roles
            .extend(later.roles.into_iter().map(|role| RunRole {
                sample: role.sample.map(|first| first + a.runs.height() as u32),
                ..role
            }));
        both.sampled.extend(later.sampled);
        Ok(both)
    }

    /// The draws among these runs, or `None` if each run is a draw of its own.
    pub fn clusters(&self, runs: &[u32], keys: &[Key]) -> Option<Clusters> {
        let role = |run: &u32| self.roles[*run as usize];
        let first = runs.first().filter(|_| !self.roles.is_empty()).map(role)?;
        // A group that the keys narrow to one sample is about that sample, and not about all.
        let is_key = |name: &String| keys.iter().any(|key| key.name() == name);
        let is_one_sample = self.sampled.iter().all(is_key)
            && runs.iter().all(|run| role(run).sample == first.sample);
        let is_by_sample = !is_one_sample && runs.iter().any(|run| role(run).sample.is_some());
        if !is_by_sample && !first.ignores_seed {
            return None;
        }
        let mut firsts = PlIndexSet::default();
        let draw_of = runs.iter().map(|run| {
            let first = role(run).sample.filter(|_| is_by_sample).unwrap_or(*run);
            (!role(run).is_copy).then(|| firsts.insert_full(first).0 as u32)
        });
        let draw_of = draw_of.collect();
        Some(Clusters {
            draw_of,
            firsts: firsts.into_iter().collect(),
            is_by_sample,
            is_exact: !is_by_sample,
        })
        // Copies may record different numbers, such as their times, and be grouped apart by them.
        .filter(|clusters| !clusters.firsts.is_empty())
    }
}

/// Marks the runs that repeat an earlier one. Runs that ignore their seed can still differ, by a race
/// or by the host's own randomness. If any two at one point do, all are left as independent draws.
fn mark_copies(results: &Results, roles: &mut [RunRole]) -> Result<()> {
    let swept = Vec::from_iter(results.manifest.swept.keys().map(String::as_str));
    let points = results.first_alike(roles.iter().map(|role| role.sample), &swept)?;
    let (ids, is_finished) = results.outcomes()?;
    let digests = results.digests_of_counts(&ids, true, &PlFixedStateQuality::default())?;
    let mut originals = vec![None; roles.len()];
    let original_of = (0..roles.len()).map(|run| match is_finished[run] {
        true => *originals[points[run] as usize].get_or_insert(run),
        false => run,
    });
    let original_of = Vec::from_iter(original_of);
    if (0..roles.len()).all(|run| digests[run] == digests[original_of[run]]) {
        for (run, role) in roles.iter_mut().enumerate() {
            (role.ignores_seed, role.is_copy) = (true, original_of[run] != run);
        }
    }
    Ok(())
}

impl Results {
    /// For each of the runs `ids`, a hash of its total at each site, and if `by_step` in each step.
    /// The hash is linear, so it does not matter how those totals are spread over rows.
    pub(crate) fn digests_of_counts(
        &self,
        ids: &[u64],
        by_step: bool,
        hasher: &impl BuildHasher,
    ) -> Result<Vec<u64>> {
        let (mut digests, mut run) = (vec![0u64; ids.len()], 0);
        let columns = ["run", "step", "site", "hits", "visits"];
        for piece in self.counts.pieces(&columns) {
            let piece = piece?;
            let steps = piece["step"].u32()?.iter().map(|it| it.filter(|_| by_step));
            let keys = steps.zip(piece["site"].str()?.iter());
            let (hits, visits) = (piece["hits"].u64()?, piece["visits"].u64()?);
            let rows = keys.zip(hits.iter().zip(visits.iter()));
            for (id, (key, (hits, visits))) in piece["run"].u64()?.into_no_null_iter().zip(rows) {
                if ids.get(run) != Some(&id) {
                    run = ids.partition_point(|&other| other < id);
                }
                let digest = digests
                    .get_mut(run)
                    .ok_or_else(|| damaged("an unknown run"))?;
                for (column, count) in [hits, visits].into_iter().enumerate() {
                    let weight = hasher.hash_one((key, column)) | 1;
                    *digest = digest.wrapping_add(count.unwrap_or(0).wrapping_mul(weight));
                }
            }
        }
        Ok(digests)
    }

    pub(crate) fn sampled_parameters(&self) -> Vec<&str> {
        let tables = self
            .manifest
            .origins_or_self()
            .filter_map(|run| run.samples.as_ref());
        let mut names =
            PlIndexSet::from_iter(tables.flat_map(|it| &it.columns).map(String::as_str));
        names.extend(self.sample_column());
        names.into_iter().collect()
    }

    fn sample_column(&self) -> Option<&str> {
        let column = self
            .parameters()
            .into_iter()
            .find(|name| same_name(name, SAMPLE));
        column.filter(|_| !self.manifest.says_what_was_run())
    }

    /// The seeds of a file of counts, if some runs share one and so share their random input. A
    /// single seed for all runs is only that of the job, and does not count.
    fn repeated_seeds(&self) -> Result<Option<&UInt64Chunked>> {
        if self.manifest.says_what_was_run() {
            return Ok(None);
        }
        let seeds = self.runs.whole()?["seed"].u64()?;
        let known = seeds.drop_nulls();
        Ok((2..known.len())
            .contains(&known.n_unique()?)
            .then_some(seeds))
    }

    /// Whether all runs repeat one sample, and so show nothing of any other.
    pub(crate) fn has_lone_sample(&self) -> Result<bool> {
        let rows = self.sample_rows()?.unwrap_or_default();
        let is_lone = rows.len() > 1 && rows.iter().all(|row| *row == rows[0]);
        Ok(is_lone && self.manifest.origins.is_empty())
    }

    /// For each run, a number that the runs of its sample share: its row in the table of samples, or
    /// what a file of counts gives. `None` if no run has one.
    pub(crate) fn sample_rows(&self) -> Result<Option<Vec<Option<u64>>>> {
        if let Some(name) = self.sample_column() {
            let samples = self.runs.whole()?[name].cast(&DataType::String)?;
            let hasher = PlFixedStateQuality::default();
            // One file may have as floats the numbers that another has as integers.
            let row = |name: &str| hasher.hash_one(name.strip_suffix(".0").unwrap_or(name));
            return Ok(Some(
                samples.str()?.iter().map(|name| name.map(row)).collect(),
            ));
        } else if let Some(seeds) = self.repeated_seeds()? {
            return Ok(Some(seeds.iter().collect()));
        } else if self
            .manifest
            .origins_or_self()
            .all(|run| run.samples.is_none())
        {
            return Ok(None);
        }
        let origins = Vec::from_iter(self.manifest.origins_or_self());
        let rows = self.origin_of_each_run()?.into_iter().map(|(origin, id)| {
            let origin = origins[origin];
            origin
                .samples
                .as_ref()
                .map(|_| id % origin.points() / origin.grid_points())
        });
        Ok(Some(rows.collect()))
    }

    /// For each run, the first that has the same label and the same values of these parameters.
    pub(crate) fn first_alike<T: Hash + Eq>(
        &self,
        labels: impl Iterator<Item = T>,
        parameters: &[&str],
    ) -> Result<Vec<u32>> {
        let mut firsts = first_equal(labels);
        for name in parameters {
            let codes = Key::unbinned(self, name)?.codes;
            firsts = first_equal(firsts.into_iter().zip(codes));
        }
        Ok(firsts)
    }
}

/// For each item, the position of the first that equals it.
fn first_equal<T: Hash + Eq>(items: impl Iterator<Item = T>) -> Vec<u32> {
    let mut firsts = PlHashMap::default();
    let first = |(position, item)| *firsts.entry(item).or_insert(position);
    (0..).zip(items).map(first).collect()
}
