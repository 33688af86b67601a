//! Whether rates rise or fall along a parameter, a recorded number or the steps, and whether runs
//! that did not finish could overturn that.

use std::ops::Range;

use branchstat_base::invalid;
use branchstat_stats::{ALPHA, Failures, Tally, Trend, twice_the_worst};
use polars::prelude::DataFrame;

use super::answers::Answers;
use super::unfinished::Unfinished;
use crate::Result;
use crate::results::{Key, Results, Tallies};

/// The levels are divided into this many parts, and the rate at each end is pooled over one part.
const END_PARTS: u32 = 5;

/// A draw, a level and the counts there.
type Observation = (u32, u32, Tally);

pub(crate) struct Trends {
    /// The name of the key.
    pub along: String,
    /// Its groups are the strata: the combinations of the other keys.
    pub sites: Answers<SiteTrend>,
    pub unfinished: Unfinished,
}

impl Trends {
    pub fn of(results: &Results, along: &str) -> Result<Self> {
        let mut key = Key::of(results, along)?;
        let name = key.name().to_owned();
        if results.is_text(&name) {
            return Err(invalid!(
                "`{name}` is text, which has no order. Group by it instead"
            ));
        } else if key.is_of_run && results.parse_key(along)?.1.is_none() {
            // The test takes ranks, so bins would only lose power.
            key = Key::unbinned(results, &name)?;
        }
        let positions = key.levels.positions()?;
        let mut keys = results.keys_without(&[&name])?;
        let level_of_run = match key.is_of_run {
            true => Some(key.codes),
            false => {
                keys.push(key);
                None
            }
        };

        let tallies = Tallies::of(results, &keys)?;
        let (strata, spans) = tallies.strata(level_of_run.is_none());
        let unfinished = Unfinished::of(results)?;
        let test = |stratum: usize, site| {
            let stratum = Stratum {
                tallies: &tallies,
                groups: spans[stratum].clone(),
                site,
                level_of_run: level_of_run.as_deref(),
                positions: &positions,
            };
            stratum.test(&unfinished)
        };
        let mut sites = Answers::new(
            &strata,
            &tallies.sites,
            tallies.group_sites_in(&spans),
            test,
        );
        for (site, adjusted) in sites.with_adjusted_p_values(SiteTrend::p_value) {
            site.conclude(adjusted);
        }
        Ok(Self {
            along: name,
            sites,
            unfinished,
        })
    }

    pub fn to_table(&self) -> Result<DataFrame> {
        let sites = &self.sites;
        sites.table(vec![
            sites.column("rate_first", |row| row.ends[0]),
            sites.column("rate_last", |row| row.ends[1]),
            sites.column("slope", |row| Some(row.trend?.slope)),
            sites.column("p_value", |row| row.p_adjusted.and(row.p_value())),
            sites.column("p_adjusted", |row| row.p_adjusted),
            sites.column("direction", |row| row.direction().name()),
        ])
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Direction {
    Rising,
    Falling,
    Unclear,
    Untested,
}

impl Direction {
    /// Its name in the table of trends.
    pub fn name(self) -> &'static str {
        match self {
            Self::Rising => "rising",
            Self::Falling => "falling",
            Self::Unclear => "unclear",
            Self::Untested => "untested",
        }
    }
}

pub(crate) struct SiteTrend {
    pub trend: Option<Trend>,
    pub p_adjusted: Option<f64>,
    /// The rate at the lowest levels and at the highest. For an event, the hits in a run.
    pub ends: [Option<f64>; 2],
    pub is_event: bool,
    pub has_no_hits: bool,
    /// Whether the runs have no randomness, and the rate changes in one direction only.
    is_exactly_monotonic: bool,
    pub unknown: Option<UnknownRuns>,
}

/// The runs of a stratum that could have counted anything.
pub(crate) struct UnknownRuns {
    pub runs: u64,
    pub failed: u64,
    pub failed_hits: u128,
    /// Whether the trend would survive the worst that these runs could have counted.
    is_survived: bool,
    /// Whether these runs are too few, and too like the others, to speak against "no clear trend".
    are_minor: bool,
}

/// The groups of one stratum, for one site.
struct Stratum<'a> {
    pub tallies: &'a Tallies,
    pub groups: Range<usize>,
    pub site: usize,
    /// The level of each run, unless the key varies within runs and so has a group for each level.
    pub level_of_run: Option<&'a [u32]>,
    /// Each level as a finite number, if it is one.
    pub positions: &'a [Option<f64>],
}

