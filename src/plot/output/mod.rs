//! A figure as a file, and the way back from the file to the figure.

mod bitmap;
mod image;
pub(crate) mod recipe;
pub(crate) mod redraw;
