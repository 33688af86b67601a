//! Rates along a parameter or the steps: a panel for each site, with its own scale.

use plotters::style::RGBColor;
use plotters::style::text_anchor::HPos;

use super::axis::Axis;
use super::canvas::{
    COLOURS, Canvas, FAINT_INK, INK, Marker, Point, RULE, Rect, TEXT_SIZE, fitted, text_width,
};
use super::grid::{Along, Grid, Mark, SiteMarks};
use super::legend::MARGIN;

pub(super) const MAX_SITES: usize = 12;
pub(super) const LOWER: Point = (0.0, 1.0);
/// With more positions than this, intervals become a band and the dots are left out.
const MAX_DOTS: usize = 24;
const MAX_MARKERS: usize = 60;

/// The number of columns and of rows.
fn layout(grid: &Grid) -> (usize, usize) {
    let has_reach = grid
        .along
        .as_ref()
        .is_some_and(|along| along.reach.is_some());
    let panels = grid.sites.len().min(MAX_SITES) + usize::from(has_reach);
    let columns = match panels {
        0..=2 if has_reach => 1,
        0..=1 => 1,
        _ if panels <= 4 => 2,
        _ => 3,
    };
    (columns, panels.div_ceil(columns).max(1))
}

pub(super) fn height(grid: &Grid) -> f64 {
    match layout(grid) {
        (_, 1) => 320.0,
        (_, rows) => 230.0 * rows as f64,
    }
}

pub(super) fn draw(canvas: &mut Canvas, area: Rect, grid: &Grid, along: &Along) {
    let (columns, rows) = layout(grid);
    let width = (area.right - area.left - MARGIN) / columns as f64;
    let height = (area.bottom - area.top) / rows as f64;
    let cell = |index: usize| {
        let left = area.left + MARGIN + width * (index % columns) as f64;
        let top = area.top + height * (index / columns) as f64;
        Rect {
            left,
            top,
            right: left + width - MARGIN,
            bottom: top + height,
        }
    };
    let sites = grid.shown(MAX_SITES);
    let positions = sites
        .iter()
        .take(1)
        .flat_map(|site| site.series.iter().flatten());
    let x = Axis::of_positions(positions.map(|&(x, _)| x).collect(), &along.categories);

    for (index, site) in sites.iter().enumerate() {
        draw_site(canvas, cell(index), site, along, &x);
    }
    if let Some(reach) = &along.reach {
        let y = Axis::from_zero(reach.iter().flatten().map(|&(_, runs)| runs));
        let panel = Panel::frame(
            canvas,
            cell(sites.len()),
            ("runs that reach the step", ""),
            along,
            &x,
            Some(y),
        );
        for (series, colour) in reach.iter().zip(COLOURS) {
            let line: Vec<_> = series
                .iter()
                .map(|&(step, runs)| panel.point(step, runs))
                .collect();
            if line.len() <= MAX_DOTS {
                line.iter()
                    .for_each(|&point| canvas.marker(Marker::Dot, point, colour));
            }
            canvas.line(thinned(line), colour, 1.5);
        }
    }
}

fn draw_site(canvas: &mut Canvas, cell: Rect, site: &SiteMarks, along: &Along, x: &Axis) {
    let is_drawn = site.marks().any(|mark| !matches!(mark, Mark::Absent(_)));
    let y = is_drawn.then(|| Axis::of_values(site.marks().flat_map(Mark::extent)));
    let unit = match site.marks().next() {
        Some(Mark::Absent(reason)) if !is_drawn => reason,
        _ if site.is_event => "hits per run",
        _ => "hits per visit",
    };
    let panel = Panel::frame(canvas, cell, (&site.name, unit), along, x, y);
    for (index, (marks, colour)) in site.series.iter().zip(COLOURS).enumerate() {
        let is_categorical = !along.categories.is_empty();
        let centred = index as f64 - (site.series.len() - 1) as f64 / 2.0;
        let shift = if is_categorical { 9.0 * centred } else { 0.0 };
        if !is_categorical {
            panel.join(canvas, marks, colour);
        }
        panel.mark(
            canvas,
            marks,
            colour,
            shift,
            is_categorical || marks.len() <= MAX_DOTS,
        );
    }
}

struct Panel {
    x: Axis,
    y: Axis,
}

