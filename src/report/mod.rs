//! Answers for a person to read: as text, as an HTML page, and in a notebook.

mod html;
pub(crate) mod notebook;
pub(crate) mod text;
