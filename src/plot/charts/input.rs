//! What the charts of one set of results start from: its keys, its tallies and the sites to show.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use branchstat_base::invalid;

use super::{Chart, Content};
use crate::analysis::unfinished::Unfinished;
use crate::phrases::headline;
use crate::plot::style::PALETTE;
use crate::results::group::draws::Design;
use crate::results::{Aliases, Key, Levels, Tallies, find_site};
use crate::{Result, Results};

/// The most rows in a plot of sites, and the most sites that a user can choose.
pub(super) const MAX_SITES: usize = 250;
/// An axis with no scale can name this many values.
pub(crate) const MAX_CATEGORIES: usize = 40;

/// Results with what has been computed from them, so that several figures read the counts once.
pub(crate) struct ChartInput<'a> {
    pub original: &'a Results,
    /// The results with no paths in their names, since figures are passed on.
    results: Results,
    pub aliases: Aliases,
    headline: String,
    design: Design,
    /// The keys made so far, by the request for each.
    keys: RefCell<HashMap<String, Key>>,
    /// The first figure's tallies. Most figures group alike, and keeping more would take memory.
    first: OnceCell<(Vec<Key>, Arc<Tallies>)>,
}

/// The groups of a chart, divided into series with a colour each.
pub(super) struct Series {
    pub tallies: Arc<Tallies>,
    /// The label of each series. One empty label stands for all runs.
    pub labels: Vec<String>,
    /// The groups of each series.
    pub spans: Vec<Range<usize>>,
    pub subtitle: String,
}

impl<'a> ChartInput<'a> {
    pub fn new(original: &'a Results) -> Result<Self> {
        let aliases = Aliases::of(&[original])?;
        let results = aliases.rename(original)?;
        Ok(Self {
            original,
            headline: headline(&results, &Unfinished::of(&results)?),
            design: Design::of(&results)?,
            results,
            aliases,
            keys: RefCell::default(),
            first: OnceCell::new(),
        })
    }

    pub(super) fn key(&self, request: &str) -> Result<Key> {
        let mut known = self.keys.borrow_mut();
        if !known.contains_key(request) {
            known.insert(request.to_owned(), Key::of(&self.results, request)?);
        }
        Ok(known[request].clone())
    }

    /// The keys of the grouping, except any with these names.
    pub(super) fn keys_without(&self, names: &[&str]) -> Result<Vec<Key>> {
        let requests = self.results.grouping_without(names)?;
        requests.into_iter().map(|it| self.key(it)).collect()
    }

    pub(super) fn tallies(&self, keys: Vec<Key>) -> Result<Arc<Tallies>> {
        if let Some((known, tallies)) = self.first.get()
            && known.iter().map(identity).eq(keys.iter().map(identity))
        {
            return Ok(tallies.clone());
        }
        let tallies = Tallies::of_sites(&self.results, &keys, 0..usize::MAX, &self.design)?;
        let tallies = Arc::new(tallies);
        _ = self.first.set((keys, tallies.clone()));
        Ok(tallies)
    }

    /// Makes up to `most` series, which run `along` a key if one is given. A key that would need
    /// too many colours is pooled over, and the subtitle says so.
    pub(super) fn series(&self, along: Option<Key>, most: usize) -> Result<Series> {
        let (mut keys, mut pooled, mut colours) = (Vec::new(), Vec::new(), 1);
        for key in self.keys_without(along.as_ref().map(Key::name).as_slice())? {
            if colours * key.levels.len() > most.clamp(1, PALETTE.len()) {
                pooled.push(key);
            } else {
                colours *= key.levels.len();
                keys.push(key);
            }
        }
        let (subtitle, has_axis) = (self.subtitle(&pooled, along.as_slice()), along.is_some());
        keys.extend(along);
        let tallies = self.tallies(keys)?;
        let (groups, spans) = tallies.strata(has_axis);
        Ok(Series {
            labels: Vec::from_iter((0..groups.len()).map(|group| groups.describe(group))),
            tallies,
            spans,
            subtitle,
        })
    }

    pub(super) fn subtitle(&self, pooled: &[Key], axes: &[Key]) -> String {
        let mut subtitle = self.headline.clone();
        if !pooled.is_empty() {
            let names = Vec::from_iter(pooled.iter().map(Key::name));
            subtitle += &format!("; pooled over {}", names.join(", "));
        }
        for key in axes.iter().filter(|key| key.levels.ranges.is_some()) {
            subtitle += &format!("; {} in {} bins", key.name(), key.levels.len());
        }
        subtitle
    }

    /// How many sites a figure is to show, if the user has `named` these.
    pub(super) fn wanted(&self, named: &[String]) -> usize {
        match named.len() {
            0 => self.results.sites.height(),
            named => named,
        }
    }

    pub(super) fn content(
        &self,
        topic: &str,
        subtitle: String,
        chart: impl Chart + 'static,
        named: &[String],
    ) -> Content {
        Content {
            title: format!("{}: {topic}", self.results.manifest.name),
            subtitle,
            chart: Arc::new(chart),
            wanted: self.wanted(named),
        }
    }
}

fn identity(key: &Key) -> (&str, bool, &[u32]) {
    (key.name(), key.levels.ranges.is_some(), &key.codes)
}

/// The sites that the user has named, or else up to `most`. If not all fit, those with hits come first.
pub(super) fn choose_sites(tallies: &Tallies, named: &[String], most: usize) -> Result<Vec<usize>> {
    if !named.is_empty() {
        let named = named.iter().take(MAX_SITES);
        return named.map(|name| find_site(&tallies.sites, name)).collect();
    }
    let mut sites = Vec::from_iter(0..tallies.sites.len());
    if sites.len() > most {
        sites.sort_by_cached_key(|&site| {
            let groups = 0..tallies.groups.len();
            let mut runs = groups.flat_map(|group| tallies.counts(group, site).of_all_runs());
            runs.all(|(_, tally)| tally.hits == 0)
        });
        sites.truncate(most);
    }
    Ok(sites)
}

/// The label of each level, for an axis that has no scale.
pub(super) fn categories(levels: &Levels) -> Result<Vec<String>> {
    let (name, values) = (levels.name(), levels.len());
    if values > MAX_CATEGORIES {
        return Err(invalid!(
            "`{name}` has {values} values, and an axis can name {MAX_CATEGORIES}. Use bins or a filter"
        ));
    }
    Ok((0..values).map(|level| levels.label(level)).collect())
}
