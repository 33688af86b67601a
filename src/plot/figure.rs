//! A plot with its title and settings.

use std::path::Path;

use branchstat_base::invalid;
use plotters::coord::Shift;
use plotters::prelude::{DrawingArea, DrawingBackend};

use super::catalogue::Subject;
use super::charts::counted::Counted;
use super::charts::{Content, site_rows};
use super::layout::canvas::{Canvas, Rect};
use super::layout::heading;
use super::output::recipe::Recipe;
use super::output::redraw::Shown;
use super::style::{Style, checked_limits, parse_colour};
use crate::results::Aliases;
use crate::{Comparison, Error, Result, Results};

const WIDTH: u32 = 860;
pub(crate) const SIZES: std::ops::RangeInclusive<u32> = 240..=5000;
/// A figure shows fewer sites rather than outgrow this many bytes.
pub(crate) const MAX_BYTES: usize = 480_000;

/// A plot. It shows inline in a notebook, and saves as SVG or PNG.
///
/// ```
/// # use branchstat::prelude::*;
/// # let results = ExperimentFile::read("kernels/quadratic.toml")?.run(&Device::cpu()?)?;
/// let figure = results.plot_against("b_max")?.title("Real roots").sites(&["real_roots"])?;
/// assert!(figure.y_limits(0.0, 1.0)?.to_svg()?.contains("Real roots"));
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone)]
pub struct Figure {
    pub(crate) origin: Box<Origin>,
    default_title: String,
    content: Content,
    style: Style,
}

#[derive(Clone)]
#[expect(clippy::large_enum_variant, reason = "a figure keeps it in a box")]
pub(crate) enum Origin {
    Results(Results, Subject),
    Comparison(Comparison),
    /// A table of the user's, with its title.
    Table(String, Content),
}

impl Figure {
    pub(crate) fn new(origin: Origin, mut style: Style) -> Result<Self> {
        let (default_title, content) = match &origin {
            Origin::Results(results, subject) => {
                return Self::of(&Counted::new(results)?, subject.clone(), style);
            }
            Origin::Comparison(comparison) => {
                let (aliases, mut shown) = (
                    Aliases::of(&comparison.sides.each_ref())?,
                    comparison.clone(),
                );
                aliases.rename_rows(&mut shown.sites.sites, &mut shown.sites.groups);
                aliases.rename_each(&mut style.sites);
                let content = site_rows::of_ratios(&shown, &style.sites)?;
                (shown.title(), content)
            }
            Origin::Table(title, content) => (title.clone(), content.clone()),
        };
        Ok(Self {
            origin: Box::new(origin),
            default_title,
            content,
            style,
        })
    }

    pub(crate) fn of(counted: &Counted, subject: Subject, mut style: Style) -> Result<Self> {
        counted.aliases.rename_each(&mut style.sites);
        Ok(Self {
            default_title: subject.title(&counted.results)?,
            content: subject.content(counted, &style.sites)?,
            origin: Box::new(Origin::Results(counted.original.clone(), subject)),
            style,
        })
    }

    /// Only another choice of sites needs the counts again.
    pub(crate) fn restyled(self, style: Style) -> Result<Self> {
        match style.sites == self.style.sites {
            true => Ok(Self { style, ..self }),
            false => Self::new(*self.origin, style),
        }
    }

    /// Replaces the title.
    pub fn title(mut self, title: impl Into<String>) -> Self {
        self.style.title = Some(title.into());
        self
    }

    /// Replaces the name of the horizontal axis.
    pub fn x_label(mut self, label: impl Into<String>) -> Self {
        self.style.x_label = Some(label.into());
        self
    }

    /// Replaces the name of the vertical axis.
    pub fn y_label(mut self, label: impl Into<String>) -> Self {
        self.style.y_label = Some(label.into());
        self
    }

    /// Sets the ends of the horizontal axis. What lies beyond them is left out.
    pub fn x_limits(mut self, low: f64, high: f64) -> Result<Self> {
        self.style.x_limits = Some(checked_limits(low, high)?);
        Ok(self)
    }

    /// Sets the ends of the vertical axis in every panel. A plot of sites has no such axis.
    pub fn y_limits(mut self, low: f64, high: f64) -> Result<Self> {
        self.style.y_limits = Some(checked_limits(low, high)?);
        Ok(self)
    }

    /// Makes the scale of the rates logarithmic or linear. By default it follows from their span,
    /// and a scale that reaches zero is always linear.
    pub fn log(mut self, is_log: bool) -> Self {
        self.style.log = Some(is_log);
        self
    }

    /// Sets the colours of the series in order, each like `#0072b2`. For a heat map they are the
    /// stops of its scale, from low to high.
    pub fn colours(mut self, colours: &[impl AsRef<str>]) -> Result<Self> {
        let colours = colours.iter().map(|colour| parse_colour(colour.as_ref()));
        self.style.colours = colours.collect::<Result<_>>()?;
        Ok(self)
    }

