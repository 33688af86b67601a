//! A list of lines, areas and texts in display pixels, which any plotters back end can paint.

use std::sync::Once;

use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

pub(crate) type Point = (f64, f64);

pub(crate) const INK: RGBColor = RGBColor(0x22, 0x22, 0x22);
pub(crate) const FAINT_INK: RGBColor = RGBColor(0x66, 0x66, 0x66);
pub(crate) const RULE: RGBColor = RGBColor(0xe2, 0xe2, 0xe2);
pub(crate) const MARGIN: f64 = 16.0;

/// A viewer that lacks the embedded font takes the next, which is no wider.
const FONT: &str = "DejaVu Sans, Verdana, sans-serif";

#[derive(Clone, Copy)]
pub(crate) struct Rect {
    pub left: f64,
    pub top: f64,
    pub right: f64,
    pub bottom: f64,
}

impl Rect {
    pub fn new([left, right]: [f64; 2], [top, bottom]: [f64; 2]) -> Self {
        Self {
            left,
            top,
            right,
            bottom,
        }
    }

    pub fn width(self) -> f64 {
        self.right - self.left
    }

    pub fn height(self) -> f64 {
        self.bottom - self.top
    }
}

/// How a text is written.
#[derive(Clone, Copy)]
pub(crate) struct Pen {
    pub size: f64,
    colour: RGBColor,
    align: HPos,
}

impl Pen {
    pub const PLAIN: Self = Self::new(14.0, INK);
    pub const FAINT: Self = Self::new(14.0, FAINT_INK);

    pub const fn new(size: f64, colour: RGBColor) -> Self {
        let align = HPos::Left;
        Self {
            size,
            colour,
            align,
        }
    }

    pub fn aligned(self, align: HPos) -> Self {
        Self { align, ..self }
    }

    pub fn width(self, text: &str) -> f64 {
        let size = font(self.size).box_size(text);
        size.map_or(0.0, |(width, _)| width.into())
    }

