//! Rates over two keys as colours: a panel for each site, with its own scale.

use branchstat_base::format::{rate, significant};
use branchstat_base::invalid;
use plotters::style::{RGBColor, WHITE};
use rayon::prelude::*;

use super::input::{ChartInput, MAX_CATEGORIES, categories, choose_sites};
use super::{Chart, Content};
use crate::Result;
use crate::plot::layout::axis::{Axis, RATES};
use crate::plot::layout::canvas::{Canvas, INK, Marker, Pen, Rect};
use crate::plot::layout::heading::Legend;
use crate::plot::layout::mark::{Mark, absence};
use crate::plot::layout::panel::{Heights, Labels, MAX_PANELS, Panel, Slots, draw_caption};
use crate::plot::style::{Limits, Style};
use crate::results::{Bins, Key, SiteName};

const NO_HITS: RGBColor = RGBColor(0xdd, 0xdd, 0xdd);
const SCALE_WIDTH: f64 = 62.0;
const SCALE_STEPS: u32 = 24;

struct HeatMaps {
    keys: [AxisKey; 2],
    maps: Vec<HeatMap>,
}

/// The key along one axis, with the label and the value of each of its levels.
struct AxisKey {
    name: String,
    labels: Vec<String>,
    positions: Vec<Option<f64>>,
}

struct HeatMap {
    site: SiteName,
    /// The levels of both keys, and the estimate there.
    tiles: Vec<([usize; 2], Mark)>,
}

pub(crate) fn over_keys(input: &ChartInput, keys: [&str; 2], named: &[String]) -> Result<Content> {
    let [x, y] = keys.map(|request| match input.key(request)? {
        key if key.levels.is_numeric() && key.levels.len() > MAX_CATEGORIES => {
            key.binned(&Bins::Equal(MAX_CATEGORIES / 2))
        }
        key => Ok(key),
    });
    let both = [x?, y?];
    let [x, y] = both.each_ref().map(Key::name);
    if x == y {
        return Err(invalid!(
            "a heat map needs two different keys, not `{x}` twice"
        ));
    }
    let topic = format!("rate over {x} and {y}");
    let subtitle = input.subtitle(&input.keys_without(&[x, y])?, &both);
    let keys = [AxisKey::of(&both[0])?, AxisKey::of(&both[1])?];
    let tallies = input.tallies(both.into())?;
    let map = |site: usize| {
        let tile = |group| {
            let levels = [0, 1].map(|key| tallies.groups.level(group, key));
            (tallies.has(group, site)).then(|| (levels, Mark::of(&tallies, group, site)))
        };
        let groups = (0..tallies.groups.len()).into_par_iter();
        HeatMap {
            site: tallies.sites[site].clone(),
            tiles: groups.filter_map(tile).collect(),
        }
    };
    let sites = choose_sites(&tallies, named, MAX_PANELS)?;
    let maps = sites.into_iter().map(map).collect();
    Ok(input.content(&topic, subtitle, HeatMaps { keys, maps }, named))
}

impl AxisKey {
    fn of(key: &Key) -> Result<Self> {
        let (positions, mut labels) = (key.levels.positions()?, categories(&key.levels)?);
        // A bin is labelled with its median, since both its ends would not fit.
        for (label, position) in labels.iter_mut().zip(&positions) {
            if let (Some(median), Some(_)) = (position, &key.levels.ranges) {
                *label = significant(*median, 3);
            }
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
            let position = limits.zip(self.positions[level]);
            position.is_none_or(|((low, high), x)| (low..=high).contains(&x))
        };
        let levels = Vec::from_iter((0..self.labels.len()).filter(is_kept));
        let labels = Vec::from_iter(levels.iter().map(|&level| self.labels[level].clone()));
        (levels, Axis::of_categories(&labels))
    }
}

