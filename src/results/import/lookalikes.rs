//! Names in a file that were probably meant to be one.

use polars::prelude::*;
use unicode_normalization::UnicodeNormalization;

use crate::Result;

/// A note on the first two values of a text column that differ only in their spelling. They are not
/// joined, because a kernel can well have a site `x` and a site `X`.
pub(crate) fn note(column: &Column) -> Result<Option<String>> {
    let distinct = column.as_materialized_series().unique_stable()?;
    let mut seen = PlHashMap::default();
    Ok(distinct.str()?.iter().flatten().find_map(|name| {
        let folded = String::from_iter(name.nfkc().filter(|c| !c.is_control())).to_lowercase();
        let other = seen.insert(folded.trim_end_matches('.').to_owned(), name)?;
        Some(format!(
            "In `{}`, {other:?} and {name:?} look alike and are counted apart. If they are one, spell them the same.",
            column.name()
        ))
    }))
}
