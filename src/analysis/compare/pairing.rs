//! Which runs of A and B had the same input.

use polars::prelude::*;

use super::sides::{SIDE, Sides, is_shared};
use crate::Result;
use crate::results::group::key::Key;
use crate::results::manifest::origins::ORIGIN;

/// Runs are rows of the table of both sides.
pub(super) struct Pairing {
    /// For each run of B, the run of A that has its seed and its parameters.
    runs: Vec<Option<u32>>,
    /// For each run, the first of either side that has its sample.
    samples: Option<Vec<u32>>,
    start_of_b: usize,
}

impl Pairing {
    pub fn of(sides: &Sides) -> Result<Self> {
        let (both, start_of_b) = (&sides.both, sides.start_of_b());
        let mut shared = Vec::new();
        for name in both.parameters().into_iter().filter(|&name| name != SIDE) {
            if is_shared(&Key::unbinned(both, name)?.codes, start_of_b) {
                shared.push(name);
            }
        }
        let mut sampled =
            Vec::from_iter(sides.each.iter().flat_map(|side| side.sampled_parameters()));
        sampled.retain(|name| both.parameters().contains(name));

        // A further column of a file may be an outcome, such as a run's time, and an origin is only a
        // name. They count only if runs cannot be told apart without them.
        let is_input = |name: &&str| {
            *name != ORIGIN && (both.manifest.swept.contains_key(*name) || sampled.contains(name))
        };
        let inputs = Vec::from_iter(shared.iter().copied().filter(is_input));
        let seeds = both.runs.whole()?["seed"].u64()?;
        let mut firsts = both.first_alike(seeds.iter(), &inputs)?;
        let mut is_repeated = repeated(&firsts, start_of_b);
        if is_repeated.contains(&true) && seeds.null_count() < seeds.len() {
            firsts = both.first_alike(seeds.iter(), &shared)?;
            is_repeated = repeated(&firsts, start_of_b);
        }
        let runs = firsts
            .iter()
            .zip(seeds.iter())
            .skip(start_of_b)
            .map(|(&first, seed)| {
                seed.and(Some(first))
                    .filter(|&first| (first as usize) < start_of_b && !is_repeated[first as usize])
            });

        let samples = match [sides.each[0].sample_rows()?, sides.each[1].sample_rows()?] {
            [Some(a), Some(b)] if a.iter().chain(&b).all(Option::is_some) => {
                Some(both.first_alike(a.into_iter().chain(b), &sampled)?)
            }
            _ => None,
        };
        Ok(Self {
            runs: runs.collect(),
            samples,
            start_of_b,
        })
    }

    /// Each run of B that has a partner, after that partner.
    pub fn all_runs(&self) -> impl Iterator<Item = [u32; 2]> {
        let runs = self.runs.iter().zip(self.start_of_b as u32..);
        runs.filter_map(|(&a, b)| Some([a?, b]))
    }

    /// The items of A and B that belong to paired runs. Both lists are in run order.
    pub fn of_runs<T: Copy>(&self, [a, b]: [&[(u32, T)]; 2]) -> Vec<[(u32, T); 2]> {
        let pair = |&item: &(u32, T)| {
            let partner = self.runs[item.0 as usize - self.start_of_b]?;
            Some([a[a.binary_search_by_key(&partner, |own| own.0).ok()?], item])
        };
        b.iter().filter_map(pair).collect()
    }

    /// The items of A and B, one for each draw of two groups, that had the same input. `None` if too
    /// few did for a test of the pairs alone to stand for all.
    pub fn of_draws<T: Copy>(
        &self,
        sides: &Sides,
        groups: [usize; 2],
        [a, b]: [&[(u32, T)]; 2],
    ) -> Option<Vec<[T; 2]>> {
        let pairs = match groups.map(|group| sides.tallies.is_by_sample(group)) {
            [false, false] => {
                Vec::from_iter(self.of_runs([a, b]).into_iter().map(|[a, b]| [a.1, b.1]))
            }
            // The sums of a sample are over other points on each side if one lacks some.
            [true, true] if sides.unbalanced.is_empty() => {
                let sample = |run: u32| Some(self.samples.as_ref()?[run as usize]);
                let mut of_a: PlHashMap<_, _> = a
                    .iter()
                    .filter_map(|&(run, item)| Some((sample(run)?, item)))
                    .collect();
                b.iter()
                    .filter_map(|&(run, item)| Some([of_a.remove(&sample(run)?)?, item]))
                    .collect()
            }
            _ => return None,
        };
        (2 * pairs.len() >= a.len().min(b.len()).max(1)).then_some(pairs)
    }
}

/// For each first run, whether one side has two runs like it.
fn repeated(firsts: &[u32], start_of_b: usize) -> Vec<bool> {
    let mut counts = vec![[0u8; 2]; firsts.len()];
    for (run, &first) in firsts.iter().enumerate() {
        let count = &mut counts[first as usize][usize::from(run >= start_of_b)];
        *count = count.saturating_add(1);
    }
    counts.into_iter().map(|[a, b]| a > 1 || b > 1).collect()
}
