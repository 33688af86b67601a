//! One site in one group, on both sides: the test, and what can be concluded from it.

use std::cmp::Ordering;

use branchstat_stats::{
    ALPHA, Estimate, Failures, Interval, RateRatio, RatioStatus, Tally, twice_the_worst,
};

use super::pairing::Pairing;
use super::sides::Sides;
use crate::analysis::budget::Verdict;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Change {
    Lower,
    Higher,
    Unclear,
    Untested,
}

/// Why a row has no verdict, whatever its finished runs show.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Withheld {
    FailedRuns,
    MissingRuns,
    /// The sides were not run on like inputs.
    UnlikeInputs,
    /// The site cannot be told from another with the same text.
    Ambiguous,
}

/// A run of A and its partner in B, each as a row of its own side's `runs` and its counts.
pub(crate) type Pair = [(u32, Tally); 2];

#[derive(Clone)]
pub(crate) struct SiteComparison {
    /// `None` for a side that lacks the group or the site.
    pub sides: [Option<Estimate>; 2],
    pub ratio: RateRatio,
    pub change: Change,
    pub p_value: Option<f64>,
    pub p_adjusted: Option<f64>,
    /// The number of pairs of draws, if the test is paired.
    pub pairs: Option<u64>,
    /// How many paired runs have a lower rate in B, and those that have a higher one. `None` if no
    /// runs are paired.
    paired_runs: Option<(u64, Vec<Pair>)>,
    pub withheld: Option<Withheld>,
    /// The runs of both sides that could have counted anything.
    pub unknown_runs: u64,
    /// Whether one side pools points that the other lacks, or its unpaired runs contradict the pairs.
    has_unlike_runs: bool,
    is_group_in_b: bool,
}

impl Change {
    pub(super) fn of(direction: Ordering) -> Self {
        match direction {
            Ordering::Less => Self::Lower,
            Ordering::Equal => Self::Unclear,
            Ordering::Greater => Self::Higher,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Lower => "lower",
            Self::Higher => "higher",
            Self::Unclear => "unclear",
            Self::Untested => "untested",
        }
    }

    pub fn is_flagged(self) -> bool {
        matches!(self, Self::Lower | Self::Higher)
    }
}

impl SiteComparison {
    pub(super) fn of(sides: &Sides, pairing: &Pairing, stratum: usize, site: usize) -> Self {
        let groups = sides.groups(stratum);
        let mut row = Self {
            sides: [0, 1].map(|side| sides.estimate(side, groups[side]?, site)),
            ratio: RateRatio::of(&[], &[], ALPHA),
            change: Change::Untested,
            p_value: None,
            p_adjusted: None,
            pairs: None,
            paired_runs: None,
            withheld: sides.is_ambiguous(site).then_some(Withheld::Ambiguous),
            unknown_runs: (0..2)
                .filter_map(|side| Some(sides.unknown_runs(side, groups[side]?)))
                .sum(),
            has_unlike_runs: !sides.unbalanced.is_empty(),
            is_group_in_b: groups[1].is_some(),
        };
        if let ([Some(a), Some(b)], [Some(_), Some(_)]) = (groups, &row.sides) {
            row.test(sides, pairing, [a, b], site);
            row.p_value = row.ratio.p_value();
            row.paired_runs = paired_runs(sides, pairing, [a, b], site);
        }
        row
    }

    fn test(&mut self, sides: &Sides, pairing: &Pairing, groups: [usize; 2], site: usize) {
        let draws = groups.map(|group| sides.tallies.each_draw(group, site));
        let [a, b] = draws
            .each_ref()
            .map(|draws| Vec::from_iter(draws.iter().map(|&(_, tally)| tally)));
        if groups.iter().all(|&group| sides.tallies.is_exact(group)) {
            self.ratio = RateRatio::exact(&a, &b);
            return;
        }
        let pairs = pairing
            .of_draws(sides, groups, [&draws[0], &draws[1]])
            .unwrap_or_default();
        let are_all_paired = pairs.len() == a.len().max(b.len());
        let has_hits = pairs.iter().flatten().any(|tally| tally.hits > 0);
        if pairs.is_empty() || !(are_all_paired || has_hits) {
            self.ratio = RateRatio::of(&a, &b, ALPHA);
            return;
        }
        (self.ratio, self.pairs) = (RateRatio::of_pairs(&pairs, ALPHA), Some(pairs.len() as u64));
        let is_higher = |ratio: &RateRatio| ratio.interval.is_some_and(|ends| ends.low > 1.0);
        // A rise in the runs with no partner must not hide behind the pairs.
        if !are_all_paired && !is_higher(&self.ratio) {
            let unpaired = RateRatio::of(&a, &b, ALPHA);
            if is_higher(&unpaired) {
                (self.ratio, self.pairs, self.has_unlike_runs) = (unpaired, None, true);
            }
        }
    }

    /// Settles the change, once the p-value has been corrected for the other rows.
    pub(super) fn conclude(&mut self, p_adjusted: Option<f64>, sides: &Sides) {
        self.p_adjusted = p_adjusted;
        let direction = self
            .ratio
            .ratio
            .map_or(Ordering::Equal, |ratio| ratio.total_cmp(&1.0));
        self.change = match p_adjusted {
            _ if self.ratio.status == RatioStatus::Exact => Change::of(direction),
            Some(p) if p <= ALPHA => Change::of(direction),
            Some(_) => Change::Unclear,
            None => Change::Untested,
        };
        let is_misleading = self.has_unlike_runs && self.pairs.is_none();
        let withheld = if is_misleading && self.sides.iter().all(Option::is_some) {
            Withheld::UnlikeInputs
        } else if self.stands(sides) {
            return;
        } else if self.sides.iter().flatten().any(|side| side.failed_runs > 0) {
            Withheld::FailedRuns
        } else {
            Withheld::MissingRuns
        };
        self.withheld.get_or_insert(withheld);
        (self.change, self.p_value, self.p_adjusted) = (Change::Untested, None, None);
    }

