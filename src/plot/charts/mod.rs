//! What every kind of plot provides to a figure.

pub(crate) mod counted;
pub(crate) mod curves;
mod forest;
pub(crate) mod grid;
pub(crate) mod heat;
pub(crate) mod histogram;
mod lines;
pub(crate) mod site_rows;

use std::sync::Arc;

use super::layout::canvas::{Canvas, Rect};
use super::layout::heading::Legend;
use super::layout::panel::Layout;
use super::style::Style;
use crate::Result;
use crate::results::{Tallies, find_site};

/// The most rows in a plot of sites, and the most sites that a user can choose.
pub(crate) const MAX_ROWS: usize = 250;

/// A row or a panel for each of some sites. `shown` is how many of them, from the first, there is
/// room for.
pub(crate) trait Chart: Send + Sync {
    fn len(&self) -> usize;

    /// The height that suits so many sites at this width.
    fn height(&self, shown: usize, width: f64) -> f64 {
        self.layout(shown, width).height()
    }

    /// The least height at which no labels collide.
    fn least_height(&self, shown: usize, width: f64) -> f64 {
        self.layout(shown, width).least_height()
    }

    fn layout(&self, shown: usize, width: f64) -> Layout {
        Layout::new(shown, width)
    }

    fn legend(&self, shown: usize, style: &Style) -> Legend;

    fn draw(&self, canvas: &mut Canvas, area: Rect, shown: usize, style: &Style);
}

#[derive(Clone)]
pub(crate) struct Content {
    pub chart: Arc<dyn Chart>,
    /// Says how many runs there were, and how they were pooled.
    pub subtitle: String,
    /// The rows or panels that there would be with no limit.
    pub wanted: usize,
}

impl Content {
    pub fn new(
        chart: impl Chart + 'static,
        subtitle: String,
        tallies: &Tallies,
        named: &[String],
    ) -> Self {
        let wanted = if named.is_empty() {
            tallies.sites.len()
        } else {
            named.len()
        };
        Self {
            chart: Arc::new(chart),
            subtitle,
            wanted,
        }
    }
}

/// The sites that the user has named, or else up to `most`, those with hits first if not all fit.
pub(crate) fn choose_sites(tallies: &Tallies, named: &[String], most: usize) -> Result<Vec<usize>> {
    if !named.is_empty() {
        return named
            .iter()
            .take(MAX_ROWS)
            .map(|name| find_site(&tallies.sites, name))
            .collect();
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
