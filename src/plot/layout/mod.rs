//! Lays out axes, headings, panels and marks on a canvas.
//!
//! plotters' own charts choose ticks without measuring their labels, so long names collide or are
//! cut off. Here every text is measured, and is shortened or left out if it does not fit.

pub(super) mod axis;
pub(super) mod canvas;
pub(super) mod curve;
pub(super) mod heading;
pub(super) mod mark;
pub(super) mod panel;
