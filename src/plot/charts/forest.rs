//! A forest plot: a row for each site, with an interval for each series. It shows rates, or the
//! ratios of a comparison.

use std::sync::Arc;

use branchstat_base::format::rate;
use plotters::style::text_anchor::HPos;
use rayon::prelude::*;

use super::input::{ChartInput, MAX_SITES, choose_sites};
use super::{Chart, Content};
use crate::analysis::compare::site::SiteComparison;
use crate::phrases::between;
use crate::plot::layout::axis::{Axis, RATES};
use crate::plot::layout::canvas::{Canvas, FAINT_INK, MARGIN, Marker, Pen, Point, RULE, Rect};
use crate::plot::layout::heading::Legend;
use crate::plot::layout::mark::{Mark, absence, rate_meanings};
use crate::plot::layout::panel::{Heights, Labels};
use crate::plot::style::Style;
use crate::results::find_site;
use crate::{Comparison, Result};

/// With many sites, groups are pooled to stay under this many marks.
const MAX_MARKS: usize = 600;
/// The direction of smaller values.
const LOWER: Point = (-1.0, 0.0);
const AXIS_HEIGHT: f64 = 48.0;
/// A plot with more rows than this has its scale above as well as below.
const LONG_FROM: usize = 25;
const RATIO_MEANINGS: [(Marker, &str); 4] = [
    (Marker::Dot, "changed, with 95% interval"),
    (Marker::Ring, "no clear change"),
    (Marker::Arrow(LOWER), "no hits in B: upper bound"),
    (Marker::Arrow((1.0, 0.0)), "no hits in A: lower bound"),
];

struct Forest {
    series: Vec<String>,
    rows: Vec<Row>,
    is_ratio: bool,
}

struct Row {
    name: String,
    /// A mark for each series, or the words that stand in their place.
    marks: Result<Vec<Mark>, String>,
}

pub(crate) fn of_rates(input: &ChartInput, named: &[String]) -> Result<Content> {
    let series = input.series(None, MAX_MARKS / input.wanted(named).max(1))?;
    let tallies = &series.tallies;
    let row = |site: usize| {
        let mark = |group| match tallies.has(group, site) {
            true => Mark::of(tallies, group, site),
            false => Mark::Absent("not probed"),
        };
        let marks = Vec::from_iter((0..tallies.groups.len()).map(mark));
        let marks = match absence(marks.iter().copied()) {
            Some(reason) => Err(reason.to_owned()),
            None if tallies.sites[site].is_event => Err(event_in_words(&marks)),
            None => Ok(marks),
        };
        let name = tallies.sites[site].name.to_string();
        Row { name, marks }
    };
    let sites = choose_sites(tallies, named, MAX_SITES)?;
    let chart = Forest {
        series: series.labels,
        rows: sites.into_par_iter().map(row).collect(),
        is_ratio: false,
    };
    Ok(input.content("rate by site", series.subtitle, chart, named))
}

/// An event has no rate to put on the axis, so its row gives its hits in a run as text.
fn event_in_words(marks: &[Mark]) -> String {
    let values = marks
        .iter()
        .map(|mark| match (mark.value(), mark.interval()) {
            (Some(value), Some(ends)) if marks.len() <= 2 => {
                format!("{} ({})", rate(value), between(ends, rate))
            }
            (Some(value), _) => rate(value),
            _ if matches!(mark, Mark::Below(_)) => "0".to_owned(),
            _ => "-".to_owned(),
        });
    let values = Vec::from_iter(values).join(", ");
    format!("an event; hits per run: {values}")
}

pub(crate) fn of_ratios(comparison: &Comparison, named: &[String]) -> Result<Content> {
    let answers = &comparison.sites;
    let named = named.iter().map(|name| find_site(&answers.sites, name));
    let named = named.collect::<Result<Vec<_>>>()?;
    let mut compared = Vec::from_iter(&answers.rows);
    compared.retain(|row| named.is_empty() || named.contains(&row.site));
    let wanted = compared.len();
    compared.sort_by_key(|row| {
        let is_dispensable = wanted > MAX_SITES && !row.answer.change.is_flagged();
        let position = named.iter().position(|&site| site == row.site);
        (is_dispensable, position, row.site)
    });
    let rows = compared.into_iter().take(MAX_SITES).map(|row| {
        let site = &answers.sites[row.site].name;
        let name = match answers.groups.describe(row.group) {
            group if group.is_empty() => site.to_string(),
            group => format!("{site}, {group}"),
        };
        let mark = mark_of_ratio(&row.answer).ok_or_else(|| row.answer.reading());
        let marks = mark.map(|mark| vec![mark]);
        Row { name, marks }
    });
    let [a, b] = comparison.headlines();
    Ok(Content {
        title: comparison.title(),
        subtitle: format!("A: {a}; B: {b}"),
        chart: Arc::new(Forest {
            series: vec![String::new()],
            rows: rows.collect(),
            is_ratio: true,
        }),
        wanted,
    })
}

fn mark_of_ratio(row: &SiteComparison) -> Option<Mark> {
    let ends = row.ratio.interval.filter(|_| row.withheld.is_none())?;
    match row.ratio.ratio? {
        0.0 => Some(Mark::Below(ends.high)),
        f64::INFINITY if ends.low > 0.0 => Some(Mark::Above(ends.low)),
        ratio if !ratio.is_finite() => None,
        ratio if row.change.is_flagged() => Some(Mark::Solid(ratio, Some(ends))),
        ratio => Some(Mark::Hollow(ratio, Some(ends))),
    }
}

