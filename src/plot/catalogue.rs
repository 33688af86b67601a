//! The plots that there are.

use polars::prelude::*;
use serde::{Deserialize, Serialize};

use super::charts::counted::Counted;
use super::charts::grid::MAX_CATEGORIES;
use super::charts::{Content, curves, heat, histogram, site_rows};
use super::figure::{Figure, Origin};
use crate::{Comparison, Result, Results};

/// Of more parameters than this, the rest are plotted only when asked for.
const MAX_PARAMETERS: usize = 12;

/// A plot of one set of results.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Subject {
    Rates,
    Against(String),
    HeatMap(String, String),
    HitsPerRun,
    Convergence,
}

impl Subject {
    pub fn title(&self, results: &Results) -> Result<String> {
        let name = |request| Ok::<_, crate::Error>(results.parse_key(request)?.0);
        let subject = match self {
            Self::Rates => "rate by site".to_owned(),
            Self::Against(x) => format!("rate against {}", name(x)?),
            Self::HeatMap(x, y) => format!("rate over {} and {}", name(x)?, name(y)?),
            Self::HitsPerRun => "hits per run".to_owned(),
            Self::Convergence => "the estimate as runs add up".to_owned(),
        };
        Ok(format!("{}: {subject}", results.manifest().name))
    }

    /// Only the sites that are shown are estimated, so choosing others starts from here again.
    pub fn content(&self, counted: &Counted, sites: &[String]) -> Result<Content> {
        match self {
            Self::Rates => site_rows::of_rates(counted, sites),
            Self::Against(x) => curves::along_key(counted, x, sites),
            Self::HeatMap(x, y) => heat::over_keys(counted, [x, y], sites),
            Self::HitsPerRun => histogram::of_hits(counted, sites),
            Self::Convergence => curves::converging(counted, sites),
        }
    }
}

impl Results {
    /// The rate of each site with its interval, at each sweep point.
    pub fn plot_rates(&self) -> Result<Figure> {
        self.plot(Subject::Rates)
    }

    /// The rate of each site against any key of [`by`](Self::by), such as a parameter.
    pub fn plot_against(&self, key: &str) -> Result<Figure> {
        self.plot(Subject::Against(key.to_owned()))
    }

    /// The rate of each site against the step, and how many runs reach each step.
    pub fn plot_steps(&self) -> Result<Figure> {
        self.plot_against("step")
    }

    /// The rate of each site over two keys of [`by`](Self::by), as colours.
    pub fn plot_heat_map(&self, x: &str, y: &str) -> Result<Figure> {
        self.plot(Subject::HeatMap(x.to_owned(), y.to_owned()))
    }

    /// How hits spread over runs, beside the spread that independent visits would give. Where the
    /// two differ, hits cluster by run.
    pub fn plot_hits_per_run(&self) -> Result<Figure> {
        self.plot(Subject::HitsPerRun)
    }

    /// Each estimate with its interval, as runs add up in the order of their ids.
    pub fn plot_convergence(&self) -> Result<Figure> {
        self.plot(Subject::Convergence)
    }

    /// Every plot that applies to these results, each with a name fit for a file.
    pub fn plots(&self) -> Result<Vec<(String, Figure)>> {
        let keys = self.keys_worth_plotting()?;
        let mut subjects = vec![("rates".to_owned(), Subject::Rates)];
        subjects.extend(
            keys.iter()
                .map(|&(name, key)| (format!("rate_by_{name}"), Subject::Against(key.to_owned()))),
        );
        if let [(_, x), (_, y), ..] =
            Vec::from_iter(keys.iter().filter(|(name, _)| *name != "step"))[..]
        {
            subjects.push((
                "heat_map".to_owned(),
                Subject::HeatMap(x.to_string(), y.to_string()),
            ));
        }
        subjects.push(("hits_per_run".to_owned(), Subject::HitsPerRun));
        subjects.push(("convergence".to_owned(), Subject::Convergence));

        let mut plots = Vec::<(String, Figure)>::new();
        let counted = Counted::new(self)?;
        for (name, subject) in subjects {
            let figure = Figure::of(&counted, subject, Default::default())?;
            let mut name = name.replace(|c: char| !c.is_alphanumeric(), "_");
            while plots
                .iter()
                .any(|(taken, _)| taken.eq_ignore_ascii_case(&name))
            {
                name.push('_');
            }
            plots.push((name, figure));
        }
        Ok(plots)
    }

    fn plot(&self, subject: Subject) -> Result<Figure> {
        Figure::of(&Counted::new(self)?, subject, Default::default())
    }

    /// The name and the request of each key that varies, and that an axis can show.
    pub(crate) fn keys_worth_plotting(&self) -> Result<Vec<(&str, &str)>> {
        let mut others = self.user_keys();
        others.truncate(MAX_PARAMETERS);
        let has_steps = self.has_steps()?;
        let mut keys = Vec::<(&str, &str)>::new();
        for request in [
            self.grouping(),
            others,
            Vec::from_iter(has_steps.then_some("step")),
        ]
        .concat()
        {
            let (name, _) = self.parse_key(request)?;
            let table = match self.parameters().contains(&name) {
                true => self.runs(),
                false if name != "step" && self.labels().contains(&name) => self.counts(),
                false => DataFrame::empty(),
            };
            let is_fit = match table.column(name) {
                Ok(column) if column.dtype() == &DataType::String => {
                    (2..=MAX_CATEGORIES).contains(&column.n_unique()?)
                }
                Ok(column) => {
                    column.null_count() > 0 || column.min_reduce()? != column.max_reduce()?
                }
                Err(_) => name != "step" || has_steps,
            };
            if is_fit && keys.iter().all(|&(taken, _)| taken != name) {
                keys.push((name, request));
            }
        }
        Ok(keys)
    }
}

impl Comparison {
    /// Each ratio of rates with its interval, on a log axis.
    pub fn plot(&self) -> Result<Figure> {
        Figure::new(Origin::Comparison(self.clone()), Default::default())
    }
}
