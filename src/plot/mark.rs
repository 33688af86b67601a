//! One estimate as a plot shows it.

use super::canvas::{Marker, Point};
use crate::stats::{Estimate, Interval, Status};

#[derive(Clone, Copy)]
pub(super) enum Mark {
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
    /// The rate, or for an event the hits in a run.
    pub fn of(estimate: &Estimate) -> Self {
        let value = |value| Self::Value {
            value,
            interval: estimate.interval,
            is_solid: matches!(
                estimate.status,
                Status::Ok | Status::Event | Status::AllHits
            ),
        };
        match (estimate.status, estimate.rate()) {
            (Status::NoRuns, _) => Self::Absent("no run finished"),
            (Status::Event, _) => value(estimate.hits_per_run().unwrap_or(0.0)),
            (_, None) => Self::Absent("never reached"),
            (_, Some(0.0)) => Self::Below(
                estimate
                    .interval_if_independent()
                    .map_or(1.0, |ends| ends.high),
            ),
            (_, Some(rate)) => value(rate),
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
pub(super) fn absence(marks: impl Iterator<Item = Mark>) -> Option<&'static str> {
    let reasons = marks.map(|mark| match mark {
        Mark::Absent(reason) => Some(reason),
        _ => None,
    });
    let reasons: Vec<_> = reasons.collect::<Option<_>>()?;
    Some(reasons.first().unwrap_or(&"never reached"))
}

/// What the markers of a rate mean.
pub(super) fn meanings(lower: Point) -> Vec<(Marker, &'static str)> {
    vec![
        (Marker::Dot, "rate and 95% interval"),
        (Marker::Ring, "too few runs that differ"),
        (
            Marker::Arrow(lower),
            "no hits: bound if visits were independent",
        ),
    ]
}
