//! Figures, the report, and how figures and tables show in a notebook.

mod catalogue;
mod charts;
mod figure;
mod layout;
mod output;
mod style;
#[cfg(test)]
mod tests;

pub use figure::Figure;
