//! One estimate as a plot shows it.

use branchstat_base::format::rate;
use branchstat_stats::{Estimate, Interval, Status};

use super::canvas::{Marker, Point};
use crate::phrases::between;
use crate::results::Tallies;

#[derive(Clone, Copy)]
pub(crate) enum Mark {
    Value {
        value: f64,
        interval: Option<Interval>,
        is_solid: bool,
    },
    /// A value of zero, which a log axis cannot hold, by its upper bound.
    Below(f64),
    /// An infinite value, by its lower bound.
    Above(f64),
    Absent(&'static str),
}

impl Mark {
    /// A site's rate in a group, or for an event its hits in a run.
    pub fn of(tallies: &Tallies, group: usize, site: usize) -> Self {
        Self::of_first(tallies.runs(group), tallies, group, site)
    }

    /// The same, as it stood after so many runs.
    pub fn of_first(runs: usize, tallies: &Tallies, group: usize, site: usize) -> Self {
        let estimate = match tallies.sites[site].is_event {
            true => tallies.estimate_as_rate(runs, group, site),
            false => tallies.estimate_of_first(runs, group, site),
        };
        Self::scaled(&estimate, tallies.scale(site))
    }

    fn scaled(estimate: &Estimate, scale: f64) -> Self {
        match (estimate.status, estimate.rate()) {
            (Status::NoRuns, _) => Self::Absent("no run finished"),
            (Status::HitsInFailedRuns, _) => Self::Absent("hits only in failed runs"),
            (_, None) if estimate.failed_visits > 0 => Self::Absent("reached only in failed runs"),
            (_, None) => Self::Absent("never reached"),
            (_, Some(0.0)) => {
                let bound = estimate.interval_if_independent();
                Self::Below(scale * bound.map_or(1.0, |ends| ends.high))
            }
            (status, Some(rate)) => Self::Value {
                value: scale * rate,
                interval: estimate.interval.map(|ends| Interval {
                    low: scale * ends.low,
                    high: scale * ends.high,
                }),
                is_solid: estimate.is_exact || matches!(status, Status::Ok | Status::AllHits),
            },
        }
    }

    /// As in `0.5 (0.41 to 0.62)`.
    pub fn in_words(self, with_interval: bool) -> String {
        match self {
            Self::Value {
                value,
                interval: Some(ends),
                ..
            } if with_interval => format!("{} ({})", rate(value), between(ends, rate)),
            Self::Value { value, .. } => rate(value),
            Self::Below(_) => "0".to_owned(),
            Self::Above(_) | Self::Absent(_) => "-".to_owned(),
        }
    }

    /// `lower` is the direction of smaller values.
    pub fn marker(self, lower: Point) -> Option<(Marker, f64)> {
        match self {
            Self::Value {
                value,
                is_solid: true,
                ..
            } => Some((Marker::Dot, value)),
            Self::Value { value, .. } => Some((Marker::Ring, value)),
            Self::Below(bound) => Some((Marker::Arrow(lower), bound)),
            Self::Above(bound) => Some((Marker::Arrow((-lower.0, -lower.1)), bound)),
            Self::Absent(_) => None,
        }
    }

    pub fn interval(self) -> Option<Interval> {
        match self {
            Self::Value { interval, .. } => interval,
            _ => None,
        }
    }

    /// The values that an axis should have room for. An interval from very few runs can span many
    /// decades, and is cut off at the axis instead.
    pub fn extent(self) -> impl Iterator<Item = f64> {
        let ends = match self {
            Self::Value {
                value,
                interval: Some(Interval { low, high }),
                ..
            } => Some([low.max(value / 30.0), high.min(value * 1000.0)]),
            Self::Value { value, .. } => Some([value; 2]),
            Self::Below(bound) => Some([bound / 4.0, bound]),
            Self::Above(bound) => Some([bound, bound * 4.0]),
            Self::Absent(_) => None,
        };
        ends.into_iter().flatten()
    }
}

/// Why none of these marks can be drawn, if none can.
pub(crate) fn absence(marks: impl Iterator<Item = Mark>) -> Option<&'static str> {
    let reasons = marks.map(|mark| match mark {
        Mark::Absent(reason) => Some(reason),
        _ => None,
    });
    let reasons: Vec<_> = reasons.collect::<Option<_>>()?;
    Some(reasons.first().unwrap_or(&"never reached"))
}

/// What the markers of a rate mean.
pub(crate) fn meanings(lower: Point) -> Vec<(Marker, &'static str)> {
    vec![
        (Marker::Dot, "rate and 95% interval"),
        (Marker::Ring, "too few runs to trust the interval"),
        (
            Marker::Arrow(lower),
            "no hits: bound if visits were independent",
        ),
    ]
}
