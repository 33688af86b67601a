//! Rates along a parameter, the steps or the number of runs: a panel for each site.

use rayon::prelude::*;

use super::counted::Counted;
use super::grid::{Grid, categories};
use super::{Chart, Content, choose_sites};
use crate::Result;
use crate::plot::layout::axis::Axis;
use crate::plot::layout::canvas::{Canvas, Marker, Rect};
use crate::plot::layout::heading::Legend;
use crate::plot::layout::mark::{Mark, absence, meanings};
use crate::plot::layout::panel::{Labels, Layout, MAX_PANELS, Panel, draw_absent, unit};
use crate::plot::layout::trace::{Curve, LOWER, MAX_DOTS, join, mark, marked};
use crate::plot::style::Style;

/// How many times a converging estimate is taken, and after how many runs first.
const CHECKPOINTS: i32 = 32;
const FIRST_CHECKPOINT: usize = 5;

struct Curves {
    along: String,
    /// The names of positions 0, 1, ... when the key is not a number.
    categories: Vec<String>,
    series: Vec<String>,
    sites: Vec<SiteCurves>,
    /// The runs that reach each step, as one more panel.
    reach: Option<SiteCurves>,
}

struct SiteCurves {
    name: String,
    unit: &'static str,
    is_rate: bool,
    /// One for each series.
    curves: Vec<Curve>,
}

pub(crate) fn along_key(counted: &Counted, request: &str, named: &[String]) -> Result<Content> {
    let key = counted.key(request)?;
    let along = key.name().to_owned();
    let positions: Option<Vec<_>> = key.levels.positions()?.into_iter().collect();
    let (positions, categories) = match positions.filter(|_| key.levels.is_numeric()) {
        Some(positions) => (positions, Vec::new()),
        None => (
            (0..key.levels.len()).map(|level| level as f64).collect(),
            categories(&key.levels)?,
        ),
    };
    let grid = Grid::new(counted, Some(key), usize::MAX)?;
    let tallies = &grid.tallies;
    let curves = |mark: &(dyn Fn(usize) -> Option<Mark> + Sync)| -> Vec<Curve> {
        let placed = |group| Some((positions[tallies.groups.last_level(group)], mark(group)?));
        grid.spans
            .iter()
            .map(|span| span.clone().into_par_iter().filter_map(placed).collect())
            .collect()
    };
    let sites = each_site(&grid, named, |site| {
        // A step that does not probe a condition says nothing of it, but an event did not happen.
        let is_known = |group| tallies.has(group, site) || tallies.sites[site].is_event;
        curves(&|group| is_known(group).then(|| Mark::of(tallies, group, site)))
    })?;
    let reach = (along == "step").then(|| SiteCurves {
        name: "runs that reach the step".to_owned(),
        unit: "runs",
        is_rate: false,
        curves: curves(&|group| {
            Some(Mark::Value {
                value: tallies.runs(group) as f64,
                interval: None,
                is_solid: true,
            })
        }),
    });
    let chart = Curves {
        along,
        categories,
        series: grid.series,
        sites,
        reach,
    };
    Ok(Content::new(chart, grid.subtitle, tallies, named))
}

pub(crate) fn converging(counted: &Counted, named: &[String]) -> Result<Content> {
    let grid = Grid::new(counted, None, usize::MAX)?;
    let tallies = &grid.tallies;
    let curve = |group, site| {
        let marked = |runs| (runs as f64, Mark::of_first(runs, tallies, group, site));
        checkpoints(tallies.runs(group))
            .into_par_iter()
            .map(marked)
            .collect()
    };
    let sites = each_site(&grid, named, |site| {
        (0..grid.series.len())
            .map(|group| curve(group, site))
            .collect()
    })?;
    let along = "runs so far".to_owned();
    let chart = Curves {
        along,
        categories: Vec::new(),
        series: grid.series,
        sites,
        reach: None,
    };
    Ok(Content::new(chart, grid.subtitle, tallies, named))
}

fn each_site(
    grid: &Grid,
    named: &[String],
    curves: impl Fn(usize) -> Vec<Curve>,
) -> Result<Vec<SiteCurves>> {
    let sites = choose_sites(&grid.tallies, named, MAX_PANELS)?
        .into_iter()
        .map(|index| {
            let site = &grid.tallies.sites[index];
            SiteCurves {
                name: site.name.to_string(),
                unit: unit(site.is_event),
                is_rate: !site.is_event,
                curves: curves(index),
            }
        });
    Ok(sites.collect())
}

