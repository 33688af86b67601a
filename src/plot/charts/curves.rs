//! Curves in panels: rates along a key or the number of runs, or the columns of a user's table.

use std::sync::Arc;

use branchstat_base::error::listed;
use branchstat_base::invalid;
use branchstat_stats::Interval;
use polars::prelude::{DataFrame, DataType};
use rayon::prelude::*;

use super::input::{ChartInput, categories, choose_sites};
use super::{Chart, Content};
use crate::Result;
use crate::plot::layout::axis::{ANY_NUMBER, Axis, RATES};
use crate::plot::layout::canvas::{Canvas, Marker, Rect};
use crate::plot::layout::curve::{Curve, LOWER, draw_line, draw_marks, is_dense, marked};
use crate::plot::layout::heading::Legend;
use crate::plot::layout::mark::{Mark, absence, rate_meanings};
use crate::plot::layout::panel::{Heights, Labels, MAX_PANELS, Panel, Slots, draw_caption};
use crate::plot::style::{PALETTE, Style};
use crate::results::Tallies;

/// How many times a converging estimate is taken, and after how many runs first.
const CHECKPOINTS: i32 = 32;
const FIRST_CHECKPOINT: usize = 5;
/// A table with more rows would make too large a file.
const MAX_ROWS: usize = 2000;

#[derive(Default)]
struct Curves {
    along: String,
    /// The names of positions 0, 1, ... if the key is not a number.
    categories: Vec<String>,
    series: Vec<String>,
    panels: Vec<CurvePanel>,
    /// The runs that reach each step, as one more panel.
    reach: Option<CurvePanel>,
}

struct CurvePanel {
    title: String,
    quantity: Quantity,
    /// A curve for each series.
    curves: Vec<Curve>,
}

/// What the vertical axis of a panel measures.
#[derive(Clone, Copy, PartialEq)]
enum Quantity {
    Rate,
    HitsPerRun,
    Runs,
    /// A column of the user's, which may hold anything.
    Other,
}

pub(crate) fn along_key(input: &ChartInput, request: &str, named: &[String]) -> Result<Content> {
    let key = input.key(request)?;
    let along = key.name().to_owned();
    let positions: Option<Vec<_>> = key.levels.positions()?.into_iter().collect();
    let (positions, categories) = match positions.filter(|_| key.levels.is_numeric()) {
        Some(positions) => (positions, Vec::new()),
        None => (
            (0..key.levels.len()).map(|level| level as f64).collect(),
            categories(&key.levels)?,
        ),
    };
    let series = input.series(Some(key), usize::MAX)?;
    let tallies = &series.tallies;
    let curves = |mark: &(dyn Fn(usize) -> Option<Mark> + Sync)| -> Vec<Curve> {
        let point = |group| Some((positions[tallies.groups.last_level(group)], mark(group)?));
        let spans = series.spans.iter().cloned();
        Vec::from_iter(spans.map(|span| span.into_par_iter().filter_map(point).collect()))
    };
    let panels = panels_of_sites(tallies, named, |site| {
        // A step that does not probe a condition says nothing of it, but an event did not happen.
        let is_known = |group| tallies.has(group, site) || tallies.sites[site].is_event;
        curves(&|group| is_known(group).then(|| Mark::of(tallies, group, site)))
    })?;
    let reach = (along == "step").then(|| CurvePanel {
        title: "runs that reach the step".to_owned(),
        quantity: Quantity::Runs,
        curves: curves(&|group| Some(Mark::Solid(tallies.runs(group) as f64, None))),
    });
    let topic = format!("rate against {along}");
    let chart = Curves {
        along,
        categories,
        series: series.labels,
        panels,
        reach,
    };
    Ok(input.content(&topic, series.subtitle, chart, named))
}

pub(crate) fn converging(input: &ChartInput, named: &[String]) -> Result<Content> {
    let series = input.series(None, usize::MAX)?;
    let tallies = &series.tallies;
    let curve = |group, site| {
        let point = |runs| (runs as f64, Mark::of_first(runs, tallies, group, site));
        let checkpoints = checkpoints(tallies.runs(group));
        checkpoints.into_par_iter().map(point).collect()
    };
    let curves = |site| Vec::from_iter((0..tallies.groups.len()).map(|group| curve(group, site)));
    let chart = Curves {
        along: "runs so far".to_owned(),
        series: series.labels,
        panels: panels_of_sites(tallies, named, curves)?,
        ..Curves::default()
    };
    Ok(input.content("the estimate as runs add up", series.subtitle, chart, named))
}

