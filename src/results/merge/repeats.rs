//! Which runs of a merge are the same run, and which origins must not be pooled.
//!
//! Equal counts prove nothing, since most runs of a rare branch have none. A run repeats another
//! only if it is the same row of the same file, or has its seed, parameters and simulation.

use std::hash::{BuildHasher, Hash};

use branchstat_base::format::counted;
use indexmap::IndexMap;
use polars::prelude::*;

use crate::Result;
use crate::results::manifest::difference::experiments;
use crate::results::{Manifest, Results};

/// An input of a merge, or one origin of an input that was merged before.
pub(crate) struct MergeOrigin {
    pub name: String,
    pub manifest: Manifest,
}

pub(crate) struct MergedRun {
    /// A position among the origins, and the id that the run had there.
    origin: usize,
    id: u64,
    /// The seed and a hash of its parameters, if it has a seed that tells it from other runs.
    draw: Option<(u64, u64)>,
    /// A hash of its total at each site.
    counts: u64,
    is_finished: bool,
    has_witnesses: bool,
}

impl MergedRun {
    /// The runs of results whose columns are aligned with those of the others.
    pub fn each_of(
        results: &Results,
        origins: &[(usize, u64)],
        hasher: &impl BuildHasher,
    ) -> Result<Vec<Self>> {
        let table = results.runs.whole()?;
        let mut parameters = vec![0; table.height()];
        for name in results.parameters() {
            let values = table[name].as_materialized_series().rechunk();
            for (hash, value) in parameters.iter_mut().zip(values.iter()) {
                *hash = hasher.hash_one((*hash, value));
            }
        }
        let witnesses = results.witnesses.whole()?["run"].u64()?;
        let with_witnesses: PlHashSet<_> = witnesses.into_no_null_iter().collect();
        let (ids, is_finished) = results.outcomes()?;
        let counts = results.digests_of_counts(&ids, false, hasher)?;
        let run = |(row, seed): (usize, Option<u64>)| Self {
            origin: origins[row].0,
            id: origins[row].1,
            draw: seed.map(|seed| (seed, parameters[row])),
            counts: counts[row],
            is_finished: is_finished[row],
            has_witnesses: with_witnesses.contains(&ids[row]),
        };
        Ok(table["seed"].u64()?.iter().enumerate().map(run).collect())
    }
}

/// Which runs of a merge repeat others.
pub(crate) struct Repeats<'a> {
    origins: &'a [MergeOrigin],
    runs: &'a [MergedRun],
    /// For each origin, the first that has the same simulation.
    families: Vec<usize>,
    /// The families in which equal seeds do not make equal runs, with two origins that show it.
    disputed: IndexMap<usize, [usize; 2]>,
    /// For each run, the one that is kept for it, which is mostly itself.
    stand_ins: Vec<usize>,
}

impl<'a> Repeats<'a> {
    pub fn find(origins: &'a [MergeOrigin], runs: &'a mut [MergedRun]) -> Self {
        forget_seeds_that_recur(origins, runs);
        let mut repeats = Self {
            families: families(origins, runs),
            disputed: IndexMap::new(),
            stand_ins: (0..runs.len()).collect(),
            origins,
            runs,
        };
        let file_of = |run: &MergedRun| origins[run.origin].manifest.file_id.as_deref();
        repeats.keep_one_of_each(|run| Some((file_of(run)?, run.id, run.counts)));

        repeats.disputed = repeats.find_disputes();
        let (families, disputed) = (repeats.families.clone(), repeats.disputed.clone());
        repeats.keep_one_of_each(|run| {
            let (family, name) = (families[run.origin], &origins[run.origin].name);
            let exactly = disputed.contains_key(&family).then_some((name, run.counts));
            Some((family, run.draw?, exactly))
        });
        repeats
    }

    /// For each run, its origin if it is kept.
    pub fn kept_origins(&self) -> impl Iterator<Item = Option<usize>> {
        let runs = self.runs.iter().enumerate();
        runs.map(|(position, run)| self.is_kept(position).then_some(run.origin))
    }

