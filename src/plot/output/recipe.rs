//! How a figure was made. A saved figure carries this, so that it can be drawn again.

use std::fs::File;
use std::path::Path;

use branchstat_base::error::AtPath;
use branchstat_base::files::{extension, read_text};
use branchstat_base::invalid;
use serde::{Deserialize, Serialize};

use super::redraw::Shown;
use crate::plot::catalogue::Subject;
use crate::plot::figure::SIZES;
use crate::plot::style::Style;
use crate::{Error, Result};

pub(crate) const PNG_KEYWORD: &str = "branchstat";
const SVG_START: &str = r#"<metadata class="branchstat">"#;
const SVG_END: &str = "</metadata>";

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Recipe {
    /// `None` for a comparison or a table.
    pub subject: Option<Subject>,
    #[serde(flatten)]
    pub shown: Shown,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compared: Option<[Shown; 2]>,
    pub style: Style,
}

impl Recipe {
    pub fn read(path: &Path) -> Result<Self> {
        let json = match extension(path).as_str() {
            "png" => in_png(path)?,
            _ => in_svg(&read_text(path)?),
        };
        let json = json.ok_or_else(|| {
            invalid!(
                "{} was not saved by branchstat, or has been edited since, so it holds no settings",
                path.display()
            )
        })?;
        let mut recipe: Self = serde_json::from_str(&json).at("read", path)?;
        // An older file may hold a size beyond the limits, and was drawn at the nearest within them.
        let drawn = |pixels: u32| pixels.clamp(*SIZES.start(), *SIZES.end());
        recipe.style.size =
            (recipe.style.size).map(|(width, height)| (drawn(width), drawn(height)));
        Ok(recipe)
    }

    pub fn to_json(&self) -> Result<String> {
        serde_json::to_string(self).map_err(Error::other)
    }

    pub fn to_svg_element(&self) -> Result<String> {
        Ok([
            SVG_START,
            &html_escape::encode_text(&self.to_json()?),
            SVG_END,
        ]
        .concat())
    }
}

fn in_svg(svg: &str) -> Option<String> {
    let (escaped, _) = svg.split_once(SVG_START)?.1.split_once(SVG_END)?;
    Some(html_escape::decode_html_entities(escaped).into_owned())
}

fn in_png(path: &Path) -> Result<Option<String>> {
    let reader = png::Decoder::new(std::io::BufReader::new(File::open(path).at("read", path)?))
        .read_info()
        .at("read", path)?;
    let chunk = reader
        .info()
        .utf8_text
        .iter()
        .find(|chunk| chunk.keyword == PNG_KEYWORD);
    chunk
        .map(|chunk| chunk.get_text())
        .transpose()
        .at("read", path)
}
