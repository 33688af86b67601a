//! The combinations of levels that occur.

use polars::prelude::*;

use super::levels::Levels;
use crate::Result;

/// A group's code has a digit for each key, so groups in order of code are in order of their keys.
#[derive(Clone)]
pub(crate) struct Groups {
    pub keys: Vec<Levels>,
    pub(crate) codes: Vec<u64>,
}

impl Groups {
    pub fn len(&self) -> usize {
        self.codes.len()
    }

    /// The level of a key in a group.
    pub fn level(&self, group: usize, key: usize) -> usize {
        let later = self.keys[key + 1..].iter();
        let stride: u64 = later.map(|levels| levels.len() as u64).product();
        (self.codes[group] / stride % self.keys[key].len() as u64) as usize
    }

    pub fn labels(&self, group: usize) -> impl Iterator<Item = String> {
        let keys = self.keys.iter().enumerate();
        keys.map(move |(key, levels)| levels.label(self.level(group, key)))
    }

    /// As in `x = 1, scheme = euler`.
    pub fn describe(&self, group: usize) -> String {
        let keys = self.keys.iter().zip(self.labels(group));
        let named = keys.map(|(key, label)| format!("{} = {label}", key.name()));
        named.collect::<Vec<_>>().join(", ")
    }

    /// The keys' columns, with a row for each of these groups.
    pub fn columns(&self, groups: impl Iterator<Item = usize> + Clone) -> Result<Vec<Column>> {
        let mut columns = Vec::new();
        for (key, levels) in self.keys.iter().enumerate() {
            let rows = groups
                .clone()
                .map(|group| self.level(group, key) as IdxSize);
            let rows: Vec<_> = rows.collect();
            for column in [&levels.values]
                .into_iter()
                .chain(levels.ranges.iter().flatten())
            {
                columns.push(column.take_slice(&rows)?);
            }
        }
        Ok(columns)
    }

    /// The level of the last key in a group.
    pub fn last_level(&self, group: usize) -> usize {
        self.level(group, self.keys.len() - 1)
    }
}
