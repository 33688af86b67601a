//! What a figure shows: a mark for each site, series and position.

use indexmap::IndexSet;
use polars::prelude::*;

use crate::error::{invalid, listed};
use crate::results::Summary;
use crate::results::format::{count, label};
use crate::stats::{Estimate, Interval, Status};
use crate::{Result, Results};

/// As many as there are colours that everyone can tell apart. Beyond that, points are pooled.
pub(super) const MAX_SERIES: usize = 7;
const MAX_MARKS_BY_SITE: usize = 600;
/// A sampled parameter with more distinct values than this is put in this many bins.
const BINS: usize = 12;

#[derive(Clone)]
pub(super) struct Grid {
    /// The horizontal axis, unless the plot is of sites alone.
    pub along: Option<Along>,
    /// The label of each colour. One empty label stands for all runs.
    pub series: Vec<String>,
    pub sites: Vec<SiteMarks>,
    /// Says how many runs there were and how they were pooled.
    pub subtitle: String,
}

#[derive(Clone)]
pub(super) struct Along {
    pub name: String,
    /// The names of positions 0, 1, ... when the parameter is not a number.
    pub categories: Vec<String>,
    /// For each series, the runs that reach each step.
    pub reach: Option<Vec<Vec<(f64, f64)>>>,
}

#[derive(Clone)]
pub(super) struct SiteMarks {
    pub name: String,
    /// Its values are hits per run, not rates.
    pub is_event: bool,
    /// For each series, marks in order of position.
    pub series: Vec<Vec<(f64, Mark)>>,
}

#[derive(Clone, Copy)]
pub(super) enum Mark {
    Value {
        value: f64,
        interval: Option<Interval>,
        is_sound: bool,
    },
    /// No hits: the upper bound that independent visits would give.
    Below(f64),
    Absent(&'static str),
}

impl Grid {
    pub fn by_site(results: &Results) -> Result<Self> {
        let most = MAX_SERIES.min(MAX_MARKS_BY_SITE / results.sites().height().max(1));
        Self::new(results, None, most)
    }

    pub fn along_steps(results: &Results) -> Result<Self> {
        Self::new(results, Some("step"), MAX_SERIES)
    }

    pub fn along_parameter(results: &Results, name: &str) -> Result<Self> {
        if !results.parameters().contains(&name) {
            let known = listed(results.parameters());
            return Err(invalid!(
                "`{name}` is not a swept or sampled parameter. Those are: {known}"
            ));
        }
        Self::new(results, Some(name), MAX_SERIES)
    }

    fn new(results: &Results, along: Option<&str>, max_series: usize) -> Result<Self> {
        let runs = results.runs();
        let mut subtitle = results.headline()?;
        let (mut coloured, mut pooled, mut colours) = (Vec::new(), Vec::new(), 1);
        for name in results
            .swept()
            .into_iter()
            .filter(|&name| Some(name) != along)
        {
            match runs[name].n_unique()? {
                values if colours * values > max_series => pooled.push(name),
                values => {
                    coloured.push(name);
                    colours *= values;
                }
            }
        }
        if !pooled.is_empty() {
            subtitle += &format!("; pooled over {}", pooled.join(", "));
        }

        let mut keys = runs.select(coloured.iter().copied())?;
        if let Some(name) = along.filter(|&name| name != "step") {
            let values = &runs[name];
            let is_sampled = !results.swept().contains(&name);
            if is_sampled && values.dtype().is_primitive_numeric() && values.n_unique()? > BINS {
                subtitle += &format!("; {} bins of equal size", count(BINS as u64));
                keys.with_column(bin_medians(values)?)?;
            } else {
                keys.with_column(values.clone())?;
            }
        }
        let by: Vec<_> = coloured.iter().copied().chain(along).collect();
        let summary = Summary::by_keys(results, &keys, &by)?;
        Self::arrange(&summary, &coloured, along, subtitle)
    }

