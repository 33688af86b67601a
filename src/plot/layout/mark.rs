//! One estimate as a plot shows it.

use branchstat_stats::{Interval, Status};

use super::canvas::{Marker, Point};
use crate::results::Tallies;

#[derive(Clone, Copy)]
pub(crate) enum Mark {
    /// A value to trust, with its interval if it has one.
    Solid(f64, Option<Interval>),
    /// A value in doubt: a rate from too few runs, or a ratio that shows no clear change.
    Hollow(f64, Option<Interval>),
    /// The upper bound of a value of zero, which a log axis cannot hold.
    Below(f64),
    /// The lower bound of an infinite value.
    Above(f64),
    /// Why there is no value.
    Absent(&'static str),
}

impl Mark {
    /// A site's rate in a group, or for an event its hits in a run.
    pub fn of(tallies: &Tallies, group: usize, site: usize) -> Self {
        Self::of_first(tallies.runs(group), tallies, group, site)
    }

    /// The mark as it stood after so many of the group's runs.
    pub fn of_first(runs: usize, tallies: &Tallies, group: usize, site: usize) -> Self {
        let estimate = tallies.rate_after_runs(runs, group, site);
        let scale = tallies.scale(site);
        let interval = estimate.interval.map(|ends| Interval {
            low: scale * ends.low,
            high: scale * ends.high,
        });
        match (estimate.status, estimate.rate()) {
            (Status::NoRuns, _) => Self::Absent("no run finished"),
            (Status::HitsInFailedRuns, _) => Self::Absent("hits only in failed runs"),
            (_, None) if estimate.failed_visits > 0 => Self::Absent("reached only in failed runs"),
            (_, None) => Self::Absent("never reached"),
            (_, Some(0.0)) => {
                let bound = estimate.interval_if_independent();
                Self::Below(scale * bound.map_or(1.0, |ends| ends.high))
            }
            (Status::Ok | Status::AllHits, Some(rate)) => Self::Solid(scale * rate, interval),
            (_, Some(rate)) if estimate.is_exact => Self::Solid(scale * rate, interval),
            (_, Some(rate)) => Self::Hollow(scale * rate, interval),
        }
    }

    /// The marker, and the value that it stands at. `lower` points to smaller values.
    pub fn marker(self, lower: Point) -> Option<(Marker, f64)> {
        match self {
            Self::Solid(value, _) => Some((Marker::Dot, value)),
            Self::Hollow(value, _) => Some((Marker::Ring, value)),
            Self::Below(bound) => Some((Marker::Arrow(lower), bound)),
            Self::Above(bound) => Some((Marker::Arrow((-lower.0, -lower.1)), bound)),
            Self::Absent(_) => None,
        }
    }

    pub fn value(self) -> Option<f64> {
        match self {
            Self::Solid(value, _) | Self::Hollow(value, _) => Some(value),
            _ => None,
        }
    }

    pub fn interval(self) -> Option<Interval> {
        match self {
            Self::Solid(_, interval) | Self::Hollow(_, interval) => interval,
            _ => None,
        }
    }

    /// The values that an axis should have room for. An interval from very few runs can span many
    /// decades, and is cut off at the axis instead.
    pub fn extent(self) -> impl Iterator<Item = f64> {
        let ends = match (self, self.value(), self.interval()) {
            (Self::Below(bound), ..) => Some([bound / 4.0, bound]),
            (Self::Above(bound), ..) => Some([bound, bound * 4.0]),
            (_, Some(value), Some(Interval { low, high })) => {
                Some([low.max(value / 30.0), high.min(value * 1000.0)])
            }
            (_, value, _) => value.map(|value| [value; 2]),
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
pub(crate) fn rate_meanings(lower: Point) -> [(Marker, &'static str); 3] {
    let bound = Marker::Arrow(lower);
    [
        (Marker::Dot, "rate and 95% interval"),
        (Marker::Ring, "too few runs to trust the interval"),
        (bound, "no hits: bound if visits were independent"),
    ]
}
