//! Drawing a saved figure again, from stored results.

use std::path::{Path, PathBuf};

use branchstat_base::error::AtPath;
use branchstat_base::files::content_hash;
use branchstat_base::invalid;
use serde::{Deserialize, Serialize};

use super::recipe::Recipe;
use crate::plot::figure::{Figure, Origin};
use crate::{Result, Results};

/// How [`Results::divergence`] ends a name.
const OF_WARPS: &str = " (split warps)";

/// Which results a figure shows, and how they were narrowed and grouped.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Shown {
    name: String,
    /// The same for any number of runs of one experiment.
    experiment: String,
    by: Option<Vec<String>>,
    /// Their hashes, since a filter may name a path. Older figures have the filters themselves.
    filters: Vec<String>,
}

impl Shown {
    pub fn of(results: &Results) -> Self {
        let run = results.manifest();
        let what = (run.seed, &run.fixed, &run.swept, &run.samples, &run.inputs);
        let files = Vec::from_iter(run.sources.iter().map(|own| {
            // A heap goes with the macros, so that figures from before it could be set still match.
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
            by: results.chosen_grouping().map(<[_]>::to_vec),
            filters: Vec::from_iter(
                run.filters
                    .iter()
                    .map(|filter| short_hash(filter.as_bytes())),
            ),
        }
    }

    /// The same view of other results. A grouping that they were given comes first.
    fn view(&self, results: &Results) -> Result<Results> {
        if self.filters != Self::of(results).filters && self.filters != results.manifest().filters {
            return Err(invalid!(
                "it shows runs chosen by another filter; draw it again from those"
            ));
        }
        let wants_warps =
            self.name.ends_with(OF_WARPS) && !results.manifest().name.ends_with(OF_WARPS);
        let results = match wants_warps {
            true => results.divergence()?,
            false => results.clone(),
        };
        match &self.by {
            Some(by) if results.chosen_grouping().is_none() => {
                results.by(&Vec::from_iter(by.iter().map(String::as_str)))
            }
            _ => Ok(results),
        }
    }

    /// The results of the same experiment. Only those in whose folder the figure lies may have been
    /// run again with changes: elsewhere, a figure of "before" must not turn into one of "after".
    fn find<'a>(
        &self,
        stored: &'a [(PathBuf, Results)],
        figure: Option<&Path>,
    ) -> Result<&'a Results> {
        let own_name = self.name.strip_suffix(OF_WARPS).unwrap_or(&self.name);
        let named = stored
            .iter()
            .filter(|(_, own)| own.manifest().name == own_name);
        let is_same = |own: &Results| Self::of(own).experiment == self.experiment;
        let same = Vec::from_iter(named.clone().filter(|(_, own)| is_same(own)));
        let around = named.filter_map(|(folder, own)| {
            let folder = folder.canonicalize().ok()?;
            figure?.starts_with(&folder).then_some((folder, own))
        });
        match (&same[..], around.max_by(|a, b| a.0.cmp(&b.0))) {
            ([(_, only)], _) => Ok(only),
            (_, Some((_, around))) if same.is_empty() || is_same(around) => Ok(around),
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

impl Results {
    /// The figure in a saved SVG or PNG file, drawn again from these results with its grouping and
    /// all that was set on it.
    ///
    /// # Errors
    ///
    /// If the figure showed a comparison, or runs chosen by another [`filter`](Self::filter).
    pub fn redraw(&self, file: impl AsRef<Path>) -> Result<Figure> {
        let path = file.as_ref();
        let recipe = Recipe::read(path)?;
        let figure = match recipe.subject {
            Some(subject) => (recipe.shown.view(self))
                .and_then(|results| Figure::new(Origin::Results(results, subject), recipe.style)),
            None => Err(invalid!(
                "it shows a comparison or a table; draw it again as it was first drawn"
            )),
        };
        figure.map_err(|error| error.within(path.display()))
    }
}

impl Figure {
    /// Whether this is an SVG or PNG file that [`save`](Self::save) wrote.
    pub fn is_saved_in(file: impl AsRef<Path>) -> bool {
        Recipe::read(file.as_ref()).is_ok()
    }

    /// [`Results::redraw`] from this figure's own results. If the file shows the same plot in the
    /// same groups, nothing is worked out again.
    pub fn drawn_like(self, file: impl AsRef<Path>) -> Result<Self> {
        let Origin::Results(results, _) = &*self.origin else {
            return self.styled_like(file);
        };
        let [saved, own] = [Recipe::read(file.as_ref())?, self.recipe()].map(|recipe| {
            let Shown {
                name, by, filters, ..
            } = recipe.shown;
            (recipe.subject, name, by, filters)
        });
        match saved == own {
            true => self.styled_like(file),
            false => results.redraw(file),
        }
    }

    /// Like [`Results::redraw`], from whichever of these results the figure shows, each given with
    /// its folder. It also draws a comparison again.
    ///
    /// # Errors
    ///
    /// If it cannot be told which they are, or the figure shows filtered runs or a table.
    pub fn redraw(file: impl AsRef<Path>, stored: &[(PathBuf, Results)]) -> Result<Self> {
        let path = file.as_ref();
        let (recipe, place) = (Recipe::read(path)?, path.canonicalize().at("read", path)?);
        let find = |shown: &Shown, place| shown.view(shown.find(stored, place)?);
        let origin = || match (recipe.subject, &recipe.compared) {
            (Some(subject), _) => Ok(Origin::Results(find(&recipe.shown, Some(&place))?, subject)),
            (_, Some([a, b])) => Ok(Origin::Comparison(find(a, None)?.compare(&find(b, None)?)?)),
            _ => Err(invalid!("it shows a table that is not stored")),
        };
        let figure = origin().and_then(|origin| Self::new(origin, recipe.style));
        figure.map_err(|error| error.within(path.display()))
    }
}