    fn arrange(
        summary: &Summary,
        coloured: &[&str],
        along: Option<&str>,
        subtitle: String,
    ) -> Result<Self> {
        let groups = &summary.groups;
        let (mut series, mut categories) = (IndexSet::new(), IndexSet::new());
        // For each series, its groups and their positions.
        let mut members: Vec<Vec<(f64, usize)>> = Vec::new();
        for group in 0..groups.height() {
            let named = coloured
                .iter()
                .map(|&name| format!("{name} = {}", label(&groups[name], group)));
            let (colour, _) = series.insert_full(named.collect::<Vec<_>>().join(", "));
            let position = match along.map(|name| &groups[name]) {
                Some(column) if is_numeric_axis(column)? => column.get(group)?.try_extract()?,
                Some(column) => categories.insert_full(label(column, group)).0 as f64,
                None => 0.0,
            };
            members.resize(series.len(), Vec::new());
            members[colour].push((position, group));
        }
        members
            .iter_mut()
            .for_each(|groups| groups.sort_by(|a, b| a.0.total_cmp(&b.0)));

        fn each<T>(
            members: &[Vec<(f64, usize)>],
            of_group: impl Fn(usize) -> T,
        ) -> Vec<Vec<(f64, T)>> {
            let series = members.iter();
            series
                .map(|groups| {
                    groups
                        .iter()
                        .map(|&(x, group)| (x, of_group(group)))
                        .collect()
                })
                .collect()
        }
        let sites = summary
            .sites
            .iter()
            .enumerate()
            .map(|(site, name)| SiteMarks {
                name: name.clone(),
                is_event: groups.height() > 0 && summary.estimate(0, site).visits.is_none(),
                series: each(&members, |group| Mark::of(summary.estimate(group, site))),
            });
        Ok(Self {
            sites: sites.collect(),
            along: along.map(|name| Along {
                name: name.to_owned(),
                categories: categories.into_iter().collect(),
                reach: (name == "step")
                    .then(|| each(&members, |group| summary.estimate(group, 0).runs as f64)),
            }),
            series: series.into_iter().collect(),
            subtitle,
        })
    }

    /// At most `most` sites, preferring those with hits.
    pub fn shown(&self, most: usize) -> Vec<&SiteMarks> {
        let mut order: Vec<_> = (0..self.sites.len()).collect();
        order.sort_by_key(|&site| !self.sites[site].has_hits());
        order.truncate(most);
        order.sort_unstable();
        order.into_iter().map(|site| &self.sites[site]).collect()
    }
}

impl SiteMarks {
    pub fn marks(&self) -> impl Iterator<Item = Mark> {
        self.series.iter().flatten().map(|&(_, mark)| mark)
    }

    fn has_hits(&self) -> bool {
        self.marks()
            .any(|mark| matches!(mark, Mark::Value { value, .. } if value > 0.0))
    }
}

impl Mark {
    fn of(estimate: &Estimate) -> Self {
        let value = |value| Self::Value {
            value,
            interval: estimate.interval,
            is_sound: matches!(estimate.status, Status::Ok | Status::Event),
        };
        match (estimate.status, estimate.rate()) {
            (Status::NoRuns, _) => Self::Absent("no run finished"),
            (Status::Event, _) => value(estimate.hits_per_run().unwrap_or(0.0)),
            (_, None) => Self::Absent("never reached"),
            (_, Some(0.0)) => {
                Self::Below(estimate.interval_if_independent().map_or(1.0, |i| i.high))
            }
            (_, Some(rate)) => value(rate),
        }
    }

    /// The values that an axis should have room for. An interval from very few runs can reach down
    /// many decades, and is cut off at the axis instead.
    pub fn extent(self) -> impl Iterator<Item = f64> {
        let ends = match self {
            Self::Value {
                value,
                interval: Some(Interval { low, high }),
                ..
            } => Some([low.max(value / 30.0), high]),
            Self::Value { value, .. } | Self::Below(value) => Some([value; 2]),
            Self::Absent(_) => None,
        };
        ends.into_iter().flatten()
    }
}

fn is_numeric_axis(column: &Column) -> Result<bool> {
    Ok(match column.f64() {
        Ok(reals) => reals.iter().all(|real| real.is_some_and(f64::is_finite)),
        Err(_) => column.dtype().is_primitive_numeric(),
    })
}

/// Each value replaced by the median of its bin. Equal values share a bin.
fn bin_medians(values: &Column) -> Result<Column> {
    let reals = values.cast(&DataType::Float64)?;
    let mut sorted: Vec<f64> = reals.f64()?.iter().flatten().collect();
    sorted.sort_by(f64::total_cmp);
    let median_of_bin = |value: f64| {
        let bin =
            sorted.partition_point(|other| other.total_cmp(&value).is_lt()) * BINS / sorted.len();
        sorted[(2 * bin + 1) * sorted.len() / (2 * BINS)]
    };
    Ok(reals.f64()?.apply_values(median_of_bin).into_column())
}
