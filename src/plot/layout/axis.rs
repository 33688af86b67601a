//! Maps values to pixels, and chooses ticks whose labels do not collide.

use branchstat_base::format::{count, significant};
use plotters::coord::ranged1d::Ranged;
use plotters::coord::types::RangedCoordf64;

use crate::plot::style::Limits;

/// Values that span more than this factor get a logarithmic axis.
const LOG_FROM: f64 = 20.0;
pub(crate) const ANY_NUMBER: Limits = (f64::MIN, f64::MAX);
pub(crate) const RATES: Limits = (0.0, 1.0);

/// A value or its pixel, and its label.
type Tick = (f64, String);

#[derive(Clone)]
pub(crate) struct Axis {
    is_log: bool,
    /// The ends of the axis, as logarithms if it is logarithmic.
    range: Limits,
    pixels: (f64, f64),
    /// Ticks to use in place of round numbers, or with `adds_round_ticks` before them.
    own_ticks: Vec<Tick>,
    adds_round_ticks: bool,
    /// The number of named slots, or 0 for an axis with a scale.
    pub categories: usize,
    is_integer: bool,
    /// No tick lies outside the values that can occur.
    possible: Limits,
}

impl Axis {
    /// An axis for rates, ratios or counts. It is never logarithmic if it reaches zero.
    pub fn of_values(
        values: impl IntoIterator<Item = f64>,
        limits: Option<Limits>,
        log: Option<bool>,
    ) -> Self {
        let (low, high) = limits.unwrap_or_else(|| span(values.into_iter()));
        let is_log = low > 0.0 && log.unwrap_or(high > LOG_FROM * low);
        Self::new((low, high), is_log, limits.is_none()).within((0.0, f64::MAX))
    }

    /// An axis for a parameter or the step. It is logarithmic if that spaces the positions more evenly.
    pub fn of_positions(mut positions: Vec<f64>, limits: Option<Limits>) -> Self {
        positions.retain(|x| limits.is_none_or(|(low, high)| (low..=high).contains(x)));
        positions.sort_by(f64::total_cmp);
        positions.dedup();
        let (low, high) = limits.unwrap_or_else(|| span(positions.iter().copied()));
        let widest_gap = |scale: fn(f64) -> f64| {
            let gaps = positions
                .windows(2)
                .map(|pair| scale(pair[1]) - scale(pair[0]));
            gaps.fold(0.0, f64::max) / (scale(high) - scale(low))
        };
        let is_log = low > 0.0 && high > 6.0 * low && widest_gap(f64::ln) < 0.8 * widest_gap(|x| x);
        let is_few = (1..=8).contains(&positions.len());
        let is_short = |&x: &f64| significant(x, 4) == significant(x, 12);
        let own_ticks = match is_few && (positions.len() == 1 || positions.iter().all(is_short)) {
            true => labelled(positions.clone()),
            false => Vec::new(),
        };
        Self {
            adds_round_ticks: own_ticks.is_empty(),
            own_ticks,
            is_integer: positions.iter().all(|x| x.fract() == 0.0),
            ..Self::new((low, high), is_log, limits.is_none())
        }
    }

    /// An axis of equal, named slots at 0, 1, and so on.
    pub fn of_categories(labels: &[String]) -> Self {
        Self {
            own_ticks: (0..).map(f64::from).zip(labels.iter().cloned()).collect(),
            adds_round_ticks: false,
            categories: labels.len(),
            ..Self::new((-0.5, labels.len().max(1) as f64 - 0.5), false, false)
        }
    }

    fn new((low, high): Limits, is_log: bool, has_margin: bool) -> Self {
        let (low, high) = if is_log {
            (low.log10(), high.log10())
        } else {
            (low, high)
        };
        // Values that differ only by rounding count as one.
        let margin = match high - low > 1e-12 * low.abs() {
            true if has_margin => high * 0.06 - low * 0.06,
            true => 0.0,
            false if low == 0.0 => 1.0,
            false => low.abs() * 0.1,
        };
        Self {
            is_log,
            range: (low - margin, high + margin),
            pixels: (0.0, 1.0),
            own_ticks: Vec::new(),
            adds_round_ticks: true,
            categories: 0,
            is_integer: false,
            possible: ANY_NUMBER,
        }
    }

    /// Puts the low end of the axis at the pixel `start`, and the high end at `end`.
    pub fn between(mut self, start: f64, end: f64) -> Self {
        self.pixels = (start, end);
        self
    }

    /// Allows ticks at integers only.
    pub fn of_integers(mut self) -> Self {
        self.is_integer = true;
        self
    }

