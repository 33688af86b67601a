//! Rates over two keys as colours: a panel for each site, with its own scale.

use branchstat_base::format::{rate, significant};
use branchstat_base::invalid;
use plotters::style::RGBColor;
use plotters::style::text_anchor::HPos;
use rayon::prelude::*;

use super::counted::Counted;
use super::grid::{MAX_CATEGORIES, categories, subtitle};
use super::{Chart, Content, choose_sites};
use crate::Result;
use crate::plot::layout::axis::Axis;
use crate::plot::layout::canvas::{
    Canvas, FAINT_INK, INK, Marker, Rect, TEXT_SIZE, fitted, text_width,
};
use crate::plot::layout::heading::Legend;
use crate::plot::layout::mark::{Mark, absence};
use crate::plot::layout::panel::{Labels, Layout, MAX_PANELS, Panel, draw_absent};
use crate::plot::style::{Limits, Style};
use crate::results::{Bins, Key};

const NO_HITS: RGBColor = RGBColor(0xdd, 0xdd, 0xdd);
const SCALE_WIDTH: f64 = 62.0;
const SCALE_STEPS: u32 = 24;
const SMALL_TEXT: f64 = 11.0;

struct HeatMaps {
    sides: [Side; 2],
    sites: Vec<HeatMap>,
}

/// One of the two keys.
struct Side {
    name: String,
    labels: Vec<String>,
    positions: Vec<Option<f64>>,
}

struct HeatMap {
    name: String,
    is_event: bool,
    /// The levels of both keys, and the estimate there.
    tiles: Vec<([usize; 2], Mark)>,
}

pub(crate) fn over_keys(
    counted: &Counted,
    requests: [&str; 2],
    named: &[String],
) -> Result<Content> {
    let [x, y] = requests.map(|request| match counted.key(request)? {
        key if key.levels.is_numeric() && key.levels.len() > MAX_CATEGORIES => {
            key.binned(&Bins::Equal(MAX_CATEGORIES / 2))
        }
        key => Ok(key),
    });
    let (x, y) = (x?, y?);
    if x.name() == y.name() {
        return Err(invalid!(
            "a heat map needs two different keys, not `{}` twice",
            x.name()
        ));
    }
    let pooled = counted.keys_without(&[x.name(), y.name()])?;
    let subtitle = subtitle(counted, &pooled, &[&x, &y]);
    let sides = [Side::of(&x)?, Side::of(&y)?];
    let tallies = counted.tallies(vec![x, y])?;
    let map = |site: usize| {
        let groups = (0..tallies.groups.len())
            .into_par_iter()
            .filter(|&group| tallies.has(group, site));
        let tile = |group| {
            (
                [0, 1].map(|key| tallies.groups.level(group, key)),
                Mark::of(&tallies, group, site),
            )
        };
        let name = &tallies.sites[site];
        HeatMap {
            name: name.name.to_string(),
            is_event: name.is_event,
            tiles: groups.map(tile).collect(),
        }
    };
    let sites = choose_sites(&tallies, named, MAX_PANELS)?
        .into_iter()
        .map(map)
        .collect();
    Ok(Content::new(
        HeatMaps { sides, sites },
        subtitle,
        &tallies,
        named,
    ))
}

impl Side {
    fn of(key: &Key) -> Result<Self> {
        let positions = key.levels.positions()?;
        let mut labels = categories(&key.levels)?;
        // A bin goes by its median, as its ends would not fit.
        for (label, position) in labels
            .iter_mut()
            .zip(&positions)
            .filter(|_| key.levels.ranges.is_some())
        {
            *label = position.map_or(label.clone(), |median| significant(median, 3));
        }
        Ok(Self {
            name: key.name().to_owned(),
            labels,
            positions,
        })
    }

    /// The levels within the limits, and their axis.
    fn within(&self, limits: Option<Limits>) -> (Vec<usize>, Axis) {
        let is_kept = |&level: &usize| {
            limits
                .zip(self.positions[level])
                .is_none_or(|((low, high), x)| (low..=high).contains(&x))
        };
        let levels: Vec<_> = (0..self.labels.len()).filter(is_kept).collect();
        let labels: Vec<_> = levels
            .iter()
            .map(|&level| self.labels[level].clone())
            .collect();
        (levels, Axis::of_categories(&labels))
    }
}

