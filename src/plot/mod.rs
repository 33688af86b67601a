//! Figures, and how figures and tables show in a notebook.

mod axis;
mod canvas;
mod display;
mod forest;
mod grid;
mod legend;
mod panels;

use std::io::Write;
use std::path::Path;

use plotters::coord::Shift;
use plotters::prelude::{BitMapBackend, DrawingArea, DrawingBackend, IntoDrawingArea, SVGBackend};

pub use display::NotebookDisplay;

use crate::error::{AtPath, invalid, listed};
use crate::files::{extension, folder_of, write_whole};
use crate::{Error, Result, Results};
use canvas::{Canvas, Rect};
use grid::Grid;

const WIDTH: u32 = 860;
/// plotters rounds to whole pixels, so figures are drawn this much larger than they are shown.
const OVERSAMPLING: u32 = 2;
const SIZES: std::ops::RangeInclusive<u32> = 200..=8000;

/// A plot. It shows inline in a notebook, and saves as SVG or PNG.
///
/// ```
/// # use branchstat::prelude::*;
/// # let results = ExperimentFile::read("kernels/quadratic.toml")?.run(&Device::cpu()?)?;
/// let figure = results.plot_against("b_max")?.title("Real roots");
/// assert!(figure.to_svg()?.contains("Real roots"));
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone)]
pub struct Figure {
    title: String,
    size: Option<(u32, u32)>,
    grid: Grid,
}

impl Results {
    /// The rate of each site with its interval, at each sweep point.
    pub fn plot_rates(&self) -> Result<Figure> {
        Ok(self.figure("rate by site", Grid::by_site(self)?))
    }

    /// The rate of each site against a parameter. A sampled parameter is put in bins.
    pub fn plot_against(&self, parameter: &str) -> Result<Figure> {
        Ok(self.figure(
            &format!("rate against {parameter}"),
            Grid::along_parameter(self, parameter)?,
        ))
    }

    /// The rate of each site against the step, and how many runs reach each step.
    pub fn plot_steps(&self) -> Result<Figure> {
        Ok(self.figure("rate against step", Grid::along_steps(self)?))
    }

    /// Every plot that applies to these results, each with a name fit for a file.
    pub fn plots(&self) -> Result<Vec<(String, Figure)>> {
        let mut plots = vec![("rates".to_owned(), self.plot_rates()?)];
        for parameter in self.parameters() {
            let mut name =
                format!("rate_by_{parameter}").replace(|c: char| !c.is_alphanumeric(), "_");
            while plots
                .iter()
                .any(|(taken, _)| taken.eq_ignore_ascii_case(&name))
            {
                name.push('_');
            }
            plots.push((name, self.plot_against(parameter)?));
        }
        if self.counts()["step"]
            .u32()?
            .iter()
            .any(|step| step > Some(0))
        {
            plots.push(("rate_by_step".to_owned(), self.plot_steps()?));
        }
        Ok(plots)
    }

    fn figure(&self, subject: &str, grid: Grid) -> Figure {
        Figure {
            title: format!("{}: {subject}", self.manifest().name),
            size: None,
            grid,
        }
    }
}

impl Figure {
    /// Replaces the title.
    pub fn title(mut self, title: impl Into<String>) -> Self {
        self.title = title.into();
        self
    }

    /// Sets the size in pixels. By default the height follows from what there is to show.
    pub fn size(mut self, width: u32, height: u32) -> Self {
        let fit = |pixels: u32| pixels.clamp(*SIZES.start(), *SIZES.end());
        self.size = Some((fit(width), fit(height)));
        self
    }

    /// Shows only these sites, in this order.
    pub fn sites(mut self, names: &[&str]) -> Result<Self> {
        let sites = &self.grid.sites;
        let chosen = names.iter().map(|name| {
            let unknown = || {
                invalid!(
                    "there is no site `{name}`. The sites: {}",
                    listed(sites.iter().map(|s| &s.name))
                )
            };
            sites
                .iter()
                .find(|site| site.name == *name)
                .cloned()
                .ok_or_else(unknown)
        });
        self.grid.sites = chosen.collect::<Result<_>>()?;
        Ok(self)
    }

    /// The figure as an SVG document.
    pub fn to_svg(&self) -> Result<String> {
        let (width, height) = self.dimensions();
        let (wide, high) = (width * OVERSAMPLING, height * OVERSAMPLING);
        let mut svg = String::new();
        self.render(&SVGBackend::with_string(&mut svg, (wide, high)).into_drawing_area())?;
        let size = |width, height| format!(r#"width="{width}" height="{height}""#);
        Ok(svg.replacen(&size(wide, high), &size(width, height), 1))
    }

    /// Writes the figure as SVG or PNG, by the file's extension. A PNG has twice the pixels each way.
    pub fn save(&self, file: impl AsRef<Path>) -> Result<()> {
        let path = file.as_ref();
        match extension(path).as_str() {
            "svg" => write_whole(path, |file| Ok(file.write_all(self.to_svg()?.as_bytes())?)),
            "png" => {
                let (width, height) = self.dimensions();
                std::fs::create_dir_all(folder_of(path)).at("write", path)?;
                let bitmap =
                    BitMapBackend::new(path, (width * OVERSAMPLING, height * OVERSAMPLING));
                self.render(&bitmap.into_drawing_area()).at("write", path)
            }
            _ => Err(invalid!(
                "cannot tell the format of {}; end its name in .svg or .png",
                path.display()
            )),
        }
    }

    fn dimensions(&self) -> (u32, u32) {
        let body = match self.grid.along {
            Some(_) => panels::height(&self.grid),
            None => forest::height(&self.grid),
        };
        let heading = legend::Heading::new(&self.title, &self.grid, WIDTH.into()).height();
        self.size.unwrap_or((WIDTH, (heading + body) as u32))
    }

    fn render<B: DrawingBackend>(&self, area: &DrawingArea<B, Shift>) -> Result<()> {
        let mut canvas = Canvas::default();
        let (width, height) = self.dimensions();
        let heading = legend::Heading::new(&self.title, &self.grid, width.into());
        heading.draw(&mut canvas);
        let body = Rect {
            left: 0.0,
            top: heading.height(),
            right: width.into(),
            bottom: height.into(),
        };
        match &self.grid.along {
            Some(along) => panels::draw(&mut canvas, body, &self.grid, along),
            None => forest::draw(&mut canvas, body, &self.grid),
        }
        canvas
            .paint(area, OVERSAMPLING.into())
            .map_err(Error::other)
    }
}

impl std::fmt::Debug for Figure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "the figure \"{}\"", self.title)
    }
}