    /// Sets the size in pixels, each way from 240 to 5,000, or else drawing fails. By default the
    /// height follows from what there is to show. Sites that do not fit are left out, and the figure
    /// says so.
    pub fn size(mut self, width: u32, height: u32) -> Self {
        self.style.size = Some((width, height));
        self
    }

    /// Shows only these sites, in this order.
    pub fn sites(self, names: &[impl AsRef<str>]) -> Result<Self> {
        let sites = names.iter().map(|name| name.as_ref().to_owned()).collect();
        let style = self.style.clone();
        self.restyled(Style { sites, ..style })
    }

    /// Takes all that was set on the figure in a saved SVG or PNG file.
    pub fn styled_like(self, file: impl AsRef<Path>) -> Result<Self> {
        let path = file.as_ref();
        self.restyled(Recipe::read(path)?.style)
            .map_err(|error| error.within(path.display()))
    }

    /// Fills a plotters area of your own, such as one part of a larger figure.
    ///
    /// ```
    /// # use branchstat::prelude::*;
    /// use branchstat::plotters::prelude::{IntoDrawingArea, SVGBackend};
    ///
    /// # let results = ExperimentFile::read("kernels/quadratic.toml")?.run(&Device::cpu()?)?;
    /// let mut svg = String::new();
    /// let page = SVGBackend::with_string(&mut svg, (1200, 400)).into_drawing_area();
    /// let (left, right) = page.split_horizontally(500);
    /// results.plot_rates()?.draw_on(&left)?;
    /// results.plot_convergence()?.draw_on(&right)?;
    /// # Ok::<(), Error>(())
    /// ```
    pub fn draw_on<B: DrawingBackend>(&self, area: &DrawingArea<B, Shift>) -> Result<()> {
        let (width, height) = area.dim_in_pixel();
        // A small area gets the least size scaled down, in which labels still do not collide.
        let scale = (f64::from(width.min(height).max(1)) / f64::from(*SIZES.start())).min(1.0);
        let [width, height] =
            [width, height].map(|pixels| (f64::from(pixels) / scale).round() as u32);
        self.lay_out(Some((width, height)), MAX_BYTES)
            .paint(area, scale)
            .map_err(Error::other)
    }

    pub(crate) fn canvas(&self) -> Canvas {
        self.canvas_within(MAX_BYTES)
    }

    pub(crate) fn canvas_within(&self, svg_bytes: usize) -> Canvas {
        self.lay_out(self.style.size, svg_bytes)
    }

    pub(crate) fn check_size(&self) -> Result<()> {
        match self.style.size {
            Some((width, height)) if !(SIZES.contains(&width) && SIZES.contains(&height)) => {
                Err(invalid!(
                    "a figure cannot be {width} by {height} pixels; give from {} to {} each way",
                    SIZES.start(),
                    SIZES.end()
                ))
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn recipe(&self) -> Recipe {
        let mut recipe = Recipe {
            style: self.style.clone(),
            ..Recipe::default()
        };
        match &*self.origin {
            Origin::Results(results, subject) => {
                (recipe.subject, recipe.shown) = (Some(subject.clone()), Shown::of(results));
            }
            Origin::Comparison(comparison) => {
                recipe.compared = Some(comparison.sides.each_ref().map(Shown::of));
            }
            Origin::Table(..) => {}
        }
        recipe
    }

    /// Shows as many sites as there is room for, on the page and in the file.
    fn lay_out(&self, size: Option<(u32, u32)>, most_bytes: usize) -> Canvas {
        let Content {
            chart,
            subtitle,
            wanted,
        } = &self.content;
        let width = f64::from(size.map_or(WIDTH, |(width, _)| width));
        let height = size.map(|(_, height)| f64::from(height));
        let mut shown = chart.len();
        loop {
            let mut canvas = Canvas::default();
            let notes = match shown < *wanted {
                true => format!("{shown} of {wanted} shown; {subtitle}"),
                false => subtitle.clone(),
            };
            let room = (width, height.map_or(f64::MAX, |height| height - 130.0));
            let top = heading::draw(
                &mut canvas,
                self.shown_title(),
                &notes,
                chart.legend(shown, &self.style),
                room,
            );
            let bottom = height.unwrap_or(top + chart.height(shown, width)).round();
            if shown > 1 && top + chart.least_height(shown, width) > bottom {
                shown -= 1;
                continue;
            }
            canvas.size = (width as u32, bottom as u32);
            chart.draw(
                &mut canvas,
                Rect {
                    left: 0.0,
                    top,
                    right: width,
                    bottom,
                },
                shown,
                &self.style,
            );
            match canvas.svg_bytes() {
                bytes if shown > 1 && bytes > most_bytes => {
                    shown = (shown * most_bytes / bytes).max(1)
                }
                _ => return canvas,
            }
        }
    }

    pub(crate) fn shown_title(&self) -> &str {
        self.style.title.as_ref().unwrap_or(&self.default_title)
    }
}

impl std::fmt::Debug for Figure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "the figure \"{}\"", self.shown_title())
    }
}
