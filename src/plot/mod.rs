//! Figures of results, comparisons and tables.
//!
//! A chart (`charts`) turns counts into marks, and draws them on a canvas (`layout`). A [`Figure`]
//! adds the heading and the user's style, and `image` has plotters paint the canvas.

mod catalogue;
mod charts;
mod figure;
mod image;
mod layout;
mod recipe;
mod style;
#[cfg(test)]
mod tests;

pub use figure::Figure;