impl HeatMaps {
    fn draw_map(&self, canvas: &mut Canvas, mut slot: Rect, map: &HeatMap, style: &Style) {
        if let Some(reason) = absence(map.tiles.iter().map(|&(_, mark)| mark)) {
            return draw_caption(canvas, slot, &map.site.name, reason);
        }
        let [across, up] = &self.keys;
        let ((columns, x), (rows, y)) = (across.within(style.x_limits), up.within(style.y_limits));
        let tiles = Vec::from_iter(map.tiles.iter().filter_map(|([column, row], mark)| {
            let column = columns.binary_search(column).ok()? as f64;
            Some((column, rows.binary_search(row).ok()? as f64, *mark))
        }));
        let values = Vec::from_iter(tiles.iter().filter_map(|&(.., mark)| coloured_value(mark)));
        let scale = Axis::of_values(values.iter().copied(), None, style.log);

        slot.right -= SCALE_WIDTH;
        let labels = Labels::new(&map.site.name, [&across.name, &up.name], style);
        let panel = Panel::frame(canvas, slot, labels, x, y);
        for (column, row, mark) in tiles {
            let shade = |value| style.shade(scale.pixel(value));
            let (colour, words) = match (coloured_value(mark), mark) {
                (Some(value @ ..0.99), _) => (shade(value), significant(value, 2)),
                (Some(value), _) => (shade(value), rate(value)),
                (_, Mark::Below(bound)) => (NO_HITS, format!("<{}", significant(bound, 2))),
                _ => continue,
            };
            let (left, bottom) = panel.point(column - 0.5, row - 0.5);
            let (right, top) = panel.point(column + 0.5, row + 0.5);
            draw_tile(
                canvas,
                Rect::new([left, right], [top, bottom]),
                colour,
                &words,
            );
        }
        if !values.is_empty() {
            let (unit, scale) = match map.site.is_event {
                true => ("per run", scale),
                false => ("rate", scale.within(RATES)),
            };
            let Rect {
                top, right, bottom, ..
            } = panel.area;
            let bar = Rect::new([right + 6.0, right + 14.0], [top, bottom]);
            draw_scale(canvas, bar, scale, style);
            canvas.text(unit, (bar.left, slot.top + 30.0), Pen::FAINT, SCALE_WIDTH);
        }
    }
}

fn coloured_value(mark: Mark) -> Option<f64> {
    mark.value().filter(|&value| value > 0.0)
}

/// Draws a tile, with its value in words if a typical value would fit.
fn draw_tile(canvas: &mut Canvas, tile: Rect, colour: RGBColor, words: &str) {
    canvas.tile(tile, colour);
    let RGBColor(red, green, blue) = colour;
    let lightness = 0.299 * f64::from(red) + 0.587 * f64::from(green) + 0.114 * f64::from(blue);
    let pen = Pen::new(11.0, if lightness > 128.0 { INK } else { WHITE });
    if tile.width() > pen.width("<8.8e-88") - 4.0 && tile.height() > pen.size {
        let centre = (
            tile.left.midpoint(tile.right),
            tile.top.midpoint(tile.bottom),
        );
        canvas.centred(words, centre, pen, tile);
    }
}

fn draw_scale(canvas: &mut Canvas, bar: Rect, scale: Axis, style: &Style) {
    for step in 0..SCALE_STEPS {
        let [low, high] = [step, step + 1].map(|step| f64::from(step) / f64::from(SCALE_STEPS));
        let [top, bottom] = [high, low].map(|fraction| bar.bottom - fraction * bar.height());
        canvas.tile(Rect { top, bottom, ..bar }, style.shade((low + high) / 2.0));
    }
    let pen = Pen::new(12.0, INK);
    for (y, label) in scale.between(bar.bottom, bar.top).ticks(|_| 24.0) {
        canvas.text(&label, (bar.right + 4.0, y), pen, SCALE_WIDTH - 8.0);
    }
}

/// Fewer heat maps fit in a row than other panels, since each has its scale beside it.
fn slots(shown: usize, width: f64) -> Slots {
    Slots::new(shown, width * 0.7)
}

impl Chart for HeatMaps {
    fn len(&self) -> usize {
        self.maps.len()
    }

    fn heights(&self, shown: usize, width: f64) -> Heights {
        slots(shown, width).heights()
    }

    fn legend(&self, shown: usize, _: &Style) -> Legend {
        let mut tiles = self.maps[..shown].iter().flat_map(|map| &map.tiles);
        let mut legend = Legend::default();
        if tiles.any(|(_, mark)| matches!(mark, Mark::Below(_))) {
            let meaning = "no hits, with the bound if visits were independent";
            legend.add_colour(Marker::Square, NO_HITS, meaning);
        }
        legend
    }

    fn draw(&self, canvas: &mut Canvas, area: Rect, shown: usize, style: &Style) {
        let slots = slots(shown, area.width()).in_area(area);
        for (map, slot) in self.maps[..shown].iter().zip(slots) {
            self.draw_map(canvas, slot, map, style);
        }
    }
}