    fn is_kept(&self, run: usize) -> bool {
        self.stand_ins[run] == run
    }

    /// Whether an origin's runs may have the seeds of other runs that are kept.
    pub fn is_disputed(&self, origin: usize) -> bool {
        self.disputed.contains_key(&self.families[origin])
    }

    /// Of runs with one key, a success is kept before a failure, and then the one with more detail.
    fn keep_one_of_each<K: Hash + Eq>(&mut self, key: impl Fn(&MergedRun) -> Option<K>) {
        let rank = |run: usize| {
            let run = &self.runs[run];
            let has_warps = self.origins[run.origin].manifest.divergence;
            (run.is_finished, has_warps, run.has_witnesses)
        };
        let mut best = PlHashMap::<K, usize>::default();
        for run in (0..self.runs.len()).filter(|&run| self.is_kept(run)) {
            if let Some(key) = key(&self.runs[run]) {
                let best = best.entry(key).or_insert(run);
                if rank(run) > rank(*best) {
                    *best = run;
                }
            }
        }
        for stand_in in &mut self.stand_ins {
            *stand_in = key(&self.runs[*stand_in]).map_or(*stand_in, |key| best[&key]);
        }
    }

    /// Other counts from one seed show a difference that was not recorded. So does another name,
    /// where the name is all that is known of a closure.
    fn find_disputes(&self) -> IndexMap<usize, [usize; 2]> {
        let closure = |run: &MergedRun| self.origins[run.origin].manifest.closure_name();
        let (mut firsts, mut disputed) = (PlHashMap::default(), IndexMap::new());
        for run in self.runs {
            let (family, Some(draw)) = (self.families[run.origin], run.draw) else {
                continue;
            };
            let first: &mut &MergedRun = firsts.entry((family, draw)).or_insert(run);
            let names_differ = closure(first)
                .zip(closure(run))
                .is_some_and(|(a, b)| a != b);
            if names_differ || (first.is_finished && run.is_finished && first.counts != run.counts)
            {
                disputed.entry(family).or_insert([first.origin, run.origin]);
            }
            if !first.is_finished {
                *first = run;
            }
        }
        disputed
    }

    /// Why the origins must not be pooled, under these names. It is empty if they may be.
    pub fn differences(&self, names: &[String]) -> Vec<String> {
        let manifest = |origin: usize| &self.origins[origin].manifest;
        let families: PlIndexSet<_> = self
            .runs
            .iter()
            .map(|it| self.families[it.origin])
            .collect();
        let mut recorded = families
            .into_iter()
            .filter(|&it| manifest(it).device.is_some());
        let first = recorded.next();
        let changes = recorded.filter_map(|other| {
            let changes = manifest(first?).changes(manifest(other))?;
            Some(format!(
                "`{}` and `{}` differ in {changes}",
                names[first?], names[other]
            ))
        });
        let disputes = self
            .disputed
            .iter()
            .filter(|&(&family, _)| manifest(family).device.is_some());
        let disputes = disputes.map(|(_, &[a, b])| {
            let how = match manifest(a).name == manifest(b).name {
                true => "give other counts from the same seeds, as after a change to host code or in a race",
                false => "are different experiments with the same seeds",
            };
            format!("`{}` and `{}` {how}", names[a], names[b])
        });
        changes.chain(disputes).collect()
    }

