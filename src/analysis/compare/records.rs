//! The numbers that runs recorded, on both sides. A run counts with the last value that it recorded.

use std::cmp::Ordering;

use branchstat_stats::{ALPHA, Shift};
use polars::prelude::*;

use super::pairing::Pairing;
use super::sides::Sides;
use super::site::Change;
use crate::Result;
use crate::analysis::answers::Answers;
use crate::analysis::budget::Verdict;
use crate::results::group::tallies::SiteName;

#[derive(Clone)]
pub(crate) struct RecordComparison {
    /// `None` for a side that did not record it in this group.
    pub means: [Option<f64>; 2],
    pub medians: [Option<f64>; 2],
    /// How many paired draws are lower in B, and how many higher.
    pub signs: Option<[u64; 2]>,
    shift: Option<Shift>,
    is_exact: bool,
    /// The test of the worst case, if any runs failed or are missing.
    worst_case: Option<Shift>,
    pub p_adjusted: Option<f64>,
    pub change: Change,
}

/// Compares each recorded number in each group. The `sites` of the answer are the numbers' names.
/// There are no rows if a key divides runs, as `step` does.
pub(super) fn compare(sides: &Sides, pairing: &Pairing) -> Result<Answers<RecordComparison>> {
    let (ids, records) = (sides.both.outcomes()?.0, sides.both.records.whole()?);
    let mut last = PlIndexMap::<&str, PlHashMap<u64, f64>>::default();
    let values = records["run"]
        .u64()?
        .iter()
        .zip(records["value"].f64()?.iter());
    for (name, (run, value)) in records["name"].str()?.iter().zip(values) {
        if let (Some(name), Some(run), Some(value), false) =
            (name, run, value, sides.tallies.splits_runs)
        {
            last.entry(name).or_default().insert(run, value);
        }
    }
    let names = Vec::from_iter(last.keys().map(|&name| SiteName {
        name: name.into(),
        is_event: false,
    }));
    let all = (0..sides.strata.len())
        .flat_map(|stratum| (0..names.len()).map(move |name| (stratum, name)));
    let mut records = Answers::new(&sides.strata, &names, all.collect(), |stratum, name| {
        let value = |run: u32| last[name].get(&ids[run as usize]).copied();
        RecordComparison::of(sides, pairing, sides.groups(stratum), &value)
    });
    records.rows.retain(|row| row.answer.means != [None; 2]);
    for (record, adjusted) in records.with_adjusted_p_values(RecordComparison::p_value) {
        record.conclude(adjusted);
    }
    Ok(records)
}