impl Panel {
    /// Draws the title and the axes. A panel with nothing to show has no `y`.
    fn frame(
        canvas: &mut Canvas,
        cell: Rect,
        (title, unit): (&str, &str),
        along: &Along,
        x: &Axis,
        y: Option<Axis>,
    ) -> Self {
        let (top, bottom) = (cell.top + 28.0, cell.bottom - 46.0);
        let y = y.map(|y| y.between(bottom, top));
        let ticks = y.as_ref().map_or_else(Vec::new, |y| y.ticks(|_| 24.0));
        let labels = ticks
            .iter()
            .map(|(_, label)| text_width(label, TEXT_SIZE))
            .fold(40.0, f64::max);
        let (left, right) = (cell.left + labels + 6.0, cell.right);

        let room = right - cell.left - text_width(unit, TEXT_SIZE) - 10.0;
        canvas.text(
            &fitted(title, 16.0, room),
            (cell.left, cell.top + 14.0),
            HPos::Left,
            16.0,
            INK,
        );
        canvas.text(
            unit,
            (right, cell.top + 14.0),
            HPos::Right,
            TEXT_SIZE,
            FAINT_INK,
        );
        for (pixel, label) in ticks {
            canvas.line([(left, pixel), (right, pixel)], RULE, 1.0);
            canvas.text(&label, (left - 6.0, pixel), HPos::Right, TEXT_SIZE, INK);
        }
        let x = x.clone().between(left, right);
        let widest = (right - left) / along.categories.len().clamp(1, 4) as f64 - 8.0;
        for (pixel, label) in x.ticks(|label| text_width(label, TEXT_SIZE).min(widest) + 8.0) {
            canvas.line([(pixel, bottom), (pixel, bottom + 4.0)], FAINT_INK, 1.0);
            canvas.text(
                &fitted(&label, TEXT_SIZE, widest),
                (pixel, bottom + 13.0),
                HPos::Center,
                TEXT_SIZE,
                INK,
            );
        }
        canvas.line([(left, bottom), (right, bottom)], FAINT_INK, 1.0);
        let name = fitted(&along.name, TEXT_SIZE, right - left);
        canvas.text(
            &name,
            ((left + right) / 2.0, bottom + 30.0),
            HPos::Center,
            TEXT_SIZE,
            FAINT_INK,
        );
        Self {
            y: y.unwrap_or_else(|| x.clone()),
            x,
        }
    }

    fn point(&self, x: f64, y: f64) -> Point {
        (self.x.pixel(x), self.y.pixel(y))
    }

    /// Draws a line through the values, broken where there are none.
    fn join(&self, canvas: &mut Canvas, marks: &[(f64, Mark)], colour: RGBColor) {
        let values = marks.iter().map(|&(x, mark)| match mark {
            Mark::Value {
                value, interval, ..
            } => {
                let (low, high) = interval.map_or((value, value), |i| (i.low, i.high));
                Some([value, low, high].map(|y| self.point(x, y)))
            }
            _ => None,
        });
        let values: Vec<_> = values.collect();
        for stretch in values
            .split(Option::is_none)
            .filter(|stretch| stretch.len() > 1)
        {
            let edge =
                |which: usize| thinned(stretch.iter().flatten().map(|at| at[which]).collect());
            if marks.len() > MAX_DOTS {
                let band: Vec<_> = edge(1)
                    .into_iter()
                    .chain(edge(2).into_iter().rev())
                    .collect();
                canvas.fill(band, colour, 0.2);
            }
            canvas.line(edge(0), colour, 1.5);
        }
    }

    /// Without `all`, marks only what a line and its band cannot show.
    fn mark(
        &self,
        canvas: &mut Canvas,
        marks: &[(f64, Mark)],
        colour: RGBColor,
        shift: f64,
        all: bool,
    ) {
        let has_value = |index: usize| matches!(marks.get(index), Some((_, Mark::Value { .. })));
        let is_on_line = |index: usize| {
            has_value(index) && (has_value(index.wrapping_sub(1)) || has_value(index + 1))
        };
        let chosen: Vec<_> = (0..marks.len())
            .filter(|&index| all || !is_on_line(index))
            .collect();
        for &index in chosen
            .iter()
            .step_by(chosen.len().div_ceil(MAX_MARKERS).max(1))
        {
            let (position, mark) = marks[index];
            let at = |value| (self.x.pixel(position) + shift, self.y.pixel(value));
            if let Mark::Value {
                interval: Some(interval),
                ..
            } = mark
            {
                canvas.line([at(interval.low), at(interval.high)], colour, 1.5);
            }
            if let Some((marker, value)) = mark.marker(LOWER) {
                canvas.marker(marker, at(value), colour);
            }
        }
    }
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
