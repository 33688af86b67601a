//! Rates by site: a row for each site, and in it an interval for each sweep point.

use plotters::style::text_anchor::HPos;

use super::axis::Axis;
use super::canvas::{
    COLOURS, Canvas, FAINT_INK, INK, Point, RULE, Rect, TEXT_SIZE, fitted, text_width,
};
use super::grid::{Grid, Mark, SiteMarks};
use super::legend::MARGIN;
use crate::results::format::rate;

pub(super) const MAX_SITES: usize = 250;
pub(super) const LOWER: Point = (-1.0, 0.0);
const AXIS_HEIGHT: f64 = 48.0;

pub(super) fn height(grid: &Grid) -> f64 {
    let row = 14.0 + 10.0 * grid.series.len() as f64;
    row * grid.sites.len().clamp(1, MAX_SITES) as f64 + AXIS_HEIGHT
}

pub(super) fn draw(canvas: &mut Canvas, area: Rect, grid: &Grid) {
    let sites = grid.shown(MAX_SITES);
    let widest = sites
        .iter()
        .map(|site| text_width(&site.name, TEXT_SIZE))
        .fold(0.0, f64::max);
    let names = widest.min((area.right - area.left) * 0.4);
    let (left, right) = (area.left + MARGIN + names + 12.0, area.right - 2.0 * MARGIN);
    let (top, bottom) = (area.top, area.bottom - AXIS_HEIGHT);

    let marks = sites
        .iter()
        .filter(|site| !site.is_event)
        .flat_map(|site| site.marks());
    let axis = Axis::of_values(marks.flat_map(Mark::extent)).between(left, right);
    for (x, label) in axis.ticks(|label| text_width(label, TEXT_SIZE) + 24.0) {
        canvas.line([(x, top), (x, bottom)], RULE, 1.0);
        canvas.text(&label, (x, bottom + 12.0), HPos::Center, TEXT_SIZE, INK);
    }
    canvas.text(
        "hits per visit",
        ((left + right) / 2.0, bottom + 32.0),
        HPos::Center,
        TEXT_SIZE,
        FAINT_INK,
    );

    let row = (bottom - top) / sites.len().max(1) as f64;
    for (index, site) in sites.iter().enumerate() {
        let (upper, middle) = (top + row * index as f64, top + row * (index as f64 + 0.5));
        canvas.line([(area.left + MARGIN, upper), (right, upper)], RULE, 1.0);
        let name = fitted(&site.name, TEXT_SIZE, names);
        canvas.text(&name, (left - 12.0, middle), HPos::Right, TEXT_SIZE, INK);
        if let Some(words) = in_words(site) {
            let words = fitted(&words, TEXT_SIZE, right - left - 8.0);
            canvas.text(
                &words,
                (left + 8.0, middle),
                HPos::Left,
                TEXT_SIZE,
                FAINT_INK,
            );
            continue;
        }
        let spacing = row / (site.series.len() as f64 + 1.0);
        for (series, (mark, colour)) in site.marks().zip(COLOURS).enumerate() {
            let y = upper + spacing * (series as f64 + 1.0);
            if let Mark::Value {
                interval: Some(interval),
                ..
            } = mark
            {
                canvas.line(
                    [
                        (axis.pixel(interval.low), y),
                        (axis.pixel(interval.high), y),
                    ],
                    colour,
                    2.0,
                );
            }
            if let Mark::Absent(reason) = mark {
                canvas.text(reason, (left + 8.0, y), HPos::Left, 11.0, colour);
            }
            if let Some((marker, value)) = mark.marker(LOWER) {
                canvas.marker(marker, (axis.pixel(value), y), colour);
            }
        }
    }
    canvas.line(
        [(area.left + MARGIN, bottom), (right, bottom)],
        FAINT_INK,
        1.0,
    );
}

/// What to say of a site that has no rate to draw.
fn in_words(site: &SiteMarks) -> Option<String> {
    let words = site.marks().map(|mark| match mark {
        Mark::Absent(reason) => Some(reason.to_owned()),
        Mark::Value { value, .. } if site.is_event => Some(rate(value)),
        _ => None,
    });
    let mut words = words.collect::<Option<Vec<_>>>()?;
    if site.is_event {
        return Some(format!("an event; hits per run: {}", words.join(", ")));
    }
    words.dedup();
    Some(words.join(", "))
}