/// Evenly spaced on a log axis, and ending at all the runs.
fn checkpoints(runs: usize) -> Vec<usize> {
    let first = FIRST_CHECKPOINT.min(runs.div_ceil(2)).max(1) as f64;
    let factor = (runs as f64 / first).powf(1.0 / f64::from(CHECKPOINTS));
    let mut checkpoints = Vec::from_iter(
        (0..=CHECKPOINTS).map(|power| (first * factor.powi(power)).round() as usize),
    );
    checkpoints.dedup();
    checkpoints.retain(|&checkpoint| checkpoint <= runs);
    checkpoints
}

impl Curves {
    fn is_dense(&self, curve: &Curve) -> bool {
        self.categories.is_empty() && curve.len() > MAX_DOTS
    }

    fn draw_site(
        &self,
        canvas: &mut Canvas,
        cell: Rect,
        site: &SiteCurves,
        x: &Axis,
        style: &Style,
    ) {
        let visible =
            |curve: &Curve| Curve::from_iter(curve.iter().copied().filter(|&(at, _)| x.holds(at)));
        let curves: Vec<_> = site.curves.iter().map(visible).collect();
        let marks = || curves.iter().flatten().map(|&(_, mark)| mark);
        if let Some(reason) = absence(marks()) {
            return draw_absent(canvas, cell, &site.name, reason);
        }
        let values = marks().flat_map(Mark::extent);
        let has_bound = marks().any(|mark| matches!(mark, Mark::Below(_)));
        let (y, y_label) = match self
            .reach
            .as_ref()
            .is_some_and(|reach| std::ptr::eq(reach, site))
        {
            true => (
                Axis::of_values(values.chain([0.0]), None, None).whole(),
                site.unit,
            ),
            false => (
                Axis::of_values(
                    values,
                    style.y_limits,
                    style.log.or(has_bound.then_some(true)),
                ),
                style.y_label(site.unit),
            ),
        };
        let labels = Labels {
            title: &site.name,
            x: style.x_label(&self.along),
            y: y_label,
        };
        let panel = Panel::frame(
            canvas,
            cell,
            labels,
            x.clone(),
            if site.is_rate { y.up_to_one() } else { y },
        );

        // Series stand a little apart, so that none hides another.
        let spacing = match self.categories.len() {
            0 => (0.06 * panel.area.width() / curves.len() as f64).min(3.0),
            slots => (panel.area.width() / (slots * (curves.len() + 1)) as f64).min(9.0),
        };
        for (series, curve) in curves.iter().enumerate() {
            let (colour, is_dense) = (style.colour(series), self.is_dense(curve));
            let shift = spacing * (series as f64 - (curves.len() - 1) as f64 / 2.0);
            let panel = panel.shifted(if is_dense { 0.0 } else { shift });
            if self.categories.is_empty() {
                join(canvas, &panel, curve, colour, is_dense);
            }
            mark(canvas, &panel, curve, colour, is_dense);
        }
    }
}

impl Chart for Curves {
    fn len(&self) -> usize {
        self.sites.len()
    }

    fn layout(&self, shown: usize, width: f64) -> Layout {
        Layout::new(shown + usize::from(self.reach.is_some()), width)
    }

    fn legend(&self, shown: usize, style: &Style) -> Legend {
        let curves = || self.sites[..shown].iter().flat_map(|site| &site.curves);
        let marks = curves()
            .flat_map(|curve| marked(curve, self.is_dense(curve)))
            .map(|(_, mark)| mark);
        let mut legend =
            Legend::of_series(&self.series, style).explaining(&meanings(LOWER), marks, LOWER);
        if curves().any(|curve| {
            self.is_dense(curve) && curve.iter().any(|(_, mark)| mark.interval().is_some())
        }) {
            legend.explain(Marker::Dash, "rate, in a band of 95% intervals");
        }
        legend
    }

    fn draw(&self, canvas: &mut Canvas, area: Rect, shown: usize, style: &Style) {
        // Where space is short, a site matters more than the runs that reach it.
        let reach = self
            .reach
            .iter()
            .filter(|_| self.least_height(shown, area.width()) <= area.height());
        let sites: Vec<_> = self.sites[..shown].iter().chain(reach).collect();
        let x = match self.categories.is_empty() {
            true => {
                let points = sites.iter().flat_map(|site| site.curves.iter().flatten());
                Axis::of_positions(points.map(|&(x, _)| x).collect(), style.x_limits)
            }
            false => Axis::of_categories(&self.categories),
        };
        let layout = Layout::new(sites.len(), area.width());
        for (index, site) in sites.into_iter().enumerate() {
            self.draw_site(canvas, layout.cell(area, index), site, &x, style);
        }
    }
}
