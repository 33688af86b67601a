//! The public entry to each kind of plot, and the choice of those that suit some results.

use polars::prelude::*;
use serde::{Deserialize, Serialize};

use super::charts::input::{ChartInput, MAX_CATEGORIES};
use super::charts::{Content, curves, forest, heat_map, histogram};
use super::figure::Figure;
use super::style::Style;
use crate::{Comparison, Result, Results};

/// Parameters after this many are plotted only when they are asked for.
const MAX_PARAMETERS: usize = 12;

/// A kind of plot of one set of results. A saved figure stores it under these names.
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
    /// Estimates the `named` sites, or those that fit if none is named.
    pub fn content(&self, input: &ChartInput, named: &[String]) -> Result<Content> {
        match self {
            Self::Rates => forest::of_rates(input, named),
            Self::Against(x) => curves::along_key(input, x, named),
            Self::HeatMap(x, y) => heat_map::over_keys(input, [x, y], named),
            Self::HitsPerRun => histogram::of_hits(input, named),
            Self::Convergence => curves::converging(input, named),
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
        let mut keys = self.keys_worth_plotting()?;
        let mut subjects = vec![("rates".to_owned(), Subject::Rates)];
        for &(name, request) in &keys {
            subjects.push((format!("rate_by_{name}"), Subject::Against(request.into())));
        }
        keys.retain(|&(name, _)| name != "step");
        if let [(_, x), (_, y), ..] = keys[..] {
            subjects.push(("heat_map".to_owned(), Subject::HeatMap(x.into(), y.into())));
        }
        subjects.push(("hits_per_run".to_owned(), Subject::HitsPerRun));
        subjects.push(("convergence".to_owned(), Subject::Convergence));

        let (input, mut plots) = (ChartInput::new(self)?, Vec::<(String, Figure)>::new());
        for (name, subject) in subjects {
            let mut name = name.replace(|c: char| !c.is_alphanumeric(), "_");
            while plots.iter().any(|it| it.0.eq_ignore_ascii_case(&name)) {
                name.push('_');
            }
            plots.push((name, Figure::of_input(&input, subject, Style::default())?));
        }
        Ok(plots)
    }

    fn plot(&self, subject: Subject) -> Result<Figure> {
        Figure::of_results(self, subject, Style::default())
    }

    /// The name and the request of each key that varies, and that an axis can show.
    pub(crate) fn keys_worth_plotting(&self) -> Result<Vec<(&str, &str)>> {
        let (mut requests, has_steps) = (self.grouping(), self.has_steps()?);
        requests.extend(self.user_keys().into_iter().take(MAX_PARAMETERS));
        requests.extend(has_steps.then_some("step"));
        let mut keys = Vec::<(&str, &str)>::new();
        for request in requests {
            let (name, _) = self.parse_key(request)?;
            let is_fit = match name {
                _ if keys.iter().any(|&(taken, _)| taken == name) => false,
                "step" => has_steps,
                _ if self.parameters().contains(&name) => suits_axis(&self.runs.whole()?[name])?,
                _ if self.labels().contains(&name) => suits_axis(&self.counts.whole()?[name])?,
                _recorded => true,
            };
            if is_fit {
                keys.push((name, request));
            }
        }
        Ok(keys)
    }
}

fn suits_axis(column: &Column) -> Result<bool> {
    Ok(match column.dtype() {
        DataType::String => (2..=MAX_CATEGORIES).contains(&column.n_unique()?),
        _ => column.null_count() > 0 || column.min_reduce()? != column.max_reduce()?,
    })
}

impl Comparison {
    /// Each ratio of rates with its interval, on a log axis.
    pub fn plot(&self) -> Result<Figure> {
        Figure::of_comparison(self, Style::default())
    }
}