impl Stratum<'_> {
    pub fn test(&self, unfinished: &Unfinished) -> SiteTrend {
        let (mut points, seen) = (self.finished_points(), self.failed_points());
        // Every group of a stratum has the same parameters, and so the same failed runs.
        let failed = self.tallies.failed(self.groups.start);
        let unknown = match unfinished.failures() {
            Failures::Unknown => failed,
            Failures::Allowed => {
                points.extend(&seen);
                &[]
            }
        };
        let mut tested = SiteTrend::of(points.clone(), self);
        let runs = unfinished.unknown_runs(failed.len() as u64);
        if runs > 0 {
            let most =
                |points: &[Observation]| points.iter().map(|it| it.2.hits).max().unwrap_or(0);
            let (most_known, most_failed) = (most(&points), most(&seen));
            let are_few = unfinished.are_few();
            let hits_at_most = are_few.then(|| twice_the_worst(most_known.max(most_failed)));
            let survives = |trend: Trend| {
                let worst = self.with_worst_case(points, unknown, hits_at_most, trend.slope > 0.0);
                let worst = worst.and_then(|points| SiteTrend::of(points, self).trend);
                worst.is_some_and(|worst| worst.p_value <= ALPHA && worst.slope * trend.slope > 0.0)
            };
            let flagged = tested.trend.filter(|trend| trend.p_value <= ALPHA);
            tested.unknown = Some(UnknownRuns {
                runs,
                failed: failed.len() as u64,
                failed_hits: seen.iter().map(|&(.., tally)| u128::from(tally.hits)).sum(),
                is_survived: flagged.is_some_and(survives),
                are_minor: are_few
                    && !tested.has_no_hits
                    && most_failed <= twice_the_worst(most_known),
            });
        }
        tested
    }

    fn is_exact(&self) -> bool {
        self.groups
            .clone()
            .all(|group| self.tallies.is_exact(group))
    }

    fn finished_points(&self) -> Vec<Observation> {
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
    fn failed_points(&self) -> Vec<Observation> {
        let of_group = |group| {
            let runs = self.tallies.counts(group, self.site).failed.iter();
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

    fn level(&self, group: usize, run: u32) -> Option<u32> {
        let level = match self.level_of_run {
            Some(levels) => levels[run as usize],
            None => self.tallies.groups.last_level(group) as u32,
        };
        self.positions[level as usize].map(|_| level)
    }

    /// Adds the failed and missing runs, with the counts that would tell most against the trend.
    ///
    /// Each is as long as the longest run seen, with the most hits possible on the trend's low side
    /// and none on its high side. `None` if they outnumber the known points, and so overturn any trend.
    fn with_worst_case(
        &self,
        mut points: Vec<Observation>,
        failed: &[u32],
        hits_at_most: Option<u64>,
        is_rising: bool,
    ) -> Option<Vec<Observation>> {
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

/// The distinct levels, in rising order.
fn levels_of(points: &[Observation]) -> Vec<u32> {
    let mut levels: Vec<_> = points.iter().map(|&(_, level, _)| level).collect();
    levels.sort_unstable();
    levels.dedup();
    levels
}

impl SiteTrend {
    fn of(mut points: Vec<Observation>, stratum: &Stratum) -> Self {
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
            unknown: None,
        }
    }

    fn p_value(&self) -> Option<f64> {
        Some(self.trend?.p_value)
    }

    fn needs_test(&self) -> bool {
        !self.is_exactly_monotonic || self.unknown.is_some()
    }

    /// Keeps the corrected p-value, unless the runs of unknown outcome could overturn what it says.
    fn conclude(&mut self, p_adjusted: Option<f64>) {
        let stands = |&p: &f64| match &self.unknown {
            Some(unknown) if p <= ALPHA => unknown.is_survived,
            Some(unknown) => unknown.are_minor,
            None => self.needs_test(),
        };
        self.p_adjusted = p_adjusted.filter(stands);
    }

    pub fn direction(&self) -> Direction {
        let is_rising = match self.trend.zip(self.p_adjusted) {
            _ if !self.needs_test() => self.ends[0] < self.ends[1],
            None => return Direction::Untested,
            Some((_, p)) if p > ALPHA => return Direction::Unclear,
            Some((trend, _)) => trend.slope > 0.0,
        };
        match is_rising {
            true => Direction::Rising,
            false => Direction::Falling,
        }
    }
}