    /// Allows ticks only among these values.
    pub fn within(mut self, possible: Limits) -> Self {
        self.possible = possible;
        self
    }

    pub fn with_tick(mut self, value: f64, label: &str) -> Self {
        self.own_ticks
            .extend(self.holds(value).then(|| (value, label.to_owned())));
        self
    }

    pub fn holds(&self, value: f64) -> bool {
        (-1e-9..=1.0 + 1e-9).contains(&self.fraction(value))
    }

    /// Values beyond the axis land on its ends.
    pub fn pixel(&self, value: f64) -> f64 {
        let (start, end) = self.pixels;
        start + (end - start) * self.fraction(value).clamp(0.0, 1.0)
    }

    fn fraction(&self, value: f64) -> f64 {
        let scaled = if self.is_log {
            value.max(0.0).log10()
        } else {
            value
        };
        (scaled - self.range.0) / (self.range.1 - self.range.0)
    }

    /// The pixel and label of each tick. `room` gives the pixels that a label needs along the axis.
    pub fn ticks(&self, room: impl Fn(&str) -> f64) -> Vec<Tick> {
        let fits = |a: &Tick, b: &Tick| (b.0 - a.0).abs() >= (room(&a.1) + room(&b.1)) / 2.0;
        let at_pixel = |(value, label)| (self.pixel(value), label);
        let placed = |ticks: Vec<Tick>| Vec::from_iter(ticks.into_iter().map(at_pixel));
        let mut ticks = placed(self.own_ticks.clone());
        if self.adds_round_ticks {
            let choice = |most| placed(labelled(self.round_values(most)));
            let densest = (2..=10).rev().map(choice).find(|it| it.is_sorted_by(fits));
            ticks.extend(densest.into_iter().flatten());
        }
        ticks.dedup_by(|later, earlier| !fits(earlier, later));
        ticks
    }

    /// About `most` round numbers on the axis.
    fn round_values(&self, most: usize) -> Vec<f64> {
        let (low, high) = self.range;
        let evenly = |low: f64, high: f64| {
            let values = match (high - low).is_finite() {
                true => RangedCoordf64::from(low..high).key_points(most),
                false => Vec::new(),
            };
            // Stepping up to zero leaves rounding error.
            let is_zero = |value: f64| value.abs() < 1e-9 * (high - low);
            Vec::from_iter(values.iter().map(|&it| if is_zero(it) { 0.0 } else { it }))
        };
        let mut values = if !self.is_log {
            evenly(low, high)
        } else if high - low < 0.8 {
            evenly(10f64.powf(low), 10f64.powf(high))
        } else {
            let stride = ((high - low) / most as f64).ceil() as i32;
            let decades =
                (low.floor() as i32..=high.ceil() as i32).filter(|decade| decade % stride == 0);
            let digits: &[f64] = match most as f64 / (high - low) {
                4.0.. => &[1.0, 2.0, 5.0],
                2.0.. => &[1.0, 3.0],
                _ => &[1.0],
            };
            decades
                .flat_map(|decade| digits.iter().map(move |digit| digit * 10f64.powi(decade)))
                .collect()
        };
        let (least, greatest) = self.possible;
        values.retain(|&value| {
            self.holds(value) && value >= least && value / (1.0 + 1e-12) <= greatest
        });
        values.retain(|value| !self.is_integer || (value - value.round()).abs() < 1e-9);
        values
    }
}

/// Labels in one notation: if any needs an exponent, all but 0 and 1 get one.
fn labelled(values: Vec<f64>) -> Vec<Tick> {
    let labels: Vec<_> = values.iter().map(|&value| significant(value, 12)).collect();
    let has_exponent = labels.iter().any(|label| label.contains('e'));
    let alike = |label: String| match label.parse::<f64>() {
        Ok(rounded) if has_exponent && rounded != 0.0 && rounded != 1.0 => format!("{rounded:e}"),
        Ok(rounded) if rounded >= 1e4 && rounded.fract() == 0.0 => count(rounded as u64),
        _ => label,
    };
    values
        .into_iter()
        .zip(labels.into_iter().map(alike))
        .collect()
}

fn span(values: impl Iterator<Item = f64>) -> Limits {
    let span = values
        .map(|value| (value, value))
        .reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
    span.unwrap_or((0.0, 1.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_axis_keeps_to_one_notation() {
        let axis = Axis::of_values([0.0, 0.0016], None, None).between(0.0, 200.0);
        let labels: Vec<_> = axis
            .ticks(|_| 40.0)
            .into_iter()
            .map(|(_, label)| label)
            .collect();
        assert_eq!(labels, ["0", "5e-4", "1e-3", "1.5e-3"]);
    }
}
