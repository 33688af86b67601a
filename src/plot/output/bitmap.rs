//! A canvas as a PNG file.

use plotters::prelude::{BitMapBackend, IntoDrawingArea};
use polars::prelude::PlIndexMap;

use super::recipe::{PNG_KEYWORD, Recipe};
use crate::plot::layout::canvas::{Canvas, OVERSAMPLING};
use crate::{Error, Result};

/// A coarse colour has one of so many levels in each channel.
const LEVELS: u8 = 6;

pub(crate) struct Bitmap {
    size: (u32, u32),
    /// Red, green and blue, unless there is a palette.
    pixels: Vec<u8>,
    palette: Option<Vec<u8>>,
}

impl Bitmap {
    pub fn of(canvas: &Canvas) -> Result<Self> {
        let size = (canvas.size.0 * OVERSAMPLING, canvas.size.1 * OVERSAMPLING);
        let mut pixels = vec![0; 3 * size.0 as usize * size.1 as usize];
        let area = BitMapBackend::with_buffer(&mut pixels, size).into_drawing_area();
        canvas
            .paint(&area, OVERSAMPLING.into())
            .map_err(Error::other)?;
        drop(area);
        Ok(Self {
            size,
            pixels,
            palette: None,
        })
    }

    /// Keeps the commonest colours and rounds the rest, which are mostly the edges of letters.
    pub fn coarsened(&self) -> Self {
        let (pixels, _) = self.pixels.as_chunks::<3>();
        let stretches = || pixels.chunk_by(|a, b| a == b);
        let mut common = PlIndexMap::<[u8; 3], usize>::default();
        stretches().for_each(|same| *common.entry(same[0]).or_default() += same.len() - 1);
        common.sort_by(|_, a, _, b| b.cmp(a));
        common.truncate(16);

        let (step, cube) = (255 / (LEVELS - 1), LEVELS.pow(3));
        let rounded = (0..cube).map(|index| {
            [
                index / LEVELS / LEVELS,
                index / LEVELS % LEVELS,
                index % LEVELS,
            ]
        });
        let palette = rounded
            .map(|levels| levels.map(|level| level * step))
            .chain(common.keys().copied());
        let index = |colour: [u8; 3]| match common.get_index_of(&colour) {
            Some(position) => cube + position as u8,
            None => colour.iter().fold(0, |index, channel| {
                index * LEVELS + channel.saturating_add(step / 2) / step
            }),
        };
        Self {
            size: self.size,
            pixels: stretches()
                .flat_map(|same| std::iter::repeat_n(index(same[0]), same.len()))
                .collect(),
            palette: Some(palette.flatten().collect()),
        }
    }

    pub fn to_png(&self, recipe: &Recipe) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let mut encoder = png::Encoder::new(&mut bytes, self.size.0, self.size.1);
        encoder.set_color(png::ColorType::Rgb);
        if let Some(palette) = &self.palette {
            encoder.set_color(png::ColorType::Indexed);
            encoder.set_palette(palette);
        }
        encoder.set_compression(png::Compression::Balanced);
        // Flat colours compress best as they are.
        encoder.set_filter(png::Filter::NoFilter);
        encoder
            .add_itxt_chunk(PNG_KEYWORD.to_owned(), recipe.to_json()?)
            .map_err(Error::other)?;
        let written = encoder
            .write_header()
            .and_then(|mut writer| writer.write_image_data(&self.pixels));
        written.map_err(Error::other)?;
        Ok(bytes)
    }
}
