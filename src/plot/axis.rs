//! Maps values to pixels, and chooses ticks whose labels do not collide.

use plotters::coord::ranged1d::Ranged;
use plotters::coord::types::RangedCoordf64;

use crate::results::format::significant;

/// Values that span more than this factor get a logarithmic axis.
const LOG_FROM: f64 = 20.0;

#[derive(Clone)]
pub(super) struct Axis {
    is_log: bool,
    /// After taking logarithms, if it does.
    range: (f64, f64),
    pixels: (f64, f64),
    /// Ticks to use in place of round numbers.
    own_ticks: Vec<(f64, String)>,
    is_whole: bool,
}

impl Axis {
    /// For rates and counts.
    pub fn of_values(values: impl Iterator<Item = f64>) -> Self {
        let (low, high) = span(values);
        Self::new(low, high, low > 0.0 && high > LOG_FROM * low)
    }

    /// For counts of runs.
    pub fn from_zero(values: impl Iterator<Item = f64>) -> Self {
        Self {
            is_whole: true,
            ..Self::new(0.0, span(values).1, false)
        }
    }

    /// For a parameter or the step: logarithmic if that spaces the positions more evenly.
    pub fn of_positions(mut positions: Vec<f64>, categories: &[String]) -> Self {
        positions.sort_by(f64::total_cmp);
        positions.dedup();
        let (low, high) = span(positions.iter().copied());
        if !categories.is_empty() {
            let own_ticks = positions
                .into_iter()
                .zip(categories.iter().cloned())
                .collect();
            return Self {
                own_ticks,
                ..Self::new(low - 0.4, high + 0.4, false)
            };
        }
        let widest_gap = |scale: fn(f64) -> f64| {
            let gaps = positions
                .windows(2)
                .map(|pair| scale(pair[1]) - scale(pair[0]));
            gaps.fold(0.0, f64::max) / (scale(high) - scale(low))
        };
        let is_log = low > 0.0 && high > 6.0 * low && widest_gap(f64::ln) < 0.8 * widest_gap(|x| x);
        let ticked = if positions.len() <= 8 {
            &positions[..]
        } else {
            &[]
        };
        Self {
            own_ticks: ticked.iter().map(|&x| (x, significant(x, 4))).collect(),
            is_whole: positions.iter().all(|x| x.fract() == 0.0),
            ..Self::new(low, high, is_log)
        }
    }

    fn new(low: f64, high: f64, is_log: bool) -> Self {
        let (low, high) = if is_log {
            (low.log10(), high.log10())
        } else {
            (low, high)
        };
        let margin = match high > low {
            true => (high - low) * 0.06,
            false if low == 0.0 => 1.0,
            false => low.abs() * 0.1,
        };
        Self {
            is_log,
            range: (low - margin, high + margin),
            pixels: (0.0, 1.0),
            own_ticks: Vec::new(),
            is_whole: false,
        }
    }

    pub fn between(self, start: f64, end: f64) -> Self {
        Self {
            pixels: (start, end),
            ..self
        }
    }

    /// Values beyond the axis land on its ends.
    pub fn pixel(&self, value: f64) -> f64 {
        let ((low, high), (start, end)) = (self.range, self.pixels);
        let scaled = if self.is_log { value.log10() } else { value };
        start + (end - start) * ((scaled - low) / (high - low)).clamp(0.0, 1.0)
    }

    /// The pixel and label of each tick. `room` gives the pixels that a label needs along the axis.
    pub fn ticks(&self, room: impl Fn(&str) -> f64) -> Vec<(f64, String)> {
        let fits = |a: &(f64, String), b: &(f64, String)| {
            (b.0 - a.0).abs() >= (room(&a.1) + room(&b.1)) / 2.0
        };
        let placed = |ticks: Vec<(f64, String)>| -> Vec<_> {
            ticks
                .into_iter()
                .map(|(value, label)| (self.pixel(value), label))
                .collect()
        };
        let mut ticks = placed(self.own_ticks.clone());
        if self.own_ticks.is_empty() {
            let mut choices = (2..=10).rev().map(|most| placed(self.round_ticks(most)));
            ticks = choices
                .find(|ticks| ticks.is_sorted_by(fits))
                .unwrap_or_default();
        }
        ticks.dedup_by(|later, earlier| !fits(earlier, later));
        ticks
    }

    fn round_ticks(&self, most: usize) -> Vec<(f64, String)> {
        let (low, high) = self.range;
        let mut values = RangedCoordf64::from(low..high).key_points(most);
        if self.is_log {
            let stride = ((high - low) / most as f64).ceil() as i32;
            let decades =
                (low.floor() as i32..=high.ceil() as i32).filter(|decade| decade % stride == 0);
            let steps: &[f64] = if 2.0 * (high - low) <= most as f64 {
                &[1.0, 3.0]
            } else {
                &[1.0]
            };
            values = decades
                .flat_map(|decade| steps.iter().map(move |step| step * 10f64.powi(decade)))
                .collect();
            values.retain(|value| (low..=high).contains(&value.log10()));
        }
        values.retain(|value| !self.is_whole || (value - value.round()).abs() < 1e-9);
        // Stepping up to zero leaves rounding error.
        let label = |value: f64| {
            significant(
                if value.abs() < 1e-9 * (high - low) && !self.is_log {
                    0.0
                } else {
                    value
                },
                10,
            )
        };
        values
            .into_iter()
            .map(|value| (value, label(value)))
            .collect()
    }
}

fn span(values: impl Iterator<Item = f64>) -> (f64, f64) {
    let span = values
        .map(|value| (value, value))
        .reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
    span.unwrap_or((0.0, 1.0))
}
