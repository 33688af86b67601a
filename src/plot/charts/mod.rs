//! The kinds of chart, and what each provides to a figure.

pub(super) mod curves;
pub(super) mod forest;
pub(super) mod heat_map;
pub(super) mod histogram;
pub(super) mod input;

use std::sync::Arc;

use super::layout::canvas::{Canvas, Rect};
use super::layout::heading::Legend;
use super::layout::panel::{Heights, Slots};
use super::style::Style;

/// A row or a panel for each of some sites. `shown` is how many of them, from the first, there is
/// room for.
pub(crate) trait Chart: Send + Sync {
    fn len(&self) -> usize;

    fn heights(&self, shown: usize, width: f64) -> Heights {
        Slots::new(shown, width).heights()
    }

    fn legend(&self, shown: usize, style: &Style) -> Legend;

    fn draw(&self, canvas: &mut Canvas, area: Rect, shown: usize, style: &Style);
}

/// What a figure shows, whatever its style.
#[derive(Clone)]
pub(crate) struct Content {
    pub title: String,
    /// How many runs there were, and how they were pooled.
    pub subtitle: String,
    pub chart: Arc<dyn Chart>,
    /// The rows or panels that the chart would have with no limit.
    pub wanted: usize,
}