    /// Whether no outcome of the runs that failed or are missing could overturn the change.
    fn stands(&self, sides: &Sides) -> bool {
        let ([Some(a), Some(b)], Some(ends), true) =
            (&self.sides, self.ratio.interval, self.change.is_flagged())
        else {
            return (0..2).all(|side| {
                self.sides[side].as_ref().is_none_or(|estimate| {
                    let unfinished = &sides.unfinished[side];
                    let is_known = estimate.unknown_runs(unfinished.failures()) == 0;
                    (is_known || unfinished.are_few() && estimate.hits > 0)
                        && has_usual_failures(estimate)
                })
            });
        };
        let (lesser, greater, at_most) = match self.change {
            Change::Lower => (1, 0, ends.high),
            _ => (0, 1, 1.0 / ends.low),
        };
        let widened = |side: usize, frequency| {
            let (unfinished, most) = (&sides.unfinished[side], a.most.hits.max(b.most.hits));
            let hits = unfinished.are_few().then(|| twice_the_worst(most));
            [a, b][side].with_unfinished(Interval::point(frequency), unfinished.failures(), hits)
        };
        let frequency = self.frequency(greater).unwrap_or(0.0);
        [a, b]
            .iter()
            .all(|side| side.unknown_runs(Failures::Unknown) == 0)
            || widened(lesser, at_most * frequency).high < widened(greater, frequency).low
    }

    /// The verdict for continuous integration. A site that was asked for by name has
    /// to be there, and reached, on both sides.
    pub(super) fn verdict(&self, is_named: bool) -> Verdict {
        let [a, b] = [0, 1].map(|side| self.frequency(side));
        let is_no_worse = match (a, b) {
            (Some(a), Some(b)) => self.ratio.status == RatioStatus::IdenticalRuns && b <= a,
            _ => !is_named && self.is_group_in_b && b.unwrap_or(0.0) == 0.0,
        };
        match self.change {
            Change::Higher => Verdict::Exceeded,
            _ if self.unknown_runs > 0 || self.has_unlike_runs => Verdict::Undecided,
            Change::Untested if self.withheld.is_some() || !is_no_worse => Verdict::Undecided,
            _ => Verdict::Held,
        }
    }

    /// The paired runs whose rate is higher in B, the greatest rise first.
    pub fn worse(&self) -> &[Pair] {
        self.paired_runs.as_ref().map_or(&[], |(_, worse)| worse)
    }

    /// How many paired runs have a lower rate in B, and how many a higher one.
    pub fn signs(&self) -> Option<[u64; 2]> {
        let (lower, worse) = self.paired_runs.as_ref()?;
        Some([*lower, worse.len() as u64])
    }

    /// The `status` in the table of a comparison.
    pub(super) fn status(&self) -> &'static str {
        match self.withheld {
            Some(Withheld::FailedRuns) => "failed_runs",
            Some(Withheld::MissingRuns) => "missing_runs",
            Some(Withheld::UnlikeInputs) => "unlike_inputs",
            Some(Withheld::Ambiguous) => "ambiguous",
            None => self.ratio.status.name(),
        }
    }

    /// Whether the test is paired, and a side has draws with no partner.
    pub fn leaves_out_unpaired(&self) -> bool {
        let mut sides = self.sides.iter().flatten();
        self.pairs
            .is_some_and(|pairs| sides.any(|side| side.draws > pairs))
    }

    /// A side's rate, or for an event its hits in a run.
    pub fn frequency(&self, side: usize) -> Option<f64> {
        self.sides[side].as_ref()?.frequency()
    }
}

/// Whether the hits of a side's failed runs leave its rate within its interval.
fn has_usual_failures(side: &Estimate) -> bool {
    match side.interval {
        _ if side.failed_hits == 0 => true,
        Some(ends) => {
            let hits = side.hits + side.failed_hits;
            let visits = side.visits.unwrap_or(0) + side.failed_visits;
            (hits as f64 / visits as f64) <= ends.high
        }
        None => {
            side.failed_hits * u128::from(side.runs) <= 2 * side.hits * u128::from(side.failed_runs)
        }
    }
}

fn paired_runs(
    sides: &Sides,
    pairing: &Pairing,
    groups: [usize; 2],
    site: usize,
) -> Option<(u64, Vec<Pair>)> {
    let [a, b] = groups.map(|group| Vec::from_iter(sides.tallies.each_run(group, site)));
    let mut pairs = pairing.of_runs([&a, &b]);
    if pairs.is_empty() {
        return None;
    }
    // A run that does not reach the site has a rate of 0 here.
    let order = |&[(_, a), (_, b)]: &Pair| {
        let times = |hits: u64, visits: u64| u128::from(hits) * u128::from(visits.max(1));
        times(b.hits, a.visits).cmp(&times(a.hits, b.visits))
    };
    let lower = pairs.iter().filter(|pair| order(pair).is_lt()).count() as u64;
    pairs.retain(|pair| order(pair).is_gt());
    pairs
        .iter_mut()
        .for_each(|[_, (run, _)]| *run -= sides.start_of_b() as u32);
    let rise = |&[(_, a), (_, b)]: &Pair| {
        b.hits as f64 - a.hits as f64 * b.visits as f64 / a.visits.max(1) as f64
    };
    pairs.sort_by(|x, y| rise(y).total_cmp(&rise(x)));
    pairs.shrink_to_fit();
    Some((lower, pairs))
}
