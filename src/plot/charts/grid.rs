//! Arranges results for a plot: a colour for each group, and perhaps a position along a key.

use std::ops::Range;
use std::sync::Arc;

use branchstat_base::invalid;

use super::counted::Counted;
use crate::Result;
use crate::plot::style::PALETTE;
use crate::results::{Key, Levels, Tallies};

/// More values than this are not told apart on an axis that has no scale.
pub(crate) const MAX_CATEGORIES: usize = 40;

pub(crate) struct Grid {
    pub tallies: Arc<Tallies>,
    /// The label of each colour. One empty label stands for all runs.
    pub series: Vec<String>,
    /// The groups of each colour.
    pub spans: Vec<Range<usize>>,
    pub subtitle: String,
}

impl Grid {
    /// Groups that there are no colours left for are pooled, and the subtitle says so.
    pub fn new(counted: &Counted, along: Option<Key>, most_series: usize) -> Result<Self> {
        let taken: Vec<_> = along.iter().map(Key::name).collect();
        let (mut keys, mut pooled, mut colours) = (Vec::new(), Vec::new(), 1);
        for key in counted.keys_without(&taken)? {
            match colours * key.levels.len() {
                needed if needed > most_series.clamp(1, PALETTE.len()) => pooled.push(key),
                needed => {
                    colours = needed;
                    keys.push(key);
                }
            }
        }
        let subtitle = subtitle(counted, &pooled, &Vec::from_iter(&along));
        let has_axis = along.is_some();
        keys.extend(along);
        let tallies = counted.tallies(keys)?;
        let (groups, spans) = match has_axis {
            true => tallies.groups.strata(),
            false => (tallies.groups.clone(), tallies.each_group()),
        };
        let series = (0..groups.len())
            .map(|group| groups.describe(group))
            .collect();
        Ok(Self {
            tallies,
            series,
            spans,
            subtitle,
        })
    }
}

pub(crate) fn subtitle(counted: &Counted, pooled: &[Key], axes: &[&Key]) -> String {
    let mut subtitle = counted.headline.clone();
    if !pooled.is_empty() {
        subtitle += &format!(
            "; pooled over {}",
            Vec::from_iter(pooled.iter().map(Key::name)).join(", ")
        );
    }
    for key in axes.iter().filter(|key| key.levels.ranges.is_some()) {
        subtitle += &format!("; {} in {} bins", key.name(), key.levels.len());
    }
    subtitle
}

/// The label of each level, for an axis that has no scale.
pub(crate) fn categories(levels: &Levels) -> Result<Vec<String>> {
    if levels.len() > MAX_CATEGORIES {
        let (name, values) = (levels.name(), levels.len());
        return Err(invalid!(
            "`{name}` has {values} values, and an axis can name {MAX_CATEGORIES}. Use bins or a filter"
        ));
    }
    Ok((0..levels.len()).map(|level| levels.label(level)).collect())
}
