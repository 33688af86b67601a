//! An answer for each group and site, as a DataFrame and as a table for a person.

use polars::prelude::*;
use rayon::prelude::*;

use crate::Result;
use crate::report::text::overview::{Align, Overview};
use crate::results::group::groups::Groups;
use crate::results::group::tallies::SiteName;

#[derive(Clone)]
pub(crate) struct Answers<T> {
    pub groups: Groups,
    pub sites: Vec<SiteName>,
    pub lines: Vec<Line<T>>,
}

#[derive(Clone)]
pub(crate) struct Line<T> {
    pub group: usize,
    pub site: usize,
    pub answer: T,
}

/// A column for a person: its name, its alignment and its text.
pub(crate) type Field<'a, T> = (&'a str, Align, &'a dyn Fn(&T) -> String);

impl<T: Send> Answers<T> {
    /// Answers for each of these groups and sites, on all cores.
    pub fn new(
        groups: &Groups,
        sites: &[SiteName],
        places: Vec<(usize, usize)>,
        answer: impl Fn(usize, usize) -> T + Sync,
    ) -> Self {
        let line = |(group, site)| Line {
            group,
            site,
            answer: answer(group, site),
        };
        Self {
            groups: groups.clone(),
            sites: sites.to_vec(),
            lines: places.into_par_iter().map(line).collect(),
        }
    }

    pub fn answers(&self) -> impl Iterator<Item = &T> {
        self.lines.iter().map(|line| &line.answer)
    }

    pub fn column<V>(&self, name: &str, value: impl Fn(&T) -> V) -> Column
    where
        Series: NamedFrom<Vec<V>, [V]>,
    {
        Column::new(name.into(), self.answers().map(value).collect::<Vec<_>>())
    }

    /// The keys, the site, and then `own`. A key that is named like one of those gains `_value`.
    pub fn table(&self, own: Vec<Column>) -> Result<DataFrame> {
        let names = self
            .lines
            .iter()
            .map(|line| self.sites[line.site].name.as_str());
        let own = [
            vec![Column::new("site".into(), names.collect::<Vec<_>>())],
            own,
        ]
        .concat();
        let mut columns = self
            .groups
            .columns(self.lines.iter().map(|line| line.group))?;
        for key in &mut columns {
            if own.iter().any(|column| column.name() == key.name()) {
                key.rename(format!("{}_value", key.name()).into());
            }
        }
        Ok(DataFrame::new(self.lines.len(), [columns, own].concat())?)
    }

    pub(crate) fn overview(
        &self,
        heading: String,
        fields: &[Field<T>],
        remarks: Vec<String>,
    ) -> Overview {
        let keys = self.groups.keys.iter().map(|key| key.name());
        let header = keys.chain(["site"]).map(|name| (name, Align::Left));
        let header = header.chain(fields.iter().map(|&(name, align, _)| (name, align)));
        let row = |line: &Line<T>| {
            let site = self.sites[line.site].name.to_string();
            let own = fields.iter().map(|(_, _, show)| show(&line.answer));
            self.groups
                .labels(line.group)
                .chain([site])
                .chain(own)
                .collect()
        };
        Overview {
            heading,
            columns: header
                .map(|(name, align)| (name.to_owned(), align))
                .collect(),
            rows: self.lines.iter().map(row).collect(),
            remarks,
        }
    }
}