    /// The text, with its middle left out if it is too wide.
    pub fn fitted(self, text: &str, width: f64) -> String {
        if self.width(text) <= width {
            return text.to_owned();
        }
        let letters: Vec<char> = text.chars().collect();
        let shortened = |kept: usize| -> String {
            let (start, end) = (&letters[..kept], &letters[letters.len() - kept..]);
            start.iter().chain(&['…']).chain(end).collect()
        };
        let kept = Vec::from_iter(0..letters.len() / 2);
        let fitting = kept.partition_point(|&kept| self.width(&shortened(kept)) <= width);
        fitting.checked_sub(1).map(shortened).unwrap_or_default()
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Marker {
    Dot,
    Ring,
    Square,
    Dash,
    /// A hollow triangle that points this way, as a unit vector.
    Arrow(Point),
}

#[derive(Default)]
pub(crate) struct Canvas {
    pub size: (u32, u32),
    items: Vec<Item>,
}

enum Item {
    Line(Vec<Point>, RGBColor, f64),
    Fill(Vec<Point>, RGBAColor),
    Tile(Rect, RGBColor),
    Disc(Point, f64, RGBColor),
    Text(String, Point, Pen),
}

impl Canvas {
    pub fn line(&mut self, points: impl Into<Vec<Point>>, colour: RGBColor, width: f64) {
        self.items.push(Item::Line(points.into(), colour, width));
    }

    pub fn fill(&mut self, points: impl Into<Vec<Point>>, colour: RGBColor, opacity: f64) {
        self.items
            .push(Item::Fill(points.into(), colour.mix(opacity)));
    }

    pub fn tile(&mut self, rect: Rect, colour: RGBColor) {
        if rect.width() > 0.0 && rect.height() > 0.0 {
            self.items.push(Item::Tile(rect, colour));
        }
    }

    /// Centres a text on `at`, or leaves it out if it would reach beyond the sides of `room`.
    pub fn centred(&mut self, text: &str, at: Point, pen: Pen, room: Rect) {
        let half = pen.width(text) / 2.0;
        if room.left <= at.0 - half && at.0 + half <= room.right {
            self.text(text, at, pen.aligned(HPos::Center), f64::MAX);
        }
    }

    /// Writes a text, shortened to `width` if need be. `at` is level with its middle.
    pub fn text(&mut self, text: &str, at: Point, pen: Pen, width: f64) {
        // XML cannot hold these characters at all.
        let text = pen.fitted(text, width).replace(
            |c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}'),
            " ",
        );
        if !text.is_empty() {
            self.items.push(Item::Text(text, at, pen));
        }
    }

    pub fn marker(&mut self, marker: Marker, (x, y): Point, colour: RGBColor) {
        match marker {
            Marker::Dot => self.items.push(Item::Disc((x, y), 3.5, colour)),
            Marker::Square => self.tile(Rect::new([x - 5.0, x + 5.0], [y - 5.0, y + 5.0]), colour),
            Marker::Dash => self.line([(x - 6.0, y), (x + 6.0, y)], colour, 2.0),
            Marker::Ring => {
                self.items.extend([
                    Item::Disc((x, y), 4.0, colour),
                    Item::Disc((x, y), 2.5, WHITE),
                ]);
            }
            Marker::Arrow((dx, dy)) => {
                for (size, colour) in [(6.0, colour), (3.0, WHITE)] {
                    let corners =
                        [(1.0, 0.0), (-0.5, 0.87), (-0.5, -0.87)].map(|(along, across)| {
                            let (right, down) =
                                (along * dx - across * dy, along * dy + across * dx);
                            (x + size * right, y + size * down)
                        });
                    self.fill(corners, colour, 1.0);
                }
            }
        }
    }

    /// An upper bound on the size of the canvas as SVG.
    pub fn svg_bytes(&self) -> usize {
        let bytes = |item: &Item| match item {
            Item::Line(points, ..) | Item::Fill(points, _) => 85 + 11 * points.len(),
            Item::Tile(..) | Item::Disc(..) => 100,
            Item::Text(text, ..) => 190 + html_escape::encode_safe(text).len(),
        };
        self.items.iter().map(bytes).sum()
    }

    #[cfg(test)]
    pub fn text_boxes(&self) -> Vec<(&str, Rect)> {
        let boxes = self.items.iter().filter_map(|item| {
            let &Item::Text(ref text, (x, y), pen) = item else {
                return None;
            };
            let (width, half) = (pen.width(text), 0.42 * pen.size);
            let left = match pen.align {
                HPos::Left => x,
                HPos::Center => x - width / 2.0,
                HPos::Right => x - width,
            };
            Some((
                &**text,
                Rect::new([left, left + width], [y - half, y + half]),
            ))
        });
        boxes.collect()
    }

    pub fn paint<B: DrawingBackend>(
        &self,
        area: &DrawingArea<B, Shift>,
        scale: f64,
    ) -> Result<(), DrawingAreaErrorKind<B::ErrorType>> {
        let pixel = |&(x, y): &Point| ((x * scale).round() as i32, (y * scale).round() as i32);
        let path = |points: &[Point]| {
            let mut path: Vec<_> = points.iter().map(pixel).collect();
            path.dedup();
            path
        };
        // An opaque background keeps the figure legible in a dark theme.
        area.fill(&WHITE)?;
        for item in &self.items {
            match item {
                Item::Line(points, colour, width) => {
                    let style = colour.stroke_width((width * scale).round().max(1.0) as u32);
                    area.draw(&PathElement::new(path(points), style))?;
                }
                Item::Fill(points, colour) => area.draw(&Polygon::new(path(points), colour))?,
                Item::Tile(rect, colour) => {
                    let corners = [&(rect.left, rect.top), &(rect.right, rect.bottom)].map(pixel);
                    area.draw(&Rectangle::new(corners, colour.filled()))?;
                }
                Item::Disc(at, radius, colour) => {
                    let radius = (radius * scale) as i32;
                    area.draw(&Circle::new(pixel(at), radius, colour.filled()))?;
                }
                Item::Text(text, (x, y), pen) => {
                    // The back ends disagree on where the middle of a text is, and nearly agree
                    // on its bottom.
                    let style = font(pen.size * scale).color(&pen.colour);
                    let style = style.pos(Pos::new(pen.align, VPos::Bottom));
                    area.draw_text(text, &style, pixel(&(*x, y + 0.535 * pen.size)))?;
                }
            }
        }
        Ok(())
    }
}

fn font(size: f64) -> FontDesc<'static> {
    static REGISTER: Once = Once::new();
    REGISTER.call_once(|| {
        let registered =
            plotters::style::register_font(FONT, FontStyle::Normal, dejavu::sans::regular());
        assert!(registered.is_ok(), "the embedded font is valid");
    });
    FontDesc::new(FontFamily::Name(FONT), size, FontStyle::Normal)
}
