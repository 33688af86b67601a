//! A figure as SVG or PNG.

use std::io::Write;
use std::path::Path;

use branchstat_base::files::extension;
use branchstat_base::invalid;
use branchstat_base::whole_file::write_whole;
use plotters::prelude::{BitMapBackend, DrawingBackend, IntoDrawingArea, SVGBackend};
use polars::prelude::PlIndexMap;

use super::figure::{Figure, MAX_BYTES};
use super::layout::canvas::Canvas;
use super::recipe::{PNG_KEYWORD, Recipe};
use crate::{Error, Result};

/// plotters rounds to whole pixels, so figures are painted this much larger than they are shown.
const OVERSAMPLING: u32 = 2;
/// A rounded colour has one of this many levels in each channel.
const LEVELS: u8 = 6;

impl Figure {
    /// The figure as an SVG document.
    pub fn to_svg(&self) -> Result<String> {
        self.svg_of(&self.canvas(MAX_BYTES)?)
    }

    /// The figure as an SVG that shrinks to fit a page, and as a PNG with the pixels of its size.
    pub(crate) fn for_notebook(&self) -> Result<(String, Vec<u8>)> {
        let (canvas, recipe) = (self.canvas(MAX_BYTES)?, Recipe::of(self).to_json()?);
        let fitting = r#"<svg style="max-width:100%;height:auto""#;
        let svg = self.svg_of(&canvas)?.replacen("<svg", fitting, 1);
        let pixels = downsampled(&pixels_of(&canvas)?, canvas.size.0 as usize);
        let png = encode(canvas.size, &pixels, None, &recipe).map_err(Error::other)?;
        Ok((svg, png))
    }

    fn svg_of(&self, canvas: &Canvas) -> Result<String> {
        let ((width, height), (wide, high)) = (canvas.size, painted_size(canvas));
        let mut svg = String::new();
        paint(canvas, SVGBackend::with_string(&mut svg, (wide, high)))?;
        let size = |width, height| format!(r#"width="{width}" height="{height}""#);
        let svg = svg.replacen(&size(wide, high), &size(width, height), 1);
        Ok(svg.replacen('>', &format!(">{}", Recipe::of(self).to_svg_element()?), 1))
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

    /// A PNG may show fewer sites than an SVG, since text takes more bytes as pixels.
    fn to_png(&self) -> Result<Vec<u8>> {
        let (mut canvas, recipe) = (self.canvas(MAX_BYTES)?, Recipe::of(self).to_json()?);
        loop {
            let (size, pixels) = (painted_size(&canvas), pixels_of(&canvas)?);
            let mut png = encode(size, &pixels, None, &recipe).map_err(Error::other)?;
            if png.len() > MAX_BYTES && self.style.size.is_none() {
                let (indices, palette) = in_few_colours(pixels.as_chunks().0);
                png = encode(size, &indices, Some(palette), &recipe).map_err(Error::other)?;
            }
            let smaller = self.canvas(canvas.svg_bytes() * MAX_BYTES / png.len())?;
            if png.len() <= MAX_BYTES || smaller.size.1 >= canvas.size.1 {
                return Ok(png);
            }
            canvas = smaller;
        }
    }
}

fn painted_size(canvas: &Canvas) -> (u32, u32) {
    (canvas.size.0 * OVERSAMPLING, canvas.size.1 * OVERSAMPLING)
}

fn paint(canvas: &Canvas, back_end: impl DrawingBackend) -> Result<()> {
    let painted = canvas.paint(&back_end.into_drawing_area(), OVERSAMPLING.into());
    painted.map_err(Error::other)
}

/// The red, green and blue of each painted pixel.
fn pixels_of(canvas: &Canvas) -> Result<Vec<u8>> {
    let size = painted_size(canvas);
    let mut pixels = vec![0; 3 * size.0 as usize * size.1 as usize];
    paint(canvas, BitMapBackend::with_buffer(&mut pixels, size))?;
    Ok(pixels)
}

/// Averages painted pixels into rows of `width` shown ones, which smooths the lines.
fn downsampled(painted: &[u8], width: usize) -> Vec<u8> {
    const SIDE: usize = OVERSAMPLING as usize;
    let runs: &[[[u8; 3]; SIDE]] = painted.as_chunks().0.as_chunks().0;
    let mut shown = Vec::with_capacity(painted.len() / (SIDE * SIDE));
    for rows in runs.chunks(width * SIDE) {
        for x in 0..width {
            let mut sums = [0; 3];
            for pixel in (0..SIDE).flat_map(|y| &rows[y * width + x]) {
                (0..3).for_each(|channel| sums[channel] += usize::from(pixel[channel]));
            }
            shown.extend(sums.map(|sum| (sum / (SIDE * SIDE)) as u8));
        }
    }
    shown
}

/// Each pixel as an index into a palette, and that palette. It keeps the commonest colours and
/// rounds the rest, which are mostly the edges of letters.
fn in_few_colours(pixels: &[[u8; 3]]) -> (Vec<u8>, Vec<u8>) {
    let stretches = || pixels.chunk_by(|a, b| a == b);
    let mut common = PlIndexMap::<[u8; 3], usize>::default();
    stretches().for_each(|same| *common.entry(same[0]).or_default() += same.len() - 1);
    common.sort_by(|_, a, _, b| b.cmp(a));
    common.truncate(16);

    let (step, cube) = (255 / (LEVELS - 1), LEVELS.pow(3));
    let rounded = |index: u8| [LEVELS * LEVELS, LEVELS, 1].map(|unit| index / unit % LEVELS * step);
    let palette = (0..cube).map(rounded).chain(common.keys().copied());
    let index = |colour: [u8; 3]| match common.get_index_of(&colour) {
        Some(position) => cube + position as u8,
        None => colour.iter().fold(0, |index, channel| {
            index * LEVELS + channel.saturating_add(step / 2) / step
        }),
    };
    let indices = stretches().flat_map(|same| std::iter::repeat_n(index(same[0]), same.len()));
    (indices.collect(), palette.flatten().collect())
}

/// A PNG file of pixels that are red, green and blue, or else indices into a palette.
fn encode(
    (width, height): (u32, u32),
    pixels: &[u8],
    palette: Option<Vec<u8>>,
    recipe: &str,
) -> Result<Vec<u8>, png::EncodingError> {
    let mut bytes = Vec::new();
    let mut encoder = png::Encoder::new(&mut bytes, width, height);
    encoder.set_color(png::ColorType::Rgb);
    if let Some(palette) = palette {
        encoder.set_color(png::ColorType::Indexed);
        encoder.set_palette(palette);
    }
    encoder.set_compression(png::Compression::Balanced);
    // Flat colours compress best with no filter.
    encoder.set_filter(png::Filter::NoFilter);
    encoder.add_itxt_chunk(PNG_KEYWORD.to_owned(), recipe.to_owned())?;
    encoder.write_header()?.write_image_data(pixels)?;
    Ok(bytes)
}
