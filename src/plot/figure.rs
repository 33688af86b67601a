//! A plot with its title and settings.

use std::sync::Arc;

use branchstat_base::invalid;
use plotters::coord::Shift;
use plotters::prelude::{DrawingArea, DrawingBackend};
use polars::prelude::DataFrame;

use super::catalogue::Subject;
use super::charts::input::ChartInput;
use super::charts::{Content, curves, forest};
use super::layout::canvas::{Canvas, Rect};
use super::layout::heading;
use super::style::{Style, checked_limits, parse_colour};
use crate::results::Aliases;
use crate::{Comparison, Error, Result, Results};

const WIDTH: u32 = 860;
pub(super) const SIZES: std::ops::RangeInclusive<u32> = 240..=5000;
/// A figure shows fewer sites rather than outgrow this many bytes.
pub(super) const MAX_BYTES: usize = 480_000;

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
    pub(super) origin: Origin,
    content: Content,
    pub(super) style: Style,
}

/// What a figure was drawn from, which it needs again to show other sites.
#[derive(Clone)]
pub(super) enum Origin {
    Results(Arc<Results>, Subject),
    Comparison(Arc<Comparison>),
    Table,
}

impl Figure {
    /// Plots up to 7 columns of any table against another, such as timings, or a rate beside its
    /// formula. A column `y` gets intervals from `y_low` and `y_high` if the table has them.
    ///
    /// ```
    /// # use branchstat::prelude::*;
    /// let table = df!("n" => [1, 10, 100], "ours" => [1.0, 1.1, 1.2], "theirs" => [1.0, 2.0, 9.0])?;
    /// let figure = Figure::lines(&table, "n", &["ours", "theirs"])?.y_label("seconds");
    /// assert!(figure.to_svg()?.contains("theirs"));
    /// # Ok::<(), Error>(())
    /// ```
    pub fn lines(table: &DataFrame, x: &str, ys: &[&str]) -> Result<Self> {
        Ok(Self {
            content: curves::of_table(table, x, ys)?,
            origin: Origin::Table,
            style: Style::default(),
        })
    }

    pub(super) fn of_results(results: &Results, subject: Subject, style: Style) -> Result<Self> {
        Self::of_input(&ChartInput::new(results)?, subject, style)
    }

    pub(super) fn of_input(input: &ChartInput, subject: Subject, mut style: Style) -> Result<Self> {
        input.aliases.rename_each(&mut style.sites);
        Ok(Self {
            content: subject.content(input, &style.sites)?,
            origin: Origin::Results(input.original.clone().into(), subject),
            style,
        })
    }

    pub(super) fn of_comparison(comparison: &Comparison, mut style: Style) -> Result<Self> {
        let (aliases, mut shown) = (
            Aliases::of(&comparison.sides.each_ref())?,
            comparison.clone(),
        );
        aliases.rename_rows(&mut shown.sites.sites, &mut shown.sites.groups);
        aliases.rename_each(&mut style.sites);
        Ok(Self {
            content: forest::of_ratios(&shown, &style.sites)?,
            origin: Origin::Comparison(comparison.clone().into()),
            style,
        })
    }

    /// The figure in another style. Only a change of sites reads the counts again.
    pub(super) fn restyled(self, style: Style) -> Result<Self> {
        match (&self.origin, style.sites == self.style.sites) {
            (_, true) | (Origin::Table, _) => Ok(Self { style, ..self }),
            (Origin::Results(results, subject), _) => {
                Self::of_results(results, subject.clone(), style)
            }
            (Origin::Comparison(comparison), _) => Self::of_comparison(comparison, style),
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
        // A small area gets a figure of the least size, scaled down, so that no labels collide.
        let scale = (f64::from(width.min(height).max(1)) / f64::from(*SIZES.start())).min(1.0);
        let [width, height] =
            [width, height].map(|pixels| (f64::from(pixels) / scale).round() as u32);
        self.lay_out(Some((width, height)), MAX_BYTES)
            .paint(area, scale)
            .map_err(Error::other)
    }

    /// Lays the figure out at its own size, to take at most so many bytes as SVG.
    pub(super) fn canvas(&self, most_bytes: usize) -> Result<Canvas> {
        let (least, most) = SIZES.into_inner();
        match self.style.size {
            Some((width, height)) if !(SIZES.contains(&width) && SIZES.contains(&height)) => {
                Err(invalid!(
                    "a figure cannot be {width} by {height} pixels; give from {least} to {most} each way"
                ))
            }
            size => Ok(self.lay_out(size, most_bytes)),
        }
    }

    /// Shows as many sites as there is room for, on the page and in the file.
    fn lay_out(&self, size: Option<(u32, u32)>, most_bytes: usize) -> Canvas {
        let (chart, wanted, style) = (&self.content.chart, self.content.wanted, &self.style);
        let width = f64::from(size.map_or(WIDTH, |(width, _)| width));
        let height = size.map(|(_, height)| f64::from(height));
        let room = (width, height.map_or(f64::MAX, |height| height - 130.0));
        let mut shown = chart.len();
        loop {
            let subtitle = match shown < wanted {
                true => &format!("{shown} of {wanted} shown; {}", self.content.subtitle),
                false => &self.content.subtitle,
            };
            let (mut canvas, legend) = (Canvas::default(), chart.legend(shown, style));
            let top = heading::draw(&mut canvas, self.shown_title(), subtitle, legend, room);
            let heights = chart.heights(shown, width);
            let bottom = height.unwrap_or(top + heights.best).round();
            if shown > 1 && top + heights.least > bottom {
                shown -= 1;
                continue;
            }
            canvas.size = (width as u32, bottom as u32);
            let area = Rect::new([0.0, width], [top, bottom]);
            chart.draw(&mut canvas, area, shown, style);
            if shown <= 1 || canvas.svg_bytes() <= most_bytes {
                return canvas;
            }
            shown = (shown * most_bytes / canvas.svg_bytes()).max(1);
        }
    }

    pub(crate) fn shown_title(&self) -> &str {
        self.style.title.as_ref().unwrap_or(&self.content.title)
    }
}

impl std::fmt::Debug for Figure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "the figure \"{}\"", self.shown_title())
    }
}
