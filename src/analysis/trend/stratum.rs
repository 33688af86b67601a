//! The test of one site in one stratum, and whether runs that did not finish could overturn it.

use std::ops::Range;

use branchstat_stats::{ALPHA, Failures, Tally, Trend, twice_the_worst};

use crate::report::text::reading::unfinished_runs;
use crate::results::group::tallies::Tallies;

/// The rates at the two ends are each pooled over one in so many of the levels.
const END_PARTS: u32 = 5;

/// A draw, a level and the counts there.
type Point = (u32, u32, Tally);

pub(super) struct Tested {
    pub trend: Option<Trend>,
    pub p_adjusted: Option<f64>,
    /// The rate at the lowest levels and at the highest. For an event, the hits in a run.
    pub ends: [Option<f64>; 2],
    pub is_event: bool,
    pub has_no_hits: bool,
    /// Whether the runs have no randomness, and the rate changes in one direction only.
    is_exactly_monotonic: bool,
    pub unfinished: Option<Unfinished>,
}

/// The runs of a stratum that could have counted anything.
pub(super) struct Unfinished {
    pub runs: u64,
    pub words: String,
    /// Whether the trend would survive the worst that they could have counted.
    is_survived: bool,
    /// Whether they are too few, and too like the others, to speak against "no clear trend".
    are_minor: bool,
}

/// The groups of one stratum, for one site.
pub(super) struct Stratum<'a> {
    pub tallies: &'a Tallies,
    pub groups: Range<usize>,
    pub site: usize,
    /// The level of each run, unless the key varies within runs and so has a group for each level.
    pub level_of_run: Option<&'a [u32]>,
    /// Each level as a finite number, if it is one.
    pub positions: &'a [Option<f64>],
    /// Whether the runs of unknown outcome are few enough to be taken as bounded.
    pub has_few_unknown: bool,
}

impl Stratum<'_> {
    pub fn test(&self, failures: Failures) -> Tested {
        let (mut points, seen) = (self.finished_points(), self.failed_points());
        let failed = self.failed_runs();
        let unknown = match failures {
            Failures::Unknown => &failed[..],
            Failures::Allowed => {
                points.extend(&seen);
                &[]
            }
        };
        let mut tested = Tested::of(points.clone(), self);
        let missing = self.tallies.missing_runs;
        if !unknown.is_empty() || missing > 0 {
            let hits = seen.iter().map(|&(.., tally)| u128::from(tally.hits)).sum();
            let words = unfinished_runs(failed.len() as u64, hits, missing).unwrap_or_default();
            let most = |points: &[Point]| {
                points
                    .iter()
                    .map(|(.., tally)| tally.hits)
                    .max()
                    .unwrap_or(0)
            };
            let are_minor = self.has_few_unknown
                && !tested.has_no_hits
                && most(&seen) <= twice_the_worst(most(&points));
            let hits_at_most = self
                .has_few_unknown
                .then(|| twice_the_worst(most(&points).max(most(&seen))));
            let survives = |trend: Trend| {
                let worst = self.with_worst_case(points, unknown, hits_at_most, trend.slope > 0.0);
                let worst = worst.and_then(|points| Tested::of(points, self).trend);
                worst.is_some_and(|worst| worst.p_value <= ALPHA && worst.slope * trend.slope > 0.0)
            };
            let flagged = tested.trend.filter(|trend| trend.p_value <= ALPHA);
            tested.unfinished = Some(Unfinished {
                runs: missing + unknown.len() as u64,
                words,
                is_survived: flagged.is_some_and(survives),
                are_minor,
            });
        }
        tested
    }

    fn is_exact(&self) -> bool {
        self.groups
            .clone()
            .all(|group| self.tallies.is_exact(group))
    }

    fn finished_points(&self) -> Vec<Point> {
        let of_group = |group| {
            let runs = self
                .tallies
                .draw_of_each_run(group)
                .zip(self.tallies.each_run(group, self.site));
            runs.filter_map(move |(draw, (run, tally))| {
                Some((draw?, self.level(group, run)?, tally))
            })
        };
        let points = self.groups.clone().flat_map(of_group);
        points.filter(|(.., tally)| tally.visits > 0).collect()
    }

    /// What the failed runs counted before they failed.
    fn failed_points(&self) -> Vec<Point> {
        let of_group = |group| {
            let runs = self.tallies.cell(group, self.site).failed.iter();
            runs.filter_map(move |&(run, tally)| {
                Some((
                    run,
                    self.level(group, run)?,
                    self.tallies.as_tested(self.site, tally),
                ))
            })
        };
        self.groups.clone().flat_map(of_group).collect()
    }

    /// Every group of a stratum has the same parameters, and so the same failed runs.
    fn failed_runs(&self) -> Vec<u32> {
        self.tallies.failed(self.groups.start).to_vec()
    }

    fn level(&self, group: usize, run: u32) -> Option<u32> {
        let level = match self.level_of_run {
            Some(levels) => levels[run as usize],
            None => self.tallies.groups.last_level(group) as u32,
        };
        self.positions[level as usize].map(|_| level)
    }

    /// Adds the failed and missing runs as they would tell most against a trend: as long as the
    /// longest seen, with as many hits as they may have on the trend's low side and none on its high side.
    /// `None` if they outnumber what is known, and so overturn any trend.
    fn with_worst_case(
        &self,
        mut points: Vec<Point>,
        failed: &[u32],
        hits_at_most: Option<u64>,
        is_rising: bool,
    ) -> Option<Vec<Point>> {
        let levels = levels_of(&points);
        let spanned = if self.level_of_run.is_some() {
            1
        } else {
            levels.len() as u64
        };
        let unknown = (failed.len() as u64).saturating_add(self.tallies.missing_runs);
        if unknown.saturating_mul(spanned) > points.len() as u64 {
            return None;
        }
        let visits = points.iter().map(|(.., tally)| tally.visits).max()?;
        let (first, last) = (*levels.first()?, *levels.last()?);
        let middle = levels[levels.len() / 2];
        let worst = |run, level| {
            let hits = if (level < middle) == is_rising {
                visits.min(hits_at_most.unwrap_or(visits))
            } else {
                0
            };
            (run, level, Tally { hits, visits })
        };
        let missing = (0..self.tallies.missing_runs).map(|run| u32::MAX - run as u32);
        for run in failed.iter().copied().chain(missing) {
            match self.level_of_run {
                Some(of_run) => {
                    let own = of_run.get(run as usize).and_then(|_| self.level(0, run));
                    points.push(worst(
                        run,
                        own.unwrap_or(if is_rising { first } else { last }),
                    ));
                }
                None => points.extend(levels.iter().map(|&level| worst(run, level))),
            }
        }
        Some(points)
    }
}

