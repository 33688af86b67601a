//! How a figure was made. A saved figure carries its recipe, so that it can be drawn again.

use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use branchstat_base::error::AtPath;
use branchstat_base::files::{content_hash, extension, read_text};
use branchstat_base::invalid;
use serde::{Deserialize, Serialize};

use super::catalogue::Subject;
use super::figure::{Figure, Origin, SIZES};
use super::style::Style;
use crate::results::Unit;
use crate::{Error, Result, Results};

pub(super) const PNG_KEYWORD: &str = "branchstat";
const SVG_START: &str = r#"<metadata class="branchstat">"#;
const SVG_END: &str = "</metadata>";

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Recipe {
    /// The kind of plot, unless the figure shows a comparison or a table.
    subject: Option<Subject>,
    #[serde(flatten)]
    view: View,
    #[serde(skip_serializing_if = "Option::is_none")]
    compared: Option<[View; 2]>,
    style: Style,
}

/// Which results a figure shows, and how they were filtered and grouped.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct View {
    name: String,
    /// A hash that is the same for any number of runs of one experiment.
    experiment: String,
    by: Option<Vec<String>>,
    /// The hash of each filter, since a filter may name a path. Older figures have its text.
    filters: Vec<String>,
    /// Older figures give the unit only in the name.
    unit: Option<Unit>,
}

impl Recipe {
    pub fn of(figure: &Figure) -> Self {
        let mut recipe = Self {
            style: figure.style.clone(),
            ..Self::default()
        };
        match &figure.origin {
            Origin::Results(results, subject) => {
                (recipe.subject, recipe.view) = (Some(subject.clone()), View::of(results));
            }
            Origin::Comparison(both) => recipe.compared = Some(both.sides.each_ref().map(View::of)),
            Origin::Table => {}
        }
        recipe
    }

    fn read(path: &Path) -> Result<Self> {
        let json = match extension(path).as_str() {
            "png" => in_png(path).at("read", path)?,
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
        recipe.style.size = (recipe.style.size).map(|size| (drawn(size.0), drawn(size.1)));
        Ok(recipe)
    }

    pub fn to_json(&self) -> Result<String> {
        serde_json::to_string(self).map_err(Error::other)
    }

    pub fn to_svg_element(&self) -> Result<String> {
        let json = self.to_json()?;
        Ok([SVG_START, &html_escape::encode_text(&json), SVG_END].concat())
    }
}

fn in_svg(svg: &str) -> Option<String> {
    let (escaped, _) = svg.split_once(SVG_START)?.1.split_once(SVG_END)?;
    Some(html_escape::decode_html_entities(escaped).into_owned())
}

fn in_png(path: &Path) -> Result<Option<String>, png::DecodingError> {
    let reader = png::Decoder::new(BufReader::new(File::open(path)?)).read_info()?;
    let mut chunks = reader.info().utf8_text.iter();
    let ours = chunks.find(|chunk| chunk.keyword == PNG_KEYWORD);
    ours.map(|chunk| chunk.get_text()).transpose()
}

impl View {
    fn of(results: &Results) -> Self {
        let run = results.manifest();
        let what = (run.seed, &run.fixed, &run.swept, &run.samples, &run.inputs);
        let files = Vec::from_iter(run.sources.iter().map(|own| {
            // The heap's size is hashed as a macro, so that the hash in older figures still matches.
            let heap = own.heap_bytes.map(|bytes| format!("heap_bytes={bytes}"));
            let settings = Vec::from_iter(own.defines.iter().cloned().chain(heap));
            (&own.files, settings, own.unfused, &own.auto)
        }));
        let device = run.device.as_ref().map(|device| &device.kind);
        let origins = Vec::from_iter(run.origins.keys());
        let all = (what, files, device, origins, &run.command, &run.file_hash);
        Self {
            name: run.name.clone(),
            experiment: short_hash(&serde_json::to_vec(&all).unwrap_or_default()),
            by: results.grouping.clone(),
            filters: Vec::from_iter(run.filters.iter().map(|it| short_hash(it.as_bytes()))),
            unit: Some(run.unit),
        }
    }

    fn unit(&self) -> Unit {
        self.unit.unwrap_or_else(|| Unit::of_old_name(&self.name))
    }

    /// The same view of other results. If they have a grouping of their own, they keep it.
    fn apply(&self, results: &Results) -> Result<Results> {
        if self.filters != Self::of(results).filters && self.filters != results.manifest.filters {
            return Err(invalid!(
                "it shows runs chosen by another filter; draw it again from those"
            ));
        }
        let results = match (results.manifest.unit, self.unit()) {
            (Unit::Threads, Unit::Warps) => results.divergence()?,
            _ => results.clone(),
        };
        match (&results.grouping, &self.by) {
            (None, Some(by)) => results.by(&Vec::from_iter(by.iter().map(String::as_str))),
            _ => Ok(results),
        }
    }

