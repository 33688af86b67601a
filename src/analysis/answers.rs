//! The form of every analysis: an answer for each group and site.

use branchstat_stats::holm;
use polars::prelude::*;
use rayon::prelude::*;

use crate::Result;
use crate::results::group::groups::Groups;
use crate::results::group::tallies::SiteName;

#[derive(Clone)]
pub(crate) struct Answers<T> {
    pub groups: Groups,
    pub sites: Vec<SiteName>,
    pub rows: Vec<AnswerRow<T>>,
}

#[derive(Clone)]
pub(crate) struct AnswerRow<T> {
    pub group: usize,
    pub site: usize,
    pub answer: T,
}

impl<T: Send> Answers<T> {
    /// Computes the answer for each of `group_sites`, on all cores.
    pub fn new(
        groups: &Groups,
        sites: &[SiteName],
        group_sites: Vec<(usize, usize)>,
        answer: impl Fn(usize, usize) -> T + Sync,
    ) -> Self {
        let row = |(group, site)| AnswerRow {
            group,
            site,
            answer: answer(group, site),
        };
        Self {
            groups: groups.clone(),
            sites: sites.to_vec(),
            rows: group_sites.into_par_iter().map(row).collect(),
        }
    }

    pub fn answers(&self) -> impl ExactSizeIterator<Item = &T> {
        self.rows.iter().map(|row| &row.answer)
    }

    /// Each answer, with its p-value corrected for the tests of all the others.
    pub fn with_adjusted_p_values(
        &mut self,
        p_value: fn(&T) -> Option<f64>,
    ) -> impl Iterator<Item = (&mut T, Option<f64>)> {
        let adjusted = holm(&Vec::from_iter(self.answers().map(p_value)));
        self.rows
            .iter_mut()
            .map(|row| &mut row.answer)
            .zip(adjusted)
    }

    /// A row for each item of each answer.
    pub fn exploded<U: Copy>(&self, items: fn(&T) -> &[U]) -> Answers<U> {
        let rows = self.rows.iter().flat_map(|row| {
            let (group, site) = (row.group, row.site);
            items(&row.answer).iter().map(move |&answer| AnswerRow {
                group,
                site,
                answer,
            })
        });
        Answers {
            groups: self.groups.clone(),
            sites: self.sites.clone(),
            rows: rows.collect(),
        }
    }

    /// The answers at one site, in all groups.
    pub fn at_site(&self, site: usize) -> impl Iterator<Item = &T> {
        let rows = self.rows.iter().filter(move |row| row.site == site);
        rows.map(|row| &row.answer)
    }

    pub fn column<V>(&self, name: &str, value: impl Fn(&T) -> V) -> Column
    where
        Series: NamedFrom<Vec<V>, [V]>,
    {
        Column::new(name.into(), self.answers().map(value).collect::<Vec<_>>())
    }

    /// A table of the keys, the site and the `own` columns. A key that shares the name of another
    /// column gains the suffix `_value`.
    pub fn table(&self, own: Vec<Column>) -> Result<DataFrame> {
        let names = self
            .rows
            .iter()
            .map(|row| self.sites[row.site].name.as_str());
        let own = [
            vec![Column::new("site".into(), names.collect::<Vec<_>>())],
            own,
        ]
        .concat();
        let mut columns = self.groups.columns(self.rows.iter().map(|row| row.group))?;
        for key in &mut columns {
            if own.iter().any(|column| column.name() == key.name()) {
                key.rename(format!("{}_value", key.name()).into());
            }
        }
        Ok(DataFrame::new(self.rows.len(), [columns, own].concat())?)
    }
}