/// Whether the pooled rate only rises, or only falls, from one level to the next.
fn is_monotonic(counts: &[(u32, Tally)], levels: usize) -> bool {
    let mut sums = vec![(0.0, 0.0); levels];
    for &(level, tally) in counts {
        sums[level as usize].0 += tally.hits as f64;
        sums[level as usize].1 += tally.visits as f64;
    }
    let rates = || sums.iter().map(|(hits, visits)| hits / visits);
    rates().is_sorted() != rates().rev().is_sorted()
}

/// In order.
fn levels_of(points: &[Point]) -> Vec<u32> {
    let mut levels: Vec<_> = points.iter().map(|&(_, level, _)| level).collect();
    levels.sort_unstable();
    levels.dedup();
    levels
}

impl Tested {
    fn of(mut points: Vec<Point>, stratum: &Stratum) -> Self {
        let levels = levels_of(&points);
        points.sort_by_key(|&(draw, level, _)| (draw, level));
        points.dedup_by(|later, sum| {
            let is_same = (later.0, later.1) == (sum.0, sum.1);
            if is_same {
                sum.2 += later.2;
            }
            is_same
        });
        let rank = |level| levels.partition_point(|&own| own < level) as u32;
        let all = Vec::from_iter(points.iter().map(|&(_, level, tally)| (rank(level), tally)));
        let draws = points
            .chunk_by(|a, b| a.0 == b.0)
            .scan(&all[..], |rest, draw| rest.split_off(..draw.len()));
        let mut trend = match stratum.level_of_run {
            Some(_) => Trend::along_parameter_of_draws(&all, draws),
            None => Trend::along_steps(&Vec::from_iter(draws)),
        };

        let scale = stratum.tallies.scale(stratum.site);
        trend.iter_mut().for_each(|trend| trend.slope *= scale);
        let (count, width) = (
            levels.len() as u32,
            (levels.len() as u32).div_ceil(END_PARTS),
        );
        let ends = [0..width, count - width..count].map(|ranks| {
            let within = all.iter().filter(|(rank, _)| ranks.contains(rank));
            let (hits, visits) = Tally::total(&Vec::from_iter(within.map(|&(_, tally)| tally)));
            (visits > 0).then(|| hits as f64 / visits as f64 * scale)
        });
        Self {
            trend,
            p_adjusted: None,
            ends,
            is_event: stratum.tallies.sites[stratum.site].is_event,
            has_no_hits: all.iter().all(|(_, tally)| tally.hits == 0),
            is_exactly_monotonic: stratum.is_exact() && is_monotonic(&all, levels.len()),
            unfinished: None,
        }
    }

    /// With unfinished runs, only a trend that they could not overturn is given.
    pub fn conclude(&mut self, p_adjusted: Option<f64>) {
        let stands = |&p: &f64| {
            self.unfinished.as_ref().is_none_or(|it| {
                if p <= ALPHA {
                    it.is_survived
                } else {
                    it.are_minor
                }
            })
        };
        let needs_test = !self.is_exactly_monotonic || self.unfinished.is_some();
        self.p_adjusted = p_adjusted.filter(stands).filter(|_| needs_test);
    }

    pub fn direction(&self) -> &'static str {
        match self.trend.zip(self.p_adjusted) {
            _ if self.is_exactly_monotonic && self.unfinished.is_none() => {
                if self.ends[0] < self.ends[1] {
                    "rising"
                } else {
                    "falling"
                }
            }
            None => "untested",
            Some((_, p)) if p > ALPHA => "unclear",
            Some((trend, _)) if trend.slope > 0.0 => "rising",
            Some(_) => "falling",
        }
    }
}
