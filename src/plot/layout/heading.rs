//! A figure's heading: its title, what was run, and what the colours and markers mean.

use plotters::style::RGBColor;

use super::canvas::{Canvas, FAINT_INK, INK, MARGIN, Marker, Pen, Point};
use super::mark::Mark;
use crate::plot::style::Style;

const TITLE: Pen = Pen::new(20.0, INK);
const LINE: f64 = 19.0;

/// A marker, its colour and what it stands for.
type Entry = (Marker, RGBColor, String);

/// The meanings of a figure's colours, and on a new line those of its markers.
#[derive(Default)]
pub(crate) struct Legend {
    colours: Vec<Entry>,
    markers: Vec<Entry>,
}

impl Legend {
    pub fn of_series(labels: &[String], style: &Style) -> Self {
        let mut legend = Self::default();
        for (series, label) in labels.iter().enumerate().filter(|it| !it.1.is_empty()) {
            legend.add_colour(Marker::Square, style.colour(series), label);
        }
        legend
    }

    pub fn add_colour(&mut self, marker: Marker, colour: RGBColor, meaning: &str) {
        self.colours.push((marker, colour, meaning.to_owned()));
    }

    pub fn add_marker(&mut self, marker: Marker, meaning: &str) {
        self.markers.push((marker, FAINT_INK, meaning.to_owned()));
    }

    /// Adds the meanings of the markers that these marks use. `lower` points to smaller values.
    pub fn explain(
        &mut self,
        meanings: &[(Marker, &str)],
        marks: impl Iterator<Item = Mark>,
        lower: Point,
    ) {
        let used = Vec::from_iter(marks.filter_map(|mark| Some(mark.marker(lower)?.0)));
        for &(marker, meaning) in meanings.iter().filter(|(marker, _)| used.contains(marker)) {
            self.add_marker(marker, meaning);
        }
    }
}

/// Draws a heading at the top of the canvas, and gives its height, which is at most `room`.
pub(crate) fn draw(
    canvas: &mut Canvas,
    title: &str,
    subtitle: &str,
    legend: Legend,
    (width, room): Point,
) -> f64 {
    let across = width - 2.0 * MARGIN;
    canvas.text(title, (MARGIN, 22.0), TITLE, across);

    // Clauses and entries wrap like words. The subtitle comes first, because it says what is left out.
    let clauses = subtitle.split_inclusive("; ");
    let clauses = Vec::from_iter(clauses.map(|clause| (None, clause.trim_end().to_owned())));
    let item = |(marker, colour, label): Entry| (Some((marker, colour)), label);
    let entries = [legend.colours, legend.markers].map(|line| line.into_iter().map(item).collect());
    let mut y = 26.0;
    for line in [clauses].into_iter().chain(entries) {
        let mut x = width;
        for (symbol, label) in line {
            let (indent, gap, pen) = match symbol {
                Some(_) => (16.0, 18.0, Pen::PLAIN),
                None => (0.0, 4.0, Pen::FAINT),
            };
            let label = pen.fitted(&label, across - indent);
            let needed = indent + pen.width(&label);
            if x + needed > width - MARGIN {
                if y + 2.0 * LINE > room {
                    return y + LINE;
                }
                (x, y) = (MARGIN, y + LINE);
            }
            if let Some((marker, colour)) = symbol {
                canvas.marker(marker, (x + 5.0, y), colour);
            }
            canvas.text(&label, (x + indent, y), pen, across);
            x += needed + gap;
        }
    }
    y + LINE
}
