//! Whether rates rise or fall along a parameter, a recorded number or the steps.

use std::ops::Range;

use super::Results;
use super::format::{or_blank, p_value, rate};
use super::key::Key;
use super::listing::Listing;
use super::overview::Align::{Left, Right};
use super::overview::Findings;
use super::tallies::{EVENT_VISITS, Tallies};
use crate::Result;
use crate::error::invalid;
use crate::stats::{ALPHA, Tally, Trend, holm};

/// The rates at the two ends are each pooled over one in so many of the levels.
const END_PARTS: u32 = 5;

/// A run, a level and the counts there.
type Point = (u32, u32, Tally);

struct Tested {
    trend: Option<Trend>,
    p_adjusted: Option<f64>,
    /// The rate at the lowest levels and at the highest. For an event, the hits in a run.
    ends: [Option<f64>; 2],
    is_event: bool,
    has_no_hits: bool,
}

impl Results {
    /// Tests each site for a rate that rises or falls along a parameter, a recorded number or
    /// `step`, in each group of the other keys, and corrects for the number of tests.
    ///
    /// ```
    /// # use branchstat::prelude::*;
    /// # let results = ExperimentFile::read("kernels/quadratic.toml")?.run(&Device::cpu()?)?;
    /// let trends = results.trend("b_max")?.table();
    /// assert_eq!(trends["direction"].str()?.get(0), Some("rising"));
    /// # Ok::<(), Error>(())
    /// ```
    pub fn trend(&self, along: &str) -> Result<Findings> {
        let mut key = Key::of(self, along)?;
        let name = key.name().to_owned();
        if self.is_text(&name) {
            return Err(invalid!(
                "`{name}` is text, which has no order. Group by it instead"
            ));
        } else if key.is_of_run && self.parse_key(along)?.1.is_none() {
            // The test takes ranks, so bins would only lose power.
            key = Key::of(self, &format!("{name}:all"))?;
        }
        let positions = key.levels.positions()?;
        let mut keys = self.keys_without(&[&name])?;
        let level_of_run = match key.is_of_run {
            true => Some(key.codes),
            false => {
                keys.push(key);
                None
            }
        };

        let tallies = Tallies::of(self, &keys)?;
        let (strata, spans) = match level_of_run {
            Some(_) => (tallies.groups.clone(), tallies.each_group()),
            None => tallies.groups.strata(),
        };
        let points = |span: &Range<usize>, site| {
            let mut points = Vec::<Point>::new();
            for group in span.clone() {
                points.extend(tallies.each_run(group, site).map(
                    |(run, tally)| match &level_of_run {
                        Some(levels) => (run, levels[run as usize], tally),
                        None => (run, tallies.groups.last_level(group) as u32, tally),
                    },
                ));
            }
            points.retain(|&(_, level, tally)| {
                tally.visits > 0 && positions[level as usize].is_some()
            });
            points
        };
        let mut listing = Listing::new(
            &strata,
            &tallies.sites,
            tallies.places_in(&spans),
            |stratum, site| {
                let is_event = tallies.sites[site].is_event;
                Tested::of(
                    points(&spans[stratum], site),
                    level_of_run.is_some(),
                    is_event,
                )
            },
        );
        let p_values: Vec<_> = listing
            .answers()
            .map(|row| Some(row.trend?.p_value))
            .collect();
        for (line, adjusted) in listing.lines.iter_mut().zip(holm(&p_values)) {
            line.answer.p_adjusted = adjusted;
        }
        self.present_trends(&listing, &name)
    }

    fn present_trends(&self, listing: &Listing<Tested>, along: &str) -> Result<Findings> {
        let table = listing.table(vec![
            listing.column("rate_first", |row| row.ends[0]),
            listing.column("rate_last", |row| row.ends[1]),
            listing.column("slope", |row| Some(row.trend?.slope * scale(row.is_event))),
            listing.column("p_value", |row| Some(row.trend?.p_value)),
            listing.column("p_adjusted", |row| row.p_adjusted),
            listing.column("direction", Tested::direction),
        ])?;
        let end = |row: &Tested, end: usize| {
            or_blank(row.ends[end], |value| {
                rate(value) + if row.is_event { " a run" } else { "" }
            })
        };
        let words = |row: &Tested| match row.direction() {
            "untested" => "too few runs or levels with visits to test".to_owned(),
            "unclear" if row.has_no_hits => "no hits".to_owned(),
            "unclear" => "no clear trend".to_owned(),
            direction => format!("{direction} with {along}"),
        };
        let caveat = "P-values are corrected for the number of rows. The test can miss a peak in the middle.";
        let overview = listing.overview(
            format!("{}: trends along {along}", self.manifest.name),
            &[
                ("at the low end", Right, &|row| end(row, 0)),
                ("at the high end", Right, &|row| end(row, 1)),
                ("p-value", Right, &|row| or_blank(row.p_adjusted, p_value)),
                ("reading", Left, &words),
            ],
            [caveat.to_owned()]
                .into_iter()
                .chain(self.failure_remark()?)
                .collect(),
        );
        Ok(Findings { table, overview })
    }
}

impl Tested {
    fn of(mut points: Vec<Point>, is_of_run: bool, is_event: bool) -> Self {
        let mut levels: Vec<_> = points.iter().map(|&(_, level, _)| level).collect();
        levels.sort_unstable();
        levels.dedup();
        points.sort_by_key(|&(run, ..)| run);
        let ranked =
            |&(_, level, tally): &Point| (levels.partition_point(|&own| own < level) as u32, tally);
        let all: Vec<_> = points.iter().map(ranked).collect();
        let trend = match is_of_run {
            true => Trend::along_parameter(&all),
            false => {
                let runs = points.chunk_by(|a, b| a.0 == b.0);
                Trend::along_steps(&Vec::from_iter(
                    runs.map(|run| Vec::from_iter(run.iter().map(ranked))),
                ))
            }
        };

        let (count, width) = (
            levels.len() as u32,
            (levels.len() as u32).div_ceil(END_PARTS),
        );
        let ends = [0..width, count - width..count].map(|ranks| {
            let within = all.iter().filter(|(rank, _)| ranks.contains(rank));
            let (hits, visits) = Tally::total(&Vec::from_iter(within.map(|&(_, tally)| tally)));
            (visits > 0).then(|| hits as f64 / visits as f64 * scale(is_event))
        });
        let has_no_hits = all.iter().all(|(_, tally)| tally.hits == 0);
        Self {
            trend,
            p_adjusted: None,
            ends,
            is_event,
            has_no_hits,
        }
    }

    fn direction(&self) -> &'static str {
        match self.trend.zip(self.p_adjusted) {
            None => "untested",
            Some((_, p)) if p > ALPHA => "unclear",
            Some((trend, _)) if trend.slope > 0.0 => "rising",
            Some(_) => "falling",
        }
    }
}

/// Turns the rate that an event was tested as back into hits in a run.
fn scale(is_event: bool) -> f64 {
    if is_event { EVENT_VISITS as f64 } else { 1.0 }
}