impl Forest {
    fn marks(&self, shown: usize) -> impl Iterator<Item = Mark> {
        let rows = self.rows[..shown].iter();
        rows.flat_map(|row| &row.marks).flatten().copied()
    }

    /// The horizontal axis, and its name.
    fn axis(&self, shown: usize, style: &Style) -> (Axis, &str) {
        let (values, limits) = (self.marks(shown).flat_map(Mark::extent), style.x_limits);
        if self.is_ratio {
            let axis = Axis::of_values(values.chain([0.9, 1.1]), limits, style.log.or(Some(true)));
            (axis, "rate in B over rate in A")
        } else {
            let axis = Axis::of_values(values, limits, style.log);
            (axis.within(RATES), "hits per visit")
        }
    }
}

impl Chart for Forest {
    fn len(&self) -> usize {
        self.rows.len()
    }

    fn heights(&self, shown: usize, _: f64) -> Heights {
        let (series, rows) = (self.series.len() as f64, shown as f64);
        Heights {
            best: ((12.0 + 11.0 * series).max(24.0) * rows).max(60.0) + AXIS_HEIGHT,
            least: (5.0 * series).max(15.0) * rows + AXIS_HEIGHT,
        }
    }

    fn legend(&self, shown: usize, style: &Style) -> Legend {
        let meanings = match self.is_ratio {
            true => &RATIO_MEANINGS[..],
            false => &rate_meanings(LOWER),
        };
        let mut legend = Legend::of_series(&self.series, style);
        legend.explain(meanings, self.marks(shown), LOWER);
        legend
    }

    fn draw(&self, canvas: &mut Canvas, area: Rect, shown: usize, style: &Style) {
        let (rows, (axis, unit)) = (&self.rows[..shown], self.axis(shown, style));
        let (labels, pen, faint) = (Labels::new("", [unit, ""], style), Pen::PLAIN, Pen::FAINT);
        let widths = rows.iter().map(|row| pen.width(&row.name));
        let widest = widths.fold(pen.width(labels.y), f64::max);
        let widest = widest.min(area.width() * 0.4);
        let left = area.left + MARGIN + widest + 12.0;
        let right = area.right - 2.0 * MARGIN;
        let is_long = shown > LONG_FROM;
        let top = area.top + if is_long { 18.0 } else { 0.0 };
        let bottom = area.bottom - AXIS_HEIGHT;

        let axis = axis.between(left, right);
        if self.marks(shown).next().is_some() {
            for (x, label) in axis.ticks(|label| pen.width(label) + 24.0) {
                canvas.line([(x, top), (x, bottom)], RULE, 1.0);
                canvas.centred(&label, (x, bottom + 12.0), pen, area);
                if is_long {
                    canvas.centred(&label, (x, top - 11.0), pen, area);
                }
            }
            if self.is_ratio && axis.holds(1.0) {
                let x = axis.pixel(1.0);
                canvas.line([(x, top), (x, bottom)], FAINT_INK, 1.0);
            }
        }
        let at = ((left + right) / 2.0, bottom + 32.0);
        canvas.text(labels.x, at, faint.aligned(HPos::Center), right - left);
        let at = (left - 12.0, bottom + 32.0);
        canvas.text(labels.y, at, faint.aligned(HPos::Right), widest);

        let (height, start) = ((bottom - top) / shown.max(1) as f64, area.left + MARGIN);
        for (index, row) in rows.iter().enumerate() {
            let upper = top + height * index as f64;
            let (middle, lower) = (upper + height / 2.0, upper + height);
            canvas.line([(start, upper), (right, upper)], RULE, 1.0);
            let at = (left - 12.0, middle);
            canvas.text(&row.name, at, pen.aligned(HPos::Right), widest);
            let room = Rect::new([left, right], [upper, lower]);
            match &row.marks {
                Ok(marks) => draw_marks(canvas, marks, room, &axis, style),
                Err(words) => canvas.text(words, (left + 8.0, middle), faint, room.width() - 8.0),
            }
        }
        canvas.line([(start, bottom), (right, bottom)], FAINT_INK, 1.0);
    }
}

fn draw_marks(canvas: &mut Canvas, marks: &[Mark], row: Rect, axis: &Axis, style: &Style) {
    let spacing = row.height() / (marks.len() as f64 + 1.0);
    for (series, &mark) in marks.iter().enumerate() {
        let y = row.top + spacing * (series as f64 + 1.0);
        let (at, colour) = (|value| (axis.pixel(value), y), style.colour(series));
        if let Some(ends) = mark.interval() {
            canvas.line([at(ends.low), at(ends.high)], colour, 2.0);
        }
        let small = Pen::new(11.0, colour);
        match (mark, mark.marker(LOWER)) {
            (_, Some((marker, value))) if axis.holds(value) => {
                canvas.marker(marker, at(value), colour)
            }
            (Mark::Absent(reason), _) if spacing >= 0.9 * small.size => {
                canvas.text(reason, (row.left + 8.0, y), small, row.width() - 8.0);
            }
            _ => {}
        }
    }
}