fn panels_of_sites(
    tallies: &Tallies,
    named: &[String],
    curves: impl Fn(usize) -> Vec<Curve>,
) -> Result<Vec<CurvePanel>> {
    let panel = |site: usize| CurvePanel {
        title: tallies.sites[site].name.to_string(),
        quantity: match tallies.sites[site].is_event {
            true => Quantity::HitsPerRun,
            false => Quantity::Rate,
        },
        curves: curves(site),
    };
    let sites = choose_sites(tallies, named, MAX_PANELS)?;
    Ok(sites.into_iter().map(panel).collect())
}

/// Numbers of runs that are evenly spaced on a log axis, and that end at all the runs.
fn checkpoints(runs: usize) -> Vec<usize> {
    let first = FIRST_CHECKPOINT.min(runs.div_ceil(2)).max(1) as f64;
    let factor = (runs as f64 / first).powf(1.0 / f64::from(CHECKPOINTS));
    let checkpoint = |power| (first * factor.powi(power)).round() as usize;
    let mut checkpoints = Vec::from_iter((0..=CHECKPOINTS).map(checkpoint));
    checkpoints.dedup();
    checkpoints.retain(|&checkpoint| checkpoint <= runs);
    checkpoints
}

pub(crate) fn of_table(table: &DataFrame, x: &str, ys: &[&str]) -> Result<Content> {
    let colours = PALETTE.len();
    if !(1..=colours).contains(&ys.len()) || table.height() > MAX_ROWS {
        return Err(invalid!(
            "a figure takes 1 to {colours} lines of at most {MAX_ROWS} points"
        ));
    }
    let positions = finite_values(table, x)?;
    let curves = ys.iter().map(|y| curve_of_column(table, &positions, y));
    let chart = Curves {
        along: x.to_owned(),
        series: ys.iter().map(|&name| name.to_owned()).collect(),
        panels: vec![CurvePanel {
            title: String::new(),
            quantity: Quantity::Other,
            curves: curves.collect::<Result<_>>()?,
        }],
        ..Curves::default()
    };
    Ok(Content {
        title: format!("{} against {x}", ys.join(", ")),
        subtitle: String::new(),
        chart: Arc::new(chart),
        wanted: 1,
    })
}

fn finite_values(table: &DataFrame, name: &str) -> Result<Vec<Option<f64>>> {
    let column = table.column(name).map_err(|_| {
        let names = listed(table.get_column_names());
        invalid!("the table has no column `{name}`. Its columns: {names}")
    })?;
    let floats = column.strict_cast(&DataType::Float64)?;
    let finite = |value: Option<f64>| value.filter(|value| value.is_finite());
    Ok(floats.f64()?.iter().map(finite).collect())
}

fn curve_of_column(table: &DataFrame, positions: &[Option<f64>], name: &str) -> Result<Curve> {
    let values = finite_values(table, name)?;
    let ends = |name: String| match table.column(&name) {
        Ok(_) => finite_values(table, &name),
        Err(_) => Ok(Vec::new()),
    };
    let (lows, highs) = (ends(format!("{name}_low"))?, ends(format!("{name}_high"))?);
    let interval = |row: usize| {
        let (low, high) = lows.get(row)?.zip(*highs.get(row)?)?;
        Some(Interval { low, high })
    };
    let point = |row: usize| Some((positions[row]?, Mark::Solid(values[row]?, interval(row))));
    let mut curve: Curve = (0..table.height()).filter_map(point).collect();
    curve.sort_by(|a, b| a.0.total_cmp(&b.0));
    Ok(curve)
}

impl Curves {
    /// Whether the marks of a curve are joined by a line, which categories are not.
    fn is_joined(&self) -> bool {
        self.categories.is_empty()
    }

    fn marked(&self, curve: &Curve) -> Curve {
        match self.is_joined() {
            true => marked(curve),
            false => curve.clone(),
        }
    }