impl RecordComparison {
    fn of(
        sides: &Sides,
        pairing: &Pairing,
        groups: [Option<usize>; 2],
        value: &dyn Fn(u32) -> Option<f64>,
    ) -> Self {
        let draws =
            groups.map(|group| group.map_or(Vec::new(), |group| each_draw(sides, group, value)));
        let mut values = draws
            .each_ref()
            .map(|draws| Vec::from_iter(draws.iter().map(|&(_, value)| value)));
        values
            .iter_mut()
            .for_each(|values| values.sort_unstable_by(|&a, &b| Shift::order(a, b)));
        let mut row = Self {
            means: values.each_ref().map(|values| mean(values)),
            medians: values.each_ref().map(|values| median(values)),
            signs: None,
            shift: None,
            is_exact: false,
            worst_case: None,
            p_adjusted: None,
            change: Change::Untested,
        };
        let ([Some(a), Some(b)], [Some(_), Some(_)]) = (groups, row.means) else {
            return row;
        };
        // Copies that agree in their counts may still record different numbers, such as their times.
        let is_constant = |group| {
            let mut values = sides
                .tallies
                .finished(group)
                .iter()
                .map(|&run| value(run).map(f64::to_bits));
            let first = values.next();
            sides.tallies.is_exact(group) && values.all(|value| Some(value) == first)
        };
        row.is_exact = is_constant(a) && is_constant(b);
        let unknown = [sides.unknown_runs(0, a), sides.unknown_runs(1, b)];
        let has_unknown = unknown != [0; 2];
        match pairing.of_draws(sides, [a, b], [&draws[0], &draws[1]]) {
            Some(pairs) => {
                let count = |order| {
                    pairs
                        .iter()
                        .filter(|&&[a, b]| Shift::order(b, a) == order)
                        .count() as u64
                };
                let [lower, higher] = *row
                    .signs
                    .insert([count(Ordering::Less), count(Ordering::Greater)]);
                let against = unknown[0].saturating_add(unknown[1]).min(lower + higher);
                row.shift = Some(Shift::of_signs(lower, higher));
                row.worst_case = has_unknown.then(|| match lower > higher {
                    true => Shift::of_signs(lower, higher + against),
                    false => Shift::of_signs(lower + against, higher),
                });
            }
            None => {
                let shift = *row.shift.insert(Shift::of_ranks(&values[0], &values[1]));
                let extremes = match shift.direction {
                    Ordering::Less => [f64::NEG_INFINITY, f64::NAN],
                    _ => [f64::NAN, f64::NEG_INFINITY],
                };
                // As many unknown values as known ones already overturn any shift.
                for ((values, unknown), extreme) in values.iter_mut().zip(unknown).zip(extremes) {
                    values.resize(values.len() + values.len().min(unknown as usize), extreme);
                }
                row.worst_case = has_unknown.then(|| Shift::of_ranks(&values[0], &values[1]));
            }
        }
        row
    }

    pub(super) fn p_value(&self) -> Option<f64> {
        Some(self.shift?.p_value)
    }

    fn conclude(&mut self, p_adjusted: Option<f64>) {
        let ([Some(a), Some(b)], Some(shift)) = (self.means, self.shift) else {
            return;
        };
        let of_means = Shift::order(b, a);
        // Most runs may fall a little while a few rise a lot, which is no clear gain.
        let is_clear = p_adjusted <= Some(ALPHA) && of_means != shift.direction.reverse();
        let stands =
            |worst: Shift| is_clear && worst.direction == shift.direction && worst.p_value <= ALPHA;
        (self.change, self.p_adjusted) = match self.worst_case {
            Some(worst) if !stands(worst) => (Change::Untested, None),
            _ if self.is_exact => (Change::of(of_means), None),
            _ if is_clear => (Change::of(shift.direction), p_adjusted),
            _ => (Change::Unclear, p_adjusted),
        };
    }

    pub fn verdict(&self) -> Verdict {
        match self.change {
            Change::Higher => Verdict::Exceeded,
            Change::Untested => Verdict::Undecided,
            Change::Lower | Change::Unclear => Verdict::Held,
        }
    }
}

/// The mean value of each draw of a group that has one, in the order of their first runs.
fn each_draw(sides: &Sides, group: usize, value: &dyn Fn(u32) -> Option<f64>) -> Vec<(u32, f64)> {
    let runs = sides
        .tallies
        .draw_of_each_run(group)
        .zip(sides.tallies.finished(group));
    let mut values = Vec::from_iter(runs.filter_map(|(draw, &run)| Some((draw?, value(run)?))));
    values.sort_by_key(|&(draw, _)| draw);
    let of_draw = |runs: &[(u32, f64)]| {
        (
            runs[0].0,
            runs.iter().map(|&(_, value)| value).sum::<f64>() / runs.len() as f64,
        )
    };
    values.chunk_by(|a, b| a.0 == b.0).map(of_draw).collect()
}

fn mean(values: &[f64]) -> Option<f64> {
    (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
}

fn median(sorted: &[f64]) -> Option<f64> {
    Some(
        sorted
            .get(sorted.len() / 2)?
            .midpoint(sorted[(sorted.len() - 1) / 2]),
    )
}
