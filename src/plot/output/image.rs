//! A figure as SVG or PNG.

use std::io::Write;
use std::path::Path;

use branchstat_base::files::extension;
use branchstat_base::invalid;
use branchstat_base::whole_file::write_whole;
use plotters::prelude::{IntoDrawingArea, SVGBackend};

use super::bitmap::Bitmap;
use crate::plot::Figure;
use crate::plot::figure::MAX_BYTES;
use crate::plot::layout::canvas::OVERSAMPLING;
use crate::{Error, Result};

impl Figure {
    /// The figure as an SVG document.
    pub fn to_svg(&self) -> Result<String> {
        self.check_size()?;
        let canvas = self.canvas();
        let (width, height) = canvas.size;
        let (wide, high) = (width * OVERSAMPLING, height * OVERSAMPLING);
        let mut svg = String::new();
        let area = SVGBackend::with_string(&mut svg, (wide, high)).into_drawing_area();
        canvas
            .paint(&area, OVERSAMPLING.into())
            .map_err(Error::other)?;
        drop(area);

        let size = |width, height| format!(r#"width="{width}" height="{height}""#);
        let svg = svg.replacen(&size(wide, high), &size(width, height), 1);
        Ok(svg.replacen('>', &format!(">{}", self.recipe().to_svg_element()?), 1))
    }

    /// Writes the figure as SVG or PNG, by the file's extension. A PNG has twice the pixels each
    /// way. The file keeps the settings, for [`Results::redraw`](crate::Results::redraw).
    pub fn save(&self, file: impl AsRef<Path>) -> Result<()> {
        let path = file.as_ref();
        let bytes = match extension(path).as_str() {
            "svg" => self.to_svg()?.into_bytes(),
            "png" => self.to_png()?,
            _ => {
                return Err(invalid!(
                    "cannot tell the format of {}; end its name in .svg or .png",
                    path.display()
                ));
            }
        };
        write_whole(path, |file| Ok(file.write_all(&bytes)?))
    }

    /// A page of text takes more bytes as pixels, so a PNG can show fewer sites than an SVG.
    fn to_png(&self) -> Result<Vec<u8>> {
        self.check_size()?;
        let (mut canvas, recipe) = (self.canvas(), self.recipe());
        loop {
            let bitmap = Bitmap::of(&canvas)?;
            let mut png = bitmap.to_png(&recipe)?;
            if png.len() > MAX_BYTES && recipe.style.size.is_none() {
                png = bitmap.coarsened().to_png(&recipe)?;
            }
            let smaller = self.canvas_within(canvas.svg_bytes() * MAX_BYTES / png.len());
            if png.len() <= MAX_BYTES || smaller.size.1 >= canvas.size.1 {
                return Ok(png);
            }
            canvas = smaller;
        }
    }
}