    /// Finds the results of this view's experiment. Changed results will do only if the `figure`
    /// lies in their folder, since elsewhere a figure of "before" must not turn into one of "after".
    fn find(&self, stored: &[(PathBuf, Results)], figure: Option<&Path>) -> Result<Results> {
        let name = |own: &Results| own.manifest.name.clone() + self.unit().suffix();
        let named = stored.iter().filter(|(_, own)| name(own) == self.name);
        let is_same = |own: &Results| Self::of(own).experiment == self.experiment;
        let same = Vec::from_iter(named.clone().filter(|(_, own)| is_same(own)));
        let around = named.filter_map(|(folder, own)| {
            let folder = folder.canonicalize().ok()?;
            figure?.starts_with(&folder).then_some((folder, own))
        });
        match (&same[..], around.max_by(|a, b| a.0.cmp(&b.0))) {
            ([(_, only)], _) => self.apply(only),
            (_, Some((_, around))) if same.is_empty() || is_same(around) => self.apply(around),
            ([], _) => Err(invalid!(
                "the results that it shows have changed or are elsewhere; name them and this file"
            )),
            _ => Err(invalid!(
                "several results could be those that it shows; name one and this file"
            )),
        }
    }
}

fn short_hash(bytes: &[u8]) -> String {
    content_hash(bytes)[..16].to_owned()
}

/// Draws a figure from the recipe in a file. An error names the file.
fn redrawn(path: &Path, draw: impl FnOnce(Recipe) -> Result<Figure>) -> Result<Figure> {
    draw(Recipe::read(path)?).map_err(|error| error.within(path.display()))
}

impl Results {
    /// The figure in a saved SVG or PNG file, drawn again from these results with its grouping and
    /// all that was set on it.
    ///
    /// # Errors
    ///
    /// If the figure showed a comparison, or runs chosen by another [`filter`](Self::filter).
    pub fn redraw(&self, file: impl AsRef<Path>) -> Result<Figure> {
        redrawn(file.as_ref(), |recipe| match recipe.subject {
            Some(subject) => Figure::of_results(&recipe.view.apply(self)?, subject, recipe.style),
            None => Err(invalid!(
                "it shows a comparison or a table; draw it again as it was first drawn"
            )),
        })
    }
}

impl Figure {
    /// Takes all that was set on the figure in a saved SVG or PNG file.
    pub fn styled_like(self, file: impl AsRef<Path>) -> Result<Self> {
        redrawn(file.as_ref(), |recipe| self.restyled(recipe.style))
    }
}

/// For the command's `plot`.
#[doc(hidden)]
impl Figure {
    /// Whether this is an SVG or PNG file that [`save`](Self::save) wrote.
    pub fn is_saved_in(file: impl AsRef<Path>) -> bool {
        Recipe::read(file.as_ref()).is_ok()
    }

    /// Like [`Results::redraw`], from this figure's own results. If the file shows the same plot in
    /// the same groups, the counts are not read again.
    pub fn drawn_like(self, file: impl AsRef<Path>) -> Result<Self> {
        let [saved, own] = [Recipe::read(file.as_ref())?, Recipe::of(&self)]
            .map(|Recipe { subject, view, .. }| (subject, view.name, view.by, view.filters));
        match &self.origin {
            Origin::Results(results, _) if saved != own => results.redraw(file),
            _ => self.styled_like(file),
        }
    }

    /// Like [`Results::redraw`], from whichever of these results the figure shows, each given with
    /// its folder. It also draws a comparison again.
    pub fn redraw(file: impl AsRef<Path>, stored: &[(PathBuf, Results)]) -> Result<Self> {
        let path = file.as_ref();
        let absolute = path.canonicalize().at("read", path)?;
        redrawn(path, |recipe| match (recipe.subject, recipe.compared) {
            (Some(subject), _) => {
                let results = recipe.view.find(stored, Some(&absolute))?;
                Self::of_results(&results, subject, recipe.style)
            }
            (_, Some([a, b])) if (&a.name, &a.experiment) == (&b.name, &b.experiment) => {
                Err(invalid!(
                    "its two sides are runs of one experiment, which cannot be told apart; use `compare` again"
                ))
            }
            (_, Some([a, b])) => {
                let comparison = a.find(stored, None)?.compare(&b.find(stored, None)?)?;
                Self::of_comparison(&comparison, recipe.style)
            }
            _ => Err(invalid!("it shows a table that is not stored")),
        })
    }
}
