//! The further columns of a file of counts, which become keys to group by.

use polars::prelude::*;
use unicode_normalization::UnicodeNormalization;

use super::WARPS;
use crate::Result;
use crate::input::{InputColumn, InputTable};
use crate::results::is_column_name;

/// The names that pandas gives to its row numbers.
const ROW_NUMBERS: [&str; 2] = ["__index_level_0__", "Unnamed: 0"];

pub(super) struct FurtherKey {
    pub values: Column,
    pub is_partition: bool,
}

/// A column that is left out, renamed or in doubt gets a note.
pub(super) fn read(input: &InputTable, notes: &mut Vec<String>) -> Result<Vec<FurtherKey>> {
    let own = own_fields(input)?;
    let mut keys = Vec::<FurtherKey>::new();
    for (position, field) in input.fields().iter().enumerate() {
        let name = field.name.as_str();
        let is_index = ROW_NUMBERS.contains(&name) || (name.is_empty() && position == 0);
        if is_index || own.iter().any(|&own| std::ptr::eq(own, field)) {
            continue;
        } else if let Some(held) = field.foreign_type() {
            notes.push(format!(
                "The column `{name}` is left out, as it holds {held}."
            ));
            continue;
        } else if name.trim().is_empty() {
            let note = format!("Column {} is left out, as it has no name.", position + 1);
            notes.extend((!field.is_empty()).then_some(note));
            continue;
        }

        let is_taken = |new: &str| {
            is_column_name(new.trim())
                || keys.iter().any(|key| key.values.name() == new)
                || (new != name && input.has(new))
        };
        let mut key = name.to_owned();
        while is_taken(&key) {
            key += "_value";
        }
        if key != name {
            notes.push(format!(
                "The column `{name}` is the key `{key}`, as its own name is taken."
            ));
        }
        let (values, doubt) = input.typed(field)?;
        let values = values.with_name(key.as_str().into());
        notes.extend(doubt.map(|doubt| format!("`{key}` is read as text, because of {doubt}.")));
        if values.dtype().is_string() {
            notes.extend(lookalike_note(&values)?);
        }
        keys.push(FurtherKey {
            values,
            is_partition: field.is_partition,
        });
    }
    Ok(keys)
}

/// The columns that are read for what they mean in our own tables.
fn own_fields(input: &InputTable) -> Result<Vec<&InputColumn>> {
    let mut names = vec![
        "run", "site", "hits", "visits", "step", "kernel", "seed", "complete", "status",
    ];
    if input.has("complete") || input.has("status") {
        names.push("message");
    }
    if WARPS.iter().all(|name| input.has(name)) {
        names.extend(WARPS);
    }
    names.retain(|name| input.has(name));
    names.into_iter().map(|name| input.field(name)).collect()
}

/// A note on the first two values of a text column that differ only in their spelling. They are not
/// joined, because a kernel can well have a site `x` and a site `X`.
pub(super) fn lookalike_note(column: &Column) -> Result<Option<String>> {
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