impl HeatMaps {
    fn draw_site(&self, canvas: &mut Canvas, cell: Rect, site: &HeatMap, style: &Style) {
        if let Some(reason) = absence(site.tiles.iter().map(|&(_, mark)| mark)) {
            return draw_absent(canvas, cell, &site.name, reason);
        }
        let [across, up] = &self.sides;
        let ((columns, x), (rows, y)) = (across.within(style.x_limits), up.within(style.y_limits));
        let place = |[column, row]: [usize; 2]| {
            Some((
                columns.binary_search(&column).ok()? as f64,
                rows.binary_search(&row).ok()? as f64,
            ))
        };
        let tiles: Vec<_> = site
            .tiles
            .iter()
            .filter_map(|&(levels, mark)| Some((place(levels)?, mark)))
            .collect();
        let values: Vec<_> = tiles
            .iter()
            .filter_map(|&(_, mark)| coloured_value(mark))
            .collect();
        let scale = Axis::of_values(values.iter().copied(), None, style.log);

        let labels = Labels {
            title: &site.name,
            x: style.x_label(&across.name),
            y: style.y_label(&up.name),
        };
        let panel = Panel::frame(
            canvas,
            Rect {
                right: cell.right - SCALE_WIDTH,
                ..cell
            },
            labels,
            x,
            y,
        );
        for ((column, row), mark) in tiles {
            let ((left, bottom), (right, top)) = (
                panel.point(column - 0.5, row - 0.5),
                panel.point(column + 0.5, row + 0.5),
            );
            let (colour, words) = match (coloured_value(mark), mark) {
                (Some(value), _) => (
                    style.shade(scale.pixel(value)),
                    if value < 0.99 {
                        significant(value, 2)
                    } else {
                        rate(value)
                    },
                ),
                (_, Mark::Below(bound)) => (NO_HITS, format!("<{}", significant(bound, 2))),
                _ => continue,
            };
            let tile = Rect {
                left,
                top,
                right,
                bottom,
            };
            canvas.tile(tile, colour);
            if tile.width() > text_width("<8.8e-88", SMALL_TEXT) - 4.0
                && tile.width() > text_width(&words, SMALL_TEXT)
                && tile.height() > SMALL_TEXT
            {
                canvas.text(
                    &words,
                    ((left + right) / 2.0, (top + bottom) / 2.0),
                    HPos::Center,
                    SMALL_TEXT,
                    ink_on(colour),
                );
            }
        }
        if !values.is_empty() {
            let bar = Rect {
                left: panel.area.right + 6.0,
                right: panel.area.right + 14.0,
                ..panel.area
            };
            draw_scale(
                canvas,
                bar,
                if site.is_event {
                    scale
                } else {
                    scale.up_to_one()
                },
                style,
            );
            let unit = if site.is_event { "per run" } else { "rate" };
            canvas.text(
                unit,
                (bar.left, cell.top + 30.0),
                HPos::Left,
                TEXT_SIZE,
                FAINT_INK,
            );
        }
    }
}

fn coloured_value(mark: Mark) -> Option<f64> {
    match mark {
        Mark::Value { value, .. } if value > 0.0 => Some(value),
        _ => None,
    }
}

fn draw_scale(canvas: &mut Canvas, bar: Rect, scale: Axis, style: &Style) {
    for step in 0..SCALE_STEPS {
        let [low, high] = [step, step + 1].map(|step| f64::from(step) / f64::from(SCALE_STEPS));
        let (top, bottom) = (
            bar.bottom - high * bar.height(),
            bar.bottom - low * bar.height(),
        );
        canvas.tile(Rect { top, bottom, ..bar }, style.shade((low + high) / 2.0));
    }
    for (y, label) in scale.between(bar.bottom, bar.top).ticks(|_| 24.0) {
        let label = fitted(&label, 12.0, SCALE_WIDTH - 8.0);
        canvas.text(&label, (bar.right + 4.0, y), HPos::Left, 12.0, INK);
    }
}

fn ink_on(RGBColor(red, green, blue): RGBColor) -> RGBColor {
    let lightness = 0.299 * f64::from(red) + 0.587 * f64::from(green) + 0.114 * f64::from(blue);
    if lightness > 128.0 {
        INK
    } else {
        plotters::style::WHITE
    }
}

impl Chart for HeatMaps {
    fn len(&self) -> usize {
        self.sites.len()
    }

    fn layout(&self, shown: usize, width: f64) -> Layout {
        // Each panel needs room for its scale too.
        Layout::new(shown, width * 0.7)
    }

    fn legend(&self, shown: usize, _: &Style) -> Legend {
        let mut marks = self.sites[..shown]
            .iter()
            .flat_map(|site| &site.tiles)
            .map(|&(_, mark)| mark);
        let has_zero =
            marks.any(|mark| !matches!(mark, Mark::Absent(_)) && coloured_value(mark).is_none());
        let meaning = "no hits, with the bound if visits were independent";
        Legend(vec![Vec::from_iter(
            has_zero.then(|| (Marker::Square, NO_HITS, meaning.to_owned())),
        )])
    }

    fn draw(&self, canvas: &mut Canvas, area: Rect, shown: usize, style: &Style) {
        let layout = self.layout(shown, area.width());
        for (index, site) in self.sites[..shown].iter().enumerate() {
            self.draw_site(canvas, layout.cell(area, index), site, style);
        }
    }
}
