//! A row for each site, and in it an interval for each group: rates, or ratios of rates.

use plotters::style::text_anchor::HPos;

use super::Chart;
use crate::plot::layout::axis::Axis;
use crate::plot::layout::canvas::{
    Canvas, FAINT_INK, INK, MARGIN, Marker, Point, RULE, Rect, TEXT_SIZE, fitted, text_width,
};
use crate::plot::layout::heading::Legend;
use crate::plot::layout::mark::{Mark, meanings};
use crate::plot::style::Style;

pub(crate) const LOWER: Point = (-1.0, 0.0);
const AXIS_HEIGHT: f64 = 48.0;
/// A plot with more rows than this has its scale above as well as below.
const LONG_FROM: usize = 25;
const RATIO_MEANINGS: [(Marker, &str); 4] = [
    (Marker::Dot, "changed, with 95% interval"),
    (Marker::Ring, "no clear change"),
    (Marker::Arrow(LOWER), "no hits in B: upper bound"),
    (Marker::Arrow((1.0, 0.0)), "no hits in A: lower bound"),
];

pub(crate) struct Forest {
    pub series: Vec<String>,
    pub rows: Vec<Row>,
    pub is_ratio: bool,
}

pub(crate) struct Row {
    pub name: String,
    /// One for each series.
    pub marks: Vec<Mark>,
    /// Stands in place of marks that cannot be drawn.
    pub words: Option<String>,
}

impl Forest {
    fn marks(&self, shown: usize) -> impl Iterator<Item = Mark> {
        let drawn = self.rows[..shown].iter().filter(|row| row.words.is_none());
        drawn.flat_map(|row| row.marks.iter().copied())
    }

    fn axis(&self, shown: usize, style: &Style) -> Axis {
        let values = self.marks(shown).flat_map(Mark::extent);
        match self.is_ratio {
            true => Axis::of_values(
                values.chain([0.9, 1.1]),
                style.x_limits,
                style.log.or(Some(true)),
            ),
            false => Axis::of_values(values, style.x_limits, style.log).up_to_one(),
        }
    }
}

impl Chart for Forest {
    fn len(&self) -> usize {
        self.rows.len()
    }

    fn height(&self, shown: usize, _: f64) -> f64 {
        let row = (12.0 + 11.0 * self.series.len() as f64).max(24.0);
        (row * shown as f64).max(60.0) + AXIS_HEIGHT
    }

    fn least_height(&self, shown: usize, _: f64) -> f64 {
        (5.0 * self.series.len() as f64).max(15.0) * shown as f64 + AXIS_HEIGHT
    }

    fn legend(&self, shown: usize, style: &Style) -> Legend {
        let meanings = if self.is_ratio {
            RATIO_MEANINGS.to_vec()
        } else {
            meanings(LOWER)
        };
        Legend::of_series(&self.series, style).explaining(&meanings, self.marks(shown), LOWER)
    }

    fn draw(&self, canvas: &mut Canvas, area: Rect, shown: usize, style: &Style) {
        let rows = &self.rows[..shown];
        let names = rows
            .iter()
            .map(|row| row.name.as_str())
            .chain(style.y_label.as_deref());
        let widest = names
            .map(|name| text_width(name, TEXT_SIZE))
            .fold(0.0, f64::max);
        let widest = widest.min(area.width() * 0.4);
        let (left, right) = (
            area.left + MARGIN + widest + 12.0,
            area.right - 2.0 * MARGIN,
        );
        let is_long = shown > LONG_FROM;
        let (top, bottom) = (
            area.top + if is_long { 18.0 } else { 0.0 },
            area.bottom - AXIS_HEIGHT,
        );

        let axis = self.axis(shown, style).between(left, right);
        if self.marks(shown).next().is_some() {
            for (x, label) in axis.ticks(|label| text_width(label, TEXT_SIZE) + 24.0) {
                canvas.line([(x, top), (x, bottom)], RULE, 1.0);
                canvas.centred(&label, (x, bottom + 12.0), area, INK);
                if is_long {
                    canvas.centred(&label, (x, top - 11.0), area, INK);
                }
            }
            if self.is_ratio && axis.holds(1.0) {
                canvas.line(
                    [(axis.pixel(1.0), top), (axis.pixel(1.0), bottom)],
                    FAINT_INK,
                    1.0,
                );
            }
        }
        let unit = if self.is_ratio {
            "rate in B over rate in A"
        } else {
            "hits per visit"
        };
        let unit = fitted(style.x_label(unit), TEXT_SIZE, right - left);
        canvas.text(
            &unit,
            ((left + right) / 2.0, bottom + 32.0),
            HPos::Center,
            TEXT_SIZE,
            FAINT_INK,
        );
        let kind = fitted(style.y_label(""), TEXT_SIZE, widest);
        canvas.text(
            &kind,
            (left - 12.0, bottom + 32.0),
            HPos::Right,
            TEXT_SIZE,
            FAINT_INK,
        );

        let height = (bottom - top) / shown.max(1) as f64;
        for (index, row) in rows.iter().enumerate() {
            let upper = top + height * index as f64;
            let middle = upper + height / 2.0;
            canvas.line([(area.left + MARGIN, upper), (right, upper)], RULE, 1.0);
            canvas.text(
                &fitted(&row.name, TEXT_SIZE, widest),
                (left - 12.0, middle),
                HPos::Right,
                TEXT_SIZE,
                INK,
            );
            match &row.words {
                Some(words) => {
                    let words = fitted(words, TEXT_SIZE, right - left - 8.0);
                    canvas.text(
                        &words,
                        (left + 8.0, middle),
                        HPos::Left,
                        TEXT_SIZE,
                        FAINT_INK,
                    );
                }
                None => draw_marks(
                    canvas,
                    &row.marks,
                    Rect {
                        left,
                        top: upper,
                        right,
                        bottom: upper + height,
                    },
                    &axis,
                    style,
                ),
            }
        }
        canvas.line(
            [(area.left + MARGIN, bottom), (right, bottom)],
            FAINT_INK,
            1.0,
        );
    }
}

fn draw_marks(canvas: &mut Canvas, marks: &[Mark], row: Rect, axis: &Axis, style: &Style) {
    const SMALL_TEXT: f64 = 11.0;
    let spacing = row.height() / (marks.len() as f64 + 1.0);
    for (series, &mark) in marks.iter().enumerate() {
        let (y, colour) = (
            row.top + spacing * (series as f64 + 1.0),
            style.colour(series),
        );
        if let Some(ends) = mark.interval() {
            canvas.line(
                [(axis.pixel(ends.low), y), (axis.pixel(ends.high), y)],
                colour,
                2.0,
            );
        }
        match (mark, mark.marker(LOWER)) {
            (_, Some((marker, value))) if axis.holds(value) => {
                canvas.marker(marker, (axis.pixel(value), y), colour)
            }
            (Mark::Absent(reason), _) if spacing >= 0.9 * SMALL_TEXT => {
                canvas.text(reason, (row.left + 8.0, y), HPos::Left, SMALL_TEXT, colour);
            }
            _ => {}
        }
    }
}
