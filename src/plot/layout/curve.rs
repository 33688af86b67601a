//! Draws one curve in a panel, with no more detail than can be seen.

use branchstat_stats::Interval;
use plotters::style::RGBColor;

use super::canvas::{Canvas, Point};
use super::mark::Mark;
use super::panel::Panel;

const MAX_DOTS: usize = 24;
/// The direction of smaller values.
pub(crate) const LOWER: Point = (0.0, 1.0);
const MAX_MARKERS: usize = 30;

/// Marks in order of position.
pub(crate) type Curve = Vec<(f64, Mark)>;

/// Whether a curve has so many marks that its intervals become a band, and its dots are left out.
pub(crate) fn is_dense(curve: &Curve) -> bool {
    curve.len() > MAX_DOTS
}

/// Draws a line through the values, broken where there are none or they leave the axis.
pub(crate) fn draw_line(canvas: &mut Canvas, panel: &Panel, curve: &Curve, colour: RGBColor) {
    let points = Vec::from_iter(curve.iter().map(|&(x, mark)| {
        let value = mark.value().filter(|&value| panel.y.holds(value))?;
        let ends = mark.interval().unwrap_or(Interval::point(value));
        Some([value, ends.low, ends.high].map(|y| panel.point(x, y)))
    }));
    for stretch in points.split(Option::is_none).filter(|it| it.len() > 1) {
        let edge = |which: usize| thinned(stretch.iter().flatten().map(|at| at[which]).collect());
        if is_dense(curve) {
            let band = edge(1).into_iter().chain(edge(2).into_iter().rev());
            canvas.fill(Vec::from_iter(band), colour, 0.2);
        }
        canvas.line(edge(0), colour, 1.5);
    }
}

/// Draws the marker and the interval of each mark.
pub(crate) fn draw_marks(canvas: &mut Canvas, panel: &Panel, marks: &Curve, colour: RGBColor) {
    for &(position, mark) in marks {
        let at = |value| panel.point(position, value);
        if let Some(ends) = mark.interval() {
            canvas.line([at(ends.low), at(ends.high)], colour, 1.5);
        }
        if let Some((marker, value)) = mark.marker(LOWER).filter(|it| panel.y.holds(it.1)) {
            canvas.marker(marker, at(value), colour);
        }
    }
}

/// The marks of a curve that get a marker beside its line. Of a dense curve these are what the line
/// and the band cannot show: every lone value, and enough of the bounds to see where they lie.
pub(crate) fn marked(curve: &Curve) -> Curve {
    if !is_dense(curve) {
        return curve.clone();
    }
    let has_value = |index: usize| curve.get(index).is_some_and(|it| it.1.value().is_some());
    let is_lone = |index: usize| !has_value(index.wrapping_sub(1)) && !has_value(index + 1);
    let (values, bounds): (Vec<_>, Vec<_>) = (0..curve.len()).partition(|&index| has_value(index));
    let stride = bounds.len().div_ceil(MAX_MARKERS).max(1);
    let bounds = bounds.into_iter().step_by(stride);
    let mut lone: Vec<_> = values.into_iter().filter(|&index| is_lone(index)).collect();
    // If there are too many lone values, the highest matter most.
    let height = |&index: &usize| curve[index].1.value().unwrap_or(0.0);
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
