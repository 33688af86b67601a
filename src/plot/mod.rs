//! Figures, the report, and how figures and tables show in a notebook.

mod axis;
mod bitmap;
mod canvas;
mod catalogue;
mod chart;
mod counted;
mod curves;
mod display;
mod figure;
mod forest;
mod grid;
mod heading;
mod heat;
mod histogram;
mod html;
mod image;
mod lines;
mod mark;
mod panel;
mod recipe;
mod redraw;
mod report;
mod site_rows;
mod style;
#[cfg(test)]
mod tests;
mod trace;

pub use display::NotebookDisplay;
pub use figure::Figure;
