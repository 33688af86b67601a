//! Places axes, headings, panels and marks on a canvas.

pub(crate) mod axis;
pub(crate) mod canvas;
pub(crate) mod heading;
pub(crate) mod mark;
pub(crate) mod panel;
pub(crate) mod trace;
