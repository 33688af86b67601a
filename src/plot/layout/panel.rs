//! A small plot for one site, and how several share a figure.

use plotters::style::text_anchor::HPos;

use super::axis::Axis;
use super::canvas::{Canvas, FAINT_INK, INK, MARGIN, Pen, Point, RULE, Rect};
use crate::plot::style::Style;

/// The most panels, unless the user names the sites.
pub(crate) const MAX_PANELS: usize = 12;
const TITLE: Pen = Pen::new(16.0, INK);
const LEAST_WIDTH: f64 = 260.0;
const LEAST_HEIGHT: f64 = 140.0;

/// Rows and columns of slots, each for one panel.
pub(crate) struct Slots {
    columns: usize,
    rows: usize,
}

impl Slots {
    pub fn new(panels: usize, width: f64) -> Self {
        let square = (panels as f64).sqrt().ceil();
        let columns = square.min(width / LEAST_WIDTH).max(1.0) as usize;
        let rows = panels.div_ceil(columns).max(1);
        Self { columns, rows }
    }

    pub fn heights(&self) -> Heights {
        let rows = self.rows as f64;
        Heights {
            best: if self.rows == 1 { 330.0 } else { 240.0 * rows },
            least: LEAST_HEIGHT * rows,
        }
    }

    /// The slots that fill an area, row by row.
    pub fn in_area(self, area: Rect) -> impl Iterator<Item = Rect> {
        let width = (area.width() - MARGIN) / self.columns as f64;
        let height = area.height() / self.rows as f64;
        (0..self.rows * self.columns).map(move |index| {
            let left = area.left + MARGIN + width * (index % self.columns) as f64;
            let top = area.top + height * (index / self.columns) as f64;
            Rect::new([left, left + width - MARGIN], [top, top + height])
        })
    }
}

/// The height that suits a chart, and the least at which none of its labels collide.
pub(crate) struct Heights {
    pub best: f64,
    pub least: f64,
}

/// What is written around a panel.
pub(crate) struct Labels<'a> {
    pub title: &'a str,
    pub x: &'a str,
    pub y: &'a str,
}

impl<'a> Labels<'a> {
    /// The names that the user has given the axes take the place of `x` and `y`.
    pub fn new(title: &'a str, [x, y]: [&'a str; 2], style: &'a Style) -> Self {
        let x = style.x_label.as_deref().unwrap_or(x);
        let y = style.y_label.as_deref().unwrap_or(y);
        Self { title, x, y }
    }
}

#[derive(Clone)]
pub(crate) struct Panel {
    pub x: Axis,
    pub y: Axis,
    /// The area inside the axes.
    pub area: Rect,
}

impl Panel {
    /// Draws the labels and the axes of a panel.
    pub fn frame(canvas: &mut Canvas, slot: Rect, labels: Labels, x: Axis, y: Axis) -> Self {
        draw_caption(canvas, slot, labels.title, labels.y);

        let (top, bottom, pen) = (slot.top + 46.0, slot.bottom - 46.0, Pen::PLAIN);
        let y = y.between(bottom, top);
        let ticks = y.ticks(|_| if y.categories == 0 { 24.0 } else { 14.0 });
        let widths = ticks.iter().map(|(_, label)| pen.width(label));
        let widest = widths.fold(36.0, f64::max).min(slot.width() * 0.4);
        let (left, right) = (slot.left + widest + 6.0, slot.right);
        let area = Rect::new([left, right], [top, bottom]);
        for (pixel, label) in ticks {
            canvas.line([(left, pixel), (right, pixel)], RULE, 1.0);
            let at = (left - 6.0, pixel);
            canvas.text(&label, at, pen.aligned(HPos::Right), widest);
        }

        let x = x.between(left, right);
        let longest = area.width() / x.categories.clamp(2, 3) as f64 - 8.0;
        // A label may reach into the margin, and no further.
        let room = Rect::new([slot.left, right + MARGIN - 2.0], [top, bottom]);
        for (pixel, label) in x.ticks(|label| pen.width(label).min(longest) + 10.0) {
            canvas.line([(pixel, bottom), (pixel, bottom + 4.0)], FAINT_INK, 1.0);
            let label = pen.fitted(&label, longest);
            canvas.centred(&label, (pixel, bottom + 14.0), pen, room);
        }
        canvas.line([(left, bottom), (right, bottom)], FAINT_INK, 1.0);
        let at = ((left + right) / 2.0, bottom + 31.0);
        canvas.centred(&pen.fitted(labels.x, area.width()), at, Pen::FAINT, room);
        Self { x, y, area }
    }

    /// The same panel, drawing so many pixels further right.
    pub fn shifted(mut self, pixels: f64) -> Self {
        self.x = (self.x).between(self.area.left + pixels, self.area.right + pixels);
        self
    }

    pub fn point(&self, x: f64, y: f64) -> Point {
        (self.x.pixel(x), self.y.pixel(y))
    }
}

/// Writes a slot's title, and under it the name of its vertical axis or why it has no panel.
pub(crate) fn draw_caption(canvas: &mut Canvas, slot: Rect, title: &str, below: &str) {
    let (left, width) = (slot.left, slot.width());
    canvas.text(title, (left, slot.top + 12.0), TITLE, width);
    canvas.text(below, (left, slot.top + 30.0), Pen::FAINT, width);
}
