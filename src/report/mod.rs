//! Answers for a person to read: as text, and as an HTML page.

pub(crate) mod html;
pub(crate) mod text;
