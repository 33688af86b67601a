//! A list of shapes in display pixels, which any plotters back end can then paint.

use std::sync::Once;

use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

pub(crate) type Point = (f64, f64);

pub(crate) const INK: RGBColor = RGBColor(0x22, 0x22, 0x22);
pub(crate) const FAINT_INK: RGBColor = RGBColor(0x66, 0x66, 0x66);
pub(crate) const RULE: RGBColor = RGBColor(0xe2, 0xe2, 0xe2);
pub(crate) const TEXT_SIZE: f64 = 14.0;
pub(crate) const MARGIN: f64 = 16.0;
/// plotters rounds to whole pixels, so figures are drawn this much larger than they are shown.
pub(crate) const OVERSAMPLING: u32 = 2;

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
    pub fn width(self) -> f64 {
        self.right - self.left
    }

    pub fn height(self) -> f64 {
        self.bottom - self.top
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
    shapes: Vec<Shape>,
}

enum Shape {
    Line(Vec<Point>, RGBColor, f64),
    Fill(Vec<Point>, RGBAColor),
    Tile(Rect, RGBColor),
    Disc(Point, f64, RGBColor),
    Text(String, Point, HPos, f64, RGBColor),
}

impl Canvas {
    pub fn line(&mut self, points: impl Into<Vec<Point>>, colour: RGBColor, width: f64) {
        self.shapes.push(Shape::Line(points.into(), colour, width));
    }

    pub fn fill(&mut self, points: impl Into<Vec<Point>>, colour: RGBColor, opacity: f64) {
        self.shapes
            .push(Shape::Fill(points.into(), colour.mix(opacity)));
    }

    pub fn tile(&mut self, rect: Rect, colour: RGBColor) {
        if rect.width() > 0.0 && rect.height() > 0.0 {
            self.shapes.push(Shape::Tile(rect, colour));
        }
    }

    /// A label under a tick, unless it would reach beyond the sides of `room`.
    pub fn centred(&mut self, text: &str, at: Point, room: Rect, colour: RGBColor) {
        let half = text_width(text, TEXT_SIZE) / 2.0;
        if room.left <= at.0 - half && at.0 + half <= room.right {
            self.text(text, at, HPos::Center, TEXT_SIZE, colour);
        }
    }

    /// `at` is the middle of the text's height.
    pub fn text(&mut self, text: &str, at: Point, align: HPos, size: f64, colour: RGBColor) {
        // XML cannot hold these characters at all.
        let text = text.replace(
            |c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}'),
            " ",
        );
        if !text.is_empty() {
            self.shapes.push(Shape::Text(text, at, align, size, colour));
        }
    }

    pub fn marker(&mut self, marker: Marker, (x, y): Point, colour: RGBColor) {
        match marker {
            Marker::Dot => self.shapes.push(Shape::Disc((x, y), 3.5, colour)),
            Marker::Square => self.tile(
                Rect {
                    left: x - 5.0,
                    top: y - 5.0,
                    right: x + 5.0,
                    bottom: y + 5.0,
                },
                colour,
            ),
            Marker::Dash => self.line([(x - 6.0, y), (x + 6.0, y)], colour, 2.0),
            Marker::Ring => {
                self.shapes.extend([
                    Shape::Disc((x, y), 4.0, colour),
                    Shape::Disc((x, y), 2.5, WHITE),
                ]);
            }
            Marker::Arrow((dx, dy)) => {
                for (size, colour) in [(6.0, colour), (3.0, WHITE)] {
                    let corner = |along: f64, across: f64| {
                        (
                            x + size * (along * dx - across * dy),
                            y + size * (along * dy + across * dx),
                        )
                    };
                    self.fill(
                        [corner(1.0, 0.0), corner(-0.5, 0.87), corner(-0.5, -0.87)],
                        colour,
                        1.0,
                    );
                }
            }
        }
    }

    /// At least as many bytes as the shapes take as SVG.
    pub fn svg_bytes(&self) -> usize {
        let bytes = |shape: &Shape| match shape {
            Shape::Line(points, ..) | Shape::Fill(points, _) => 85 + 11 * points.len(),
            Shape::Tile(..) | Shape::Disc(..) => 100,
            Shape::Text(text, ..) => 190 + html_escape::encode_safe(text).len(),
        };
        self.shapes.iter().map(bytes).sum()
    }

    #[cfg(test)]
    pub fn text_boxes(&self) -> Vec<(&str, Rect)> {
        let boxes = self.shapes.iter().filter_map(|shape| {
            let &Shape::Text(ref text, (x, y), align, size, _) = shape else {
                return None;
            };
            let width = text_width(text, size);
            let left = match align {
                HPos::Left => x,
                HPos::Center => x - width / 2.0,
                HPos::Right => x - width,
            };
            Some((
                text.as_str(),
                Rect {
                    left,
                    top: y - 0.42 * size,
                    right: left + width,
                    bottom: y + 0.42 * size,
                },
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
        // Opaque, so that it reads in a dark theme too.
        area.fill(&WHITE)?;
        for shape in &self.shapes {
            match shape {
                Shape::Line(points, colour, width) => {
                    let style = colour.stroke_width((width * scale).round().max(1.0) as u32);
                    area.draw(&PathElement::new(path(points), style))?;
                }
                Shape::Fill(points, colour) => area.draw(&Polygon::new(path(points), colour))?,
                Shape::Tile(rect, colour) => {
                    let corners = [(rect.left, rect.top), (rect.right, rect.bottom)];
                    area.draw(&Rectangle::new(
                        corners.each_ref().map(pixel),
                        colour.filled(),
                    ))?;
                }
                Shape::Disc(at, radius, colour) => {
                    area.draw(&Circle::new(
                        pixel(at),
                        (radius * scale) as i32,
                        colour.filled(),
                    ))?;
                }
                Shape::Text(text, (x, y), align, size, colour) => {
                    // The back ends disagree on where the middle of a text is, and nearly agree
                    // on its bottom.
                    let at = &(*x, y + 0.535 * size);
                    let style = font(size * scale)
                        .color(colour)
                        .pos(Pos::new(*align, VPos::Bottom));
                    area.draw_text(text, &style, pixel(at))?;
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

pub(crate) fn text_width(text: &str, size: f64) -> f64 {
    font(size)
        .box_size(text)
        .map_or(0.0, |(width, _)| width.into())
}

/// The text, with its middle left out if it is too wide.
pub(crate) fn fitted(text: &str, size: f64, width: f64) -> String {
    if text_width(text, size) <= width {
        return text.to_owned();
    }
    let letters: Vec<char> = text.chars().collect();
    let shortened = |kept: usize| -> String {
        let (start, end) = (&letters[..kept], &letters[letters.len() - kept..]);
        start.iter().chain(&['…']).chain(end).collect()
    };
    let kept = Vec::from_iter(0..letters.len() / 2);
    let fitting = kept.partition_point(|&kept| text_width(&shortened(kept), size) <= width);
    fitting.checked_sub(1).map(shortened).unwrap_or_default()
}
