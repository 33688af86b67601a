//! A figure's heading: its title, what was run, and what the colours and markers mean.

use plotters::style::RGBColor;
use plotters::style::text_anchor::HPos;

use super::canvas::{Canvas, FAINT_INK, INK, MARGIN, Marker, Point, TEXT_SIZE, fitted, text_width};
use super::mark::Mark;
use crate::plot::style::Style;

const TITLE_SIZE: f64 = 20.0;
const LINE: f64 = 19.0;

/// Lines of keys.
#[derive(Default)]
pub(crate) struct Legend(pub Vec<Vec<(Marker, RGBColor, String)>>);

impl Legend {
    pub fn of_series(series: &[String], style: &Style) -> Self {
        let named = series
            .iter()
            .enumerate()
            .filter(|(_, label)| !label.is_empty());
        Self(vec![
            named
                .map(|(index, label)| (Marker::Square, style.colour(index), label.clone()))
                .collect(),
        ])
    }

    /// Adds the meanings of those markers that are used.
    pub fn explaining(
        mut self,
        meanings: &[(Marker, &str)],
        marks: impl Iterator<Item = Mark>,
        lower: Point,
    ) -> Self {
        let used: Vec<_> = marks
            .filter_map(|mark| Some(mark.marker(lower)?.0))
            .collect();
        self.0.push(Vec::new());
        for &(marker, meaning) in meanings.iter().filter(|(marker, _)| used.contains(marker)) {
            self.explain(marker, meaning);
        }
        self
    }

    pub fn explain(&mut self, marker: Marker, meaning: &str) {
        if let Some(line) = self.0.last_mut() {
            line.push((marker, FAINT_INK, meaning.to_owned()));
        }
    }
}

/// Draws from the top of the canvas, and gives the height taken, which is at most `room`.
pub(crate) fn draw(
    canvas: &mut Canvas,
    title: &str,
    notes: &str,
    legend: Legend,
    (width, room): Point,
) -> f64 {
    let across = width - 2.0 * MARGIN;
    canvas.text(
        &fitted(title, TITLE_SIZE, across),
        (MARGIN, 22.0),
        HPos::Left,
        TITLE_SIZE,
        INK,
    );

    // Items flow like words. The notes come first, because they say what is left out.
    let mut y = 26.0;
    let notes = notes
        .split_inclusive("; ")
        .map(|note| (None, note.trim_end().to_owned()));
    let keys = legend.0.into_iter().map(|line| {
        Vec::from_iter(
            line.into_iter()
                .map(|(marker, colour, label)| (Some((marker, colour)), label)),
        )
    });
    for line in [notes.collect()].into_iter().chain(keys) {
        let mut x = width;
        for (key, label) in line {
            let (indent, gap, ink) = if key.is_some() {
                (16.0, 18.0, INK)
            } else {
                (0.0, 4.0, FAINT_INK)
            };
            let label = fitted(&label, TEXT_SIZE, across - indent);
            let needed = indent + text_width(&label, TEXT_SIZE);
            if x + needed > width - MARGIN {
                if y + 2.0 * LINE > room {
                    return y + LINE;
                }
                (x, y) = (MARGIN, y + LINE);
            }
            if let Some((marker, colour)) = key {
                canvas.marker(marker, (x + 5.0, y), colour);
            }
            canvas.text(&label, (x + indent, y), HPos::Left, TEXT_SIZE, ink);
            x += needed + gap;
        }
    }
    y + LINE
}
