//! A figure's heading: its title, what was run, and what the colours and markers mean.

use plotters::style::RGBColor;
use plotters::style::text_anchor::HPos;

use super::canvas::{
    COLOURS, Canvas, FAINT_INK, INK, Marker, Point, TEXT_SIZE, fitted, text_width,
};
use super::grid::{Grid, Mark};
use super::{forest, panels};

pub(super) const MARGIN: f64 = 16.0;
const TITLE_SIZE: f64 = 20.0;
const LINE: f64 = 19.0;

pub(super) struct Heading {
    title: String,
    subtitle: String,
    keys: Vec<(Point, Marker, RGBColor, String)>,
}

impl Mark {
    /// `lower` is the direction of smaller values.
    pub fn marker(self, lower: Point) -> Option<(Marker, f64)> {
        match self {
            Self::Value {
                value,
                is_sound: true,
                ..
            } => Some((Marker::Dot, value)),
            Self::Value { value, .. } => Some((Marker::Ring, value)),
            Self::Below(bound) => Some((Marker::Arrow(lower), bound)),
            Self::Absent(_) => None,
        }
    }
}

impl Heading {
    pub fn new(title: &str, grid: &Grid, width: f64) -> Self {
        let (most, lower) = match grid.along {
            Some(_) => (panels::MAX_SITES, panels::LOWER),
            None => (forest::MAX_SITES, forest::LOWER),
        };
        let shown = grid.shown(most);
        let mut subtitle = grid.subtitle.clone();
        if shown.len() < grid.sites.len() {
            subtitle += &format!("; {} of {} sites", shown.len(), grid.sites.len());
        }

        let colours = grid
            .series
            .iter()
            .zip(COLOURS)
            .filter(|(label, _)| !label.is_empty());
        let colours: Vec<_> = colours
            .map(|(label, colour)| (Marker::Dot, colour, label.as_str()))
            .collect();
        let meanings = [
            (Marker::Dot, "rate and 95% interval"),
            (Marker::Ring, "too few runs that differ"),
            (
                Marker::Arrow(lower),
                "no hits: bound if visits were independent",
            ),
        ];
        let is_used = |marker| {
            let mut marks = shown
                .iter()
                .filter(|site| !site.is_event)
                .flat_map(|site| site.marks());
            marks.any(|mark| mark.marker(lower).is_some_and(|(own, _)| own == marker))
        };
        let meanings = meanings.into_iter().filter(|&(marker, _)| is_used(marker));
        let meanings = meanings
            .map(|(marker, meaning)| (marker, FAINT_INK, meaning))
            .collect();

        let room = width - 2.0 * MARGIN;
        let (mut keys, mut y) = (Vec::new(), 46.0);
        for line in [colours, meanings] {
            let mut x = width;
            for (marker, colour, label) in line {
                let label = fitted(label, TEXT_SIZE, room - 16.0);
                let needed = 16.0 + text_width(&label, TEXT_SIZE);
                if x + needed > width - MARGIN {
                    (x, y) = (MARGIN, y + LINE);
                }
                keys.push(((x, y), marker, colour, label));
                x += needed + 18.0;
            }
        }
        Self {
            title: fitted(title, TITLE_SIZE, room),
            subtitle: fitted(&subtitle, TEXT_SIZE, room),
            keys,
        }
    }

    pub fn height(&self) -> f64 {
        self.keys.last().map_or(46.0, |((_, y), ..)| *y) + LINE
    }

    pub fn draw(&self, canvas: &mut Canvas) {
        canvas.text(&self.title, (MARGIN, 22.0), HPos::Left, TITLE_SIZE, INK);
        canvas.text(
            &self.subtitle,
            (MARGIN, 44.0),
            HPos::Left,
            TEXT_SIZE,
            FAINT_INK,
        );
        for &((x, y), marker, colour, ref label) in &self.keys {
            canvas.marker(marker, (x + 5.0, y), colour);
            canvas.text(label, (x + 16.0, y), HPos::Left, TEXT_SIZE, INK);
        }
    }
}
