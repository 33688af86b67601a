//! Draws one curve in a panel, with no more shapes than can be seen.

use plotters::style::RGBColor;

use super::canvas::{Canvas, Point};
use super::mark::Mark;
use super::panel::Panel;

/// With more positions than this, intervals become a band and the dots are left out.
pub(crate) const MAX_DOTS: usize = 24;
/// The direction of smaller values.
pub(crate) const LOWER: Point = (0.0, 1.0);
const MAX_MARKERS: usize = 30;

/// Marks in order of position.
pub(crate) type Curve = Vec<(f64, Mark)>;

/// Draws a line through the values, broken where there are none or they leave the axis.
pub(crate) fn join(
    canvas: &mut Canvas,
    panel: &Panel,
    curve: &Curve,
    colour: RGBColor,
    with_band: bool,
) {
    let values = curve.iter().map(|&(x, mark)| match mark {
        Mark::Value {
            value, interval, ..
        } if panel.y.holds(value) => {
            let (low, high) = interval.map_or((value, value), |ends| (ends.low, ends.high));
            Some([value, low, high].map(|y| panel.point(x, y)))
        }
        _ => None,
    });
    let values: Vec<_> = values.collect();
    for stretch in values
        .split(Option::is_none)
        .filter(|stretch| stretch.len() > 1)
    {
        let edge = |which: usize| thinned(stretch.iter().flatten().map(|at| at[which]).collect());
        if with_band {
            canvas.fill(
                Vec::from_iter(edge(1).into_iter().chain(edge(2).into_iter().rev())),
                colour,
                0.2,
            );
        }
        canvas.line(edge(0), colour, 1.5);
    }
}

pub(crate) fn mark(
    canvas: &mut Canvas,
    panel: &Panel,
    curve: &Curve,
    colour: RGBColor,
    is_dense: bool,
) {
    for (position, mark) in marked(curve, is_dense) {
        let at = |value| panel.point(position, value);
        if let Some(ends) = mark.interval() {
            canvas.line([at(ends.low), at(ends.high)], colour, 1.5);
        }
        if let Some((marker, value)) = mark
            .marker(LOWER)
            .filter(|&(_, value)| panel.y.holds(value))
        {
            canvas.marker(marker, at(value), colour);
        }
    }
}

/// The marks that get a marker. On a dense curve, only what its line and band cannot show: every
/// lone value, and enough of the bounds to see where they lie.
pub(crate) fn marked(curve: &Curve, is_dense: bool) -> Curve {
    if !is_dense {
        return curve.clone();
    }
    let has_value = |index: usize| matches!(curve.get(index), Some((_, Mark::Value { .. })));
    let is_lone = |index: usize| !has_value(index.wrapping_sub(1)) && !has_value(index + 1);
    let (values, bounds): (Vec<_>, Vec<_>) = (0..curve.len()).partition(|&index| has_value(index));
    let bounds = bounds
        .iter()
        .copied()
        .step_by(bounds.len().div_ceil(MAX_MARKERS).max(1));
    let mut lone: Vec<_> = values.into_iter().filter(|&index| is_lone(index)).collect();
    // Of too many, the highest matter most.
    let height = |&index: &usize| curve[index].1.marker(LOWER).map_or(0.0, |(_, value)| value);
    lone.sort_by(|a, b| height(b).total_cmp(&height(a)));
    lone.truncate(4 * MAX_MARKERS);
    bounds.chain(lone).map(|index| curve[index]).collect()
}

/// Keeps the highest and lowest point in every two pixels, so that no spike is lost.
fn thinned(line: Vec<Point>) -> Vec<Point> {
    let columns = line.chunk_by(|a, b| (a.0 / 2.0).floor() == (b.0 / 2.0).floor());
    let extremes = columns.flat_map(|column| {
        let by_height = |a: &&Point, b: &&Point| a.1.total_cmp(&b.1);
        let mut ends = [
            column.iter().min_by(by_height),
            column.iter().max_by(by_height),
        ];
        ends.sort_by(|a, b| a.partial_cmp(b).unwrap_or(std::cmp::Ordering::Equal));
        ends
    });
    extremes.flatten().copied().collect()
}
