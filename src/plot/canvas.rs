//! A list of shapes in display pixels, which any plotters back end can then paint.

use std::sync::Once;

use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::grid::MAX_SERIES;

pub(super) type Point = (f64, f64);

pub(super) const INK: RGBColor = RGBColor(0x22, 0x22, 0x22);
pub(super) const FAINT_INK: RGBColor = RGBColor(0x66, 0x66, 0x66);
pub(super) const RULE: RGBColor = RGBColor(0xe2, 0xe2, 0xe2);
pub(super) const TEXT_SIZE: f64 = 14.0;

/// Okabe and Ito's colours, which colour-blind readers can tell apart, less the pale yellow.
pub(super) const COLOURS: [RGBColor; MAX_SERIES] = [
    RGBColor(0x00, 0x72, 0xb2),
    RGBColor(0xd5, 0x5e, 0x00),
    RGBColor(0x00, 0x9e, 0x73),
    RGBColor(0xcc, 0x79, 0xa7),
    RGBColor(0xe6, 0x9f, 0x00),
    RGBColor(0x56, 0xb4, 0xe9),
    RGBColor(0x00, 0x00, 0x00),
];

/// A viewer that lacks the embedded font takes the next, which is no wider.
const FONT: &str = "DejaVu Sans, Verdana, sans-serif";

#[derive(Clone, Copy)]
pub(super) struct Rect {
    pub left: f64,
    pub top: f64,
    pub right: f64,
    pub bottom: f64,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Marker {
    Dot,
    Ring,
    /// A hollow triangle that points this way, as a unit vector.
    Arrow(Point),
}

#[derive(Default)]
pub(super) struct Canvas(Vec<Shape>);

enum Shape {
    Line(Vec<Point>, RGBColor, f64),
    Fill(Vec<Point>, RGBAColor),
    Disc(Point, f64, RGBColor),
    Text(String, Point, HPos, f64, RGBColor),
}

impl Canvas {
    pub fn line(&mut self, points: impl Into<Vec<Point>>, colour: RGBColor, width: f64) {
        self.0.push(Shape::Line(points.into(), colour, width));
    }

    pub fn fill(&mut self, points: impl Into<Vec<Point>>, colour: RGBColor, opacity: f64) {
        self.0.push(Shape::Fill(points.into(), colour.mix(opacity)));
    }

    /// `at` is the middle of the text's height.
    pub fn text(&mut self, text: &str, at: Point, align: HPos, size: f64, colour: RGBColor) {
        // XML cannot hold control characters at all.
        let text = text.replace(char::is_control, " ");
        self.0.push(Shape::Text(text, at, align, size, colour));
    }

    pub fn marker(&mut self, marker: Marker, (x, y): Point, colour: RGBColor) {
        match marker {
            Marker::Dot => self.0.push(Shape::Disc((x, y), 3.5, colour)),
            Marker::Ring => {
                self.0.extend([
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
        for shape in &self.0 {
            match shape {
                Shape::Line(points, colour, width) => {
                    let style = colour.stroke_width((width * scale).round() as u32);
                    area.draw(&PathElement::new(path(points), style))?;
                }
                Shape::Fill(points, colour) => area.draw(&Polygon::new(path(points), colour))?,
                Shape::Disc(at, radius, colour) => {
                    area.draw(&Circle::new(
                        pixel(at),
                        (radius * scale) as i32,
                        colour.filled(),
                    ))?;
                }
                Shape::Text(text, at, align, size, colour) => {
                    let style = font(size * scale)
                        .color(colour)
                        .pos(Pos::new(*align, VPos::Center));
                    area.draw_text(text, &style, pixel(at))?;
                }
            }
        }
        area.present()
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

pub(super) fn text_width(text: &str, size: f64) -> f64 {
    font(size)
        .box_size(text)
        .map_or(0.0, |(width, _)| width.into())
}

/// The text, with its middle left out if it is too wide.
pub(super) fn fitted(text: &str, size: f64, width: f64) -> String {
    if text_width(text, size) <= width {
        return text.to_owned();
    }
    let letters: Vec<char> = text.chars().collect();
    let shortened = |kept: usize| -> String {
        let (start, end) = (&letters[..kept], &letters[letters.len() - kept..]);
        start.iter().chain(&['…']).chain(end).collect()
    };
    let fitting = (0..letters.len() / 2)
        .map(shortened)
        .take_while(|text| text_width(text, size) <= width);
    fitting.last().unwrap_or_default()
}
