//! The rows of a plot of sites: their rates, or the ratios of a comparison.

use std::sync::Arc;

use rayon::prelude::*;

use super::counted::Counted;
use super::forest::{Forest, Row};
use super::grid::Grid;
use super::{Content, MAX_ROWS, choose_sites};
use crate::plot::layout::mark::{Mark, absence};
use crate::results::find_site;
use crate::{Comparison, Result};

/// With many sites, groups are pooled to stay under this many marks.
const MAX_MARKS: usize = 600;

pub(crate) fn of_rates(counted: &Counted, named: &[String]) -> Result<Content> {
    let rows = if named.is_empty() {
        counted.results.sites().height()
    } else {
        named.len()
    };
    let Grid {
        tallies,
        series,
        subtitle,
        ..
    } = Grid::new(counted, None, MAX_MARKS / rows.max(1))?;
    let row = |site: usize| {
        let mark = |group| match tallies.has(group, site) {
            true => Mark::of(&tallies, group, site),
            false => Mark::Absent("not probed"),
        };
        let marks: Vec<_> = (0..series.len()).map(mark).collect();
        let words = absence(marks.iter().copied())
            .map(str::to_owned)
            .or_else(|| {
                let values = marks.iter().map(|mark| mark.in_words(marks.len() <= 2));
                let words = || {
                    format!(
                        "an event; hits per run: {}",
                        Vec::from_iter(values).join(", ")
                    )
                };
                tallies.sites[site].is_event.then(words)
            });
        Row {
            name: tallies.sites[site].name.to_string(),
            marks,
            words,
        }
    };
    let rows = choose_sites(&tallies, named, MAX_ROWS)?
        .into_par_iter()
        .map(row)
        .collect();
    Ok(Content::new(
        Forest {
            series,
            rows,
            is_ratio: false,
        },
        subtitle,
        &tallies,
        named,
    ))
}

pub(crate) fn of_ratios(comparison: &Comparison, named: &[String]) -> Result<Content> {
    let listing = &comparison.sites;
    let named = named.iter().map(|name| find_site(&listing.sites, name));
    let named = named.collect::<Result<Vec<_>>>()?;
    let mut compared = Vec::from_iter(
        listing
            .rows
            .iter()
            .filter(|row| named.is_empty() || named.contains(&row.site)),
    );
    let wanted = compared.len();
    compared.sort_by_key(|row| {
        let is_dispensable = wanted > MAX_ROWS && !row.answer.change.is_flagged();
        (
            is_dispensable,
            named.iter().position(|&site| site == row.site),
            row.site,
        )
    });
    let rows = compared.into_iter().take(MAX_ROWS).map(|row| {
        let (found, group) = (row.answer.ratio, listing.groups.describe(row.group));
        let mark = match (found.ratio, found.interval) {
            _ if row.answer.withheld.is_some() => Mark::Absent(""),
            (Some(0.0), Some(ends)) => Mark::Below(ends.high),
            (Some(f64::INFINITY), Some(ends)) if ends.low > 0.0 => Mark::Above(ends.low),
            (Some(value), interval @ Some(_)) if value.is_finite() => Mark::Value {
                value,
                interval,
                is_solid: row.answer.change.is_flagged(),
            },
            _ => Mark::Absent(""),
        };
        let site = &listing.sites[row.site].name;
        Row {
            name: if group.is_empty() {
                site.to_string()
            } else {
                format!("{site}, {group}")
            },
            marks: vec![mark],
            words: matches!(mark, Mark::Absent(_)).then(|| row.answer.reading()),
        }
    });
    let [a, b] = comparison.headlines();
    Ok(Content {
        chart: Arc::new(Forest {
            series: vec![String::new()],
            rows: rows.collect(),
            is_ratio: true,
        }),
        subtitle: format!("A: {a}; B: {b}"),
        wanted,
    })
}