    fn draw_panel(
        &self,
        canvas: &mut Canvas,
        slot: Rect,
        own: &CurvePanel,
        x: &Axis,
        style: &Style,
    ) {
        let visible = |curve: &Curve| curve.iter().copied().filter(|it| x.holds(it.0)).collect();
        let curves: Vec<Curve> = own.curves.iter().map(visible).collect();
        let marks = || curves.iter().flatten().map(|&(_, mark)| mark);
        if let Some(reason) = absence(marks()).filter(|_| own.quantity != Quantity::Other) {
            return draw_caption(canvas, slot, &own.title, reason);
        }
        let values = || marks().flat_map(Mark::extent);
        let has_bound = marks().any(|mark| matches!(mark, Mark::Below(_)));
        let y = Axis::of_values(
            values(),
            style.y_limits,
            style.log.or(has_bound.then_some(true)),
        );
        let labels = |unit| Labels::new(&own.title, [&self.along, unit], style);
        let (y, labels) = match own.quantity {
            Quantity::Rate => (y.within(RATES), labels("hits per visit")),
            Quantity::HitsPerRun => (y, labels("hits per run")),
            Quantity::Other => (y.within(ANY_NUMBER), labels("")),
            // The user's settings for the vertical axis are meant for the rates.
            Quantity::Runs => {
                let runs = Axis::of_values(values().chain([0.0]), None, None).of_integers();
                (
                    runs,
                    Labels {
                        y: "runs",
                        ..labels("")
                    },
                )
            }
        };
        let panel = Panel::frame(canvas, slot, labels, x.clone(), y);

        // Series of estimates stand a little apart, so that no interval hides another.
        let spacing = match self.categories.len() {
            _ if own.quantity == Quantity::Other => 0.0,
            0 => (0.06 * panel.area.width() / curves.len() as f64).min(3.0),
            slots => (panel.area.width() / (slots * (curves.len() + 1)) as f64).min(9.0),
        };
        for (series, curve) in curves.iter().enumerate() {
            let shift = match self.is_joined() && is_dense(curve) {
                true => 0.0,
                false => spacing * (series as f64 - (curves.len() - 1) as f64 / 2.0),
            };
            let (panel, colour) = (panel.clone().shifted(shift), style.colour(series));
            if self.is_joined() {
                draw_line(canvas, &panel, curve, colour);
            }
            draw_marks(canvas, &panel, &self.marked(curve), colour);
        }
    }
}

impl Chart for Curves {
    fn len(&self) -> usize {
        self.panels.len()
    }

    fn heights(&self, shown: usize, width: f64) -> Heights {
        Slots::new(shown + usize::from(self.reach.is_some()), width).heights()
    }

    fn legend(&self, shown: usize, style: &Style) -> Legend {
        let panels = self.panels[..shown].iter();
        let estimates = panels.filter(|panel| panel.quantity != Quantity::Other);
        let mut curves = estimates.flat_map(|panel| &panel.curves);
        let marks = curves.clone().flat_map(|curve| self.marked(curve));
        let mut legend = Legend::of_series(&self.series, style);
        legend.explain(&rate_meanings(LOWER), marks.map(|(_, mark)| mark), LOWER);
        let has_interval = |curve: &Curve| curve.iter().any(|(_, mark)| mark.interval().is_some());
        if self.is_joined() && curves.any(|curve| is_dense(curve) && has_interval(curve)) {
            legend.add_marker(Marker::Dash, "rate, in a band of 95% intervals");
        }
        legend
    }

    fn draw(&self, canvas: &mut Canvas, area: Rect, shown: usize, style: &Style) {
        // Where space is short, a site matters more than the runs that reach it.
        let has_room = self.heights(shown, area.width()).least <= area.height();
        let reach = self.reach.iter().filter(|_| has_room);
        let panels = Vec::from_iter(self.panels[..shown].iter().chain(reach));
        let points = panels.iter().flat_map(|it| it.curves.iter().flatten());
        let x = match self.is_joined() {
            true => Axis::of_positions(points.map(|&(x, _)| x).collect(), style.x_limits),
            false => Axis::of_categories(&self.categories),
        };
        let slots = Slots::new(panels.len(), area.width()).in_area(area);
        for (panel, slot) in panels.into_iter().zip(slots) {
            self.draw_panel(canvas, slot, panel, &x, style);
        }
    }
}
