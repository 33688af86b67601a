//! A small plot for one site, and how several share a figure.

use plotters::style::text_anchor::HPos;

use super::axis::Axis;
use super::canvas::{
    Canvas, FAINT_INK, INK, MARGIN, Point, RULE, Rect, TEXT_SIZE, fitted, text_width,
};

/// The most panels, unless the user names the sites.
pub(crate) const MAX_PANELS: usize = 12;
const TITLE_SIZE: f64 = 16.0;
const LEAST_WIDTH: f64 = 260.0;
const LEAST_HEIGHT: f64 = 140.0;

/// Rows and columns of panels.
pub(crate) struct Layout {
    columns: usize,
    rows: usize,
}

impl Layout {
    pub fn new(panels: usize, width: f64) -> Self {
        let square = (panels as f64).sqrt().ceil();
        let columns = square.min(width / LEAST_WIDTH).max(1.0) as usize;
        Self {
            columns,
            rows: panels.div_ceil(columns).max(1),
        }
    }

    pub fn height(&self) -> f64 {
        if self.rows == 1 {
            330.0
        } else {
            240.0 * self.rows as f64
        }
    }

    pub fn least_height(&self) -> f64 {
        LEAST_HEIGHT * self.rows as f64
    }

    pub fn cell(&self, area: Rect, index: usize) -> Rect {
        let width = (area.width() - MARGIN) / self.columns as f64;
        let height = area.height() / self.rows as f64;
        let left = area.left + MARGIN + width * (index % self.columns) as f64;
        let top = area.top + height * (index / self.columns) as f64;
        Rect {
            left,
            top,
            right: left + width - MARGIN,
            bottom: top + height,
        }
    }
}

/// What is written around a panel.
pub(crate) struct Labels<'a> {
    pub title: &'a str,
    pub x: &'a str,
    pub y: &'a str,
}

pub(crate) struct Panel {
    pub x: Axis,
    pub y: Axis,
    /// Inside the axes.
    pub area: Rect,
}

impl Panel {
    /// Draws the labels and the axes.
    pub fn frame(canvas: &mut Canvas, cell: Rect, labels: Labels, x: Axis, y: Axis) -> Self {
        draw_title(canvas, cell, labels.title);
        let y_label = fitted(labels.y, TEXT_SIZE, cell.width());
        canvas.text(
            &y_label,
            (cell.left, cell.top + 30.0),
            HPos::Left,
            TEXT_SIZE,
            FAINT_INK,
        );

        let (top, bottom) = (cell.top + 46.0, cell.bottom - 46.0);
        let y = y.between(bottom, top);
        let ticks = y.ticks(|_| if y.has_scale() { 24.0 } else { 14.0 });
        let widest = ticks
            .iter()
            .map(|(_, label)| text_width(label, TEXT_SIZE))
            .fold(36.0, f64::max);
        let widest = widest.min(cell.width() * 0.4);
        let area = Rect {
            left: cell.left + widest + 6.0,
            top,
            right: cell.right,
            bottom,
        };
        for (pixel, label) in ticks {
            canvas.line([(area.left, pixel), (area.right, pixel)], RULE, 1.0);
            canvas.text(
                &fitted(&label, TEXT_SIZE, widest),
                (area.left - 6.0, pixel),
                HPos::Right,
                TEXT_SIZE,
                INK,
            );
        }

        let x = x.between(area.left, area.right);
        let longest = area.width() / x.categories().clamp(2, 3) as f64 - 8.0;
        // A label may reach into the margin, and no further.
        let room = Rect {
            right: cell.right + MARGIN - 2.0,
            ..cell
        };
        for (pixel, label) in x.ticks(|label| text_width(label, TEXT_SIZE).min(longest) + 10.0) {
            canvas.line([(pixel, bottom), (pixel, bottom + 4.0)], FAINT_INK, 1.0);
            canvas.centred(
                &fitted(&label, TEXT_SIZE, longest),
                (pixel, bottom + 14.0),
                room,
                INK,
            );
        }
        canvas.line([(area.left, bottom), (area.right, bottom)], FAINT_INK, 1.0);
        let x_label = fitted(labels.x, TEXT_SIZE, area.width());
        canvas.centred(
            &x_label,
            ((area.left + area.right) / 2.0, bottom + 31.0),
            room,
            FAINT_INK,
        );
        Self { x, y, area }
    }

    /// The same panel, drawing so many pixels further right.
    pub fn shifted(&self, pixels: f64) -> Self {
        let x = self
            .x
            .clone()
            .between(self.area.left + pixels, self.area.right + pixels);
        Self {
            x,
            y: self.y.clone(),
            area: self.area,
        }
    }

    pub fn point(&self, x: f64, y: f64) -> Point {
        (self.x.pixel(x), self.y.pixel(y))
    }
}

/// A panel with nothing to draw says why.
pub(crate) fn draw_absent(canvas: &mut Canvas, cell: Rect, title: &str, reason: &str) {
    draw_title(canvas, cell, title);
    canvas.text(
        reason,
        (cell.left, cell.top + 30.0),
        HPos::Left,
        TEXT_SIZE,
        FAINT_INK,
    );
}

pub(crate) fn unit(is_event: bool) -> &'static str {
    if is_event {
        "hits per run"
    } else {
        "hits per visit"
    }
}

fn draw_title(canvas: &mut Canvas, cell: Rect, title: &str) {
    canvas.text(
        &fitted(title, TITLE_SIZE, cell.width()),
        (cell.left, cell.top + 12.0),
        HPos::Left,
        TITLE_SIZE,
        INK,
    );
}