    /// What was left out, and what was kept although it looks like a repeat.
    pub fn notes(&self, names: &[String]) -> Vec<String> {
        let mut left_out = IndexMap::<_, u64>::new();
        for run in (0..self.runs.len()).filter(|&run| !self.is_kept(run)) {
            let (run, kept) = (&self.runs[run], &self.runs[self.stand_ins[run]]);
            let is_mended = kept.is_finished && !run.is_finished;
            *left_out
                .entry((run.origin, kept.origin, is_mended))
                .or_default() += 1;
        }
        let left_out = left_out
            .into_iter()
            .map(|((origin, kept, is_mended), runs)| {
                let (runs, origin, kept) = (counted(runs, "run"), &names[origin], &names[kept]);
                match is_mended {
                    true => format!(
                        "Left out {runs} that failed in `{origin}` and finished in `{kept}`."
                    ),
                    false => format!("Left out {runs} of `{origin}` that `{kept}` already has."),
                }
            });
        let disputes = self.disputed.iter();
        let of_files =
            disputes.filter(|&(&family, _)| self.origins[family].manifest.device.is_none());
        let of_files = of_files.map(|(_, &[a, b])| {
            format!(
                "`{}` and `{}` give other counts from the same seeds, so no run is taken for a repeat by its seed.",
                names[a], names[b]
            )
        });
        let copies = self.lookalikes().into_iter().map(|[a, b]| {
            format!(
                "`{}` and `{}` have equal counts in every run. No seeds show that they are the same \
                 runs, so both are kept. If one is a copy, merge without it.",
                names[a], names[b]
            )
        });
        left_out.chain(of_files).chain(copies).collect()
    }

    /// Pairs of origins whose runs vary, and agree in all their counts, with no seeds to settle it.
    fn lookalikes(&self) -> Vec<[usize; 2]> {
        let mut kept = vec![Vec::new(); self.origins.len()];
        let mut lacks_seeds = vec![false; self.origins.len()];
        for (_, run) in self
            .runs
            .iter()
            .enumerate()
            .filter(|&(it, _)| self.is_kept(it))
        {
            kept[run.origin].push(run.counts);
            lacks_seeds[run.origin] |= run.draw.is_none();
        }
        let mut firsts = PlHashMap::default();
        let varied = kept.iter().enumerate();
        let varied = varied.filter(|(_, counts)| counts.iter().any(|&it| it != counts[0]));
        let pairs =
            varied.map(|(origin, counts)| [*firsts.entry(counts).or_insert(origin), origin]);
        pairs
            .filter(|&[a, b]| a != b && (lacks_seeds[a] || lacks_seeds[b]))
            .collect()
    }
}

/// A file that gives several runs one seed, such as that of its whole job, has no seeds to go by.
fn forget_seeds_that_recur(origins: &[MergeOrigin], runs: &mut [MergedRun]) {
    let (mut seen, mut recurs) = (PlHashSet::default(), vec![false; origins.len()]);
    for run in runs
        .iter()
        .filter(|run| origins[run.origin].manifest.device.is_none())
    {
        recurs[run.origin] |= run
            .draw
            .is_some_and(|draw| !seen.insert((run.origin, draw)));
    }
    for run in runs.iter_mut().filter(|run| recurs[run.origin]) {
        run.draw = None;
    }
}

/// For each origin, one that stands for all with its simulation. Counts from elsewhere go with the
/// only simulation that is recorded, if there is just one.
fn families(origins: &[MergeOrigin], runs: &[MergedRun]) -> Vec<usize> {
    let manifests = Vec::from_iter(origins.iter().map(|origin| &origin.manifest));
    let with_runs: PlHashSet<_> = runs.iter().map(|run| run.origin).collect();
    let (mut families, mut firsts) = (vec![None; origins.len()], PlHashMap::default());
    for parts in experiments(&manifests) {
        let fullest = manifests[parts[0]];
        if fullest.device.is_some() && parts.iter().any(|part| with_runs.contains(part)) {
            let family = *firsts.entry(fullest.simulation()).or_insert(parts[0]);
            parts.into_iter().for_each(|it| families[it] = Some(family));
        }
    }
    let of_files = match firsts.len() {
        1 => firsts.into_values().next(),
        _ => manifests.iter().position(|it| it.device.is_none()),
    };
    let or_of_files =
        |(origin, family): (usize, Option<usize>)| family.or(of_files).unwrap_or(origin);
    families.into_iter().enumerate().map(or_of_files).collect()
}

impl Manifest {
    /// The name of an experiment whose host code is not recorded, as a file's or a program's is.
    fn closure_name(&self) -> Option<&str> {
        let is_closure =
            self.device.is_some() && self.file_hash.is_none() && self.command.is_empty();
        is_closure.then_some(&self.name)
    }
}
