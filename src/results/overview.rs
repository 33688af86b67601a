//! The summary for a person: a short table, and plain words about what it does and does not show.

use std::fmt;

use super::format::{self, count, label, percent, rate};
use super::{Results, Summary};
use crate::Result;
use crate::stats::{Estimate, Interval, Status};

pub(crate) struct Overview {
    pub heading: String,
    /// Each column's name, and whether it holds numbers.
    pub columns: Vec<(String, bool)>,
    pub rows: Vec<Vec<String>>,
    pub remarks: Vec<String>,
}

impl Overview {
    pub fn of(results: &Results) -> Result<Self> {
        let summary = Summary::of(results, &results.swept())?;
        let keys = summary.groups.columns();
        let mut columns: Vec<_> = keys
            .iter()
            .map(|key| (key.name().to_string(), false))
            .collect();
        let own = [
            "site",
            "hits",
            "visits",
            "rate",
            "95% interval",
            "runs with hits",
            "reading",
        ];
        columns.extend(own.map(|name| (name.to_owned(), !matches!(name, "site" | "reading"))));

        let mut rows = Vec::new();
        for group in 0..summary.groups.height() {
            for (site, name) in summary.sites.iter().enumerate() {
                let estimate = summary.estimate(group, site);
                let mut row: Vec<_> = keys.iter().map(|key| label(key, group)).collect();
                row.extend([
                    name.clone(),
                    count(estimate.hits),
                    estimate.visits.map(count).unwrap_or_default(),
                    estimate.rate().map(rate).unwrap_or_default(),
                    estimate
                        .interval
                        .map(|i| between(i, rate))
                        .unwrap_or_default(),
                    share(estimate),
                    reading(estimate),
                ]);
                rows.push(row);
            }
        }

        let mut remarks = Vec::new();
        let ids = results.runs["run"].u64()?.iter();
        let mut messages = ids.zip(results.runs["message"].str()?.iter());
        if let Some((Some(run), Some(message))) = messages.find(|(_, message)| message.is_some()) {
            remarks.push(format!(
                "Rates leave out failed runs. The first was run {run}: {message}"
            ));
        }
        let fewest = summary
            .estimates
            .iter()
            .filter(|e| e.runs > 0)
            .min_by_key(|e| e.runs);
        match fewest.and_then(|estimate| Some((estimate.runs, estimate.unseen_share()?))) {
            Some((fewest, unseen)) => remarks.push(format!(
                "With {}{}, up to {} of runs may be worse than every run seen.",
                runs(fewest),
                if summary.groups.height() > 1 {
                    " at a point"
                } else {
                    ""
                },
                percent(unseen)
            )),
            None if summary.sites.is_empty() => {
                remarks.push("Nothing was counted: there are no probes.".to_owned())
            }
            None => {}
        }
        remarks.extend(results.manifest.notes.iter().cloned());
        Ok(Self {
            heading: format!("{}: {}", results.manifest.name, results.headline()?),
            columns,
            rows,
            remarks,
        })
    }
}

impl Results {
    /// The summary for a person, as text. Printing the results gives the same.
    pub fn overview(&self) -> Result<String> {
        Ok(Overview::of(self)?.to_string())
    }

    /// How many runs there were, on what, and how many failed.
    pub(crate) fn headline(&self) -> Result<String> {
        let statuses = self.runs["status"].str()?;
        let failed = match statuses
            .iter()
            .filter(|&status| status != Some("ok"))
            .count()
        {
            0 => "none".to_owned(),
            failed => count(failed as u64),
        };
        let device = self.manifest.device.as_ref();
        let device = device
            .map(|device| format!(" on the {} ({})", device.kind.to_uppercase(), device.name));
        Ok(format!(
            "{}{}, {failed} failed",
            runs(statuses.len() as u64),
            device.unwrap_or_default()
        ))
    }
}

fn share(estimate: &Estimate) -> String {
    let Some(interval) = estimate.share else {
        return String::new();
    };
    let (with_hits, all) = (count(estimate.runs_with_hits), count(estimate.runs));
    format!("{with_hits} of {all} ({})", between(interval, percent))
}

/// What the status means for this estimate.
fn reading(estimate: &Estimate) -> String {
    let independent = estimate.interval_if_independent();
    let independent = |say: fn(Interval) -> String| {
        let aside =
            independent.map(|interval| format!(" ({} if visits were independent)", say(interval)));
        aside.unwrap_or_default()
    };
    let in_runs = runs(estimate.runs);
    let could = |share: Option<f64>| {
        format!(
            "up to {} of runs could have one",
            percent(share.unwrap_or(1.0))
        )
    };
    match estimate.status {
        Status::NoRuns => format!("all {} failed", runs(estimate.failed_runs)),
        Status::Event => format!(
            "an event: {} a run",
            rate(estimate.hits_per_run().unwrap_or(0.0))
        ),
        Status::NoVisits => "never reached".to_owned(),
        Status::SingleRun => format!(
            "one run has nearly all the visits, so there is no interval{}",
            independent(|interval| between(interval, rate))
        ),
        Status::NoHits => format!(
            "no hits in {in_runs}; {}{}",
            could(estimate.share.map(|share| share.high)),
            independent(|interval| format!("rate under {}", rate(interval.high)))
        ),
        Status::AllHits => format!(
            "no misses in {in_runs}; {}{}",
            could(estimate.unseen_share()),
            independent(|interval| format!("misses under {}", rate(1.0 - interval.low)))
        ),
        Status::IdenticalRuns => "every run is the same; does the seed reach the input?".to_owned(),
        Status::FewRuns => "under ten effective runs, so the interval may be too narrow".to_owned(),
        Status::Ok => String::new(),
    }
}

/// Shows as many digits as it takes to tell the ends apart.
fn between(interval: Interval, show: fn(f64) -> String) -> String {
    let Interval { low, high } = interval;
    let ends = (4..12).map(|digits| {
        (
            format::significant(low, digits),
            format::significant(high, digits),
        )
    });
    let mut ends = [(show(low), show(high))].into_iter().chain(ends);
    let (low, high) = ends
        .find(|(low, high)| low != high)
        .unwrap_or((show(low), show(high)));
    format!("{low} to {high}")
}

fn runs(runs: u64) -> String {
    format!("{} run{}", count(runs), if runs == 1 { "" } else { "s" })
}

impl fmt::Display for Overview {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Names come from files, and must not be able to drive the terminal.
        let printable = |text: &str| text.replace(char::is_control, " ");
        let header: Vec<_> = self.columns.iter().map(|(name, _)| name.clone()).collect();
        let lines = || [&header].into_iter().chain(&self.rows);
        let width = |column: usize| lines().map(|line| line[column].chars().count()).max();
        let widths: Vec<_> = (0..header.len()).filter_map(width).collect();

        writeln!(f, "{}\n", printable(&self.heading))?;
        for line in lines() {
            let cells = line.iter().zip(&widths).zip(&self.columns);
            let cells = cells.map(|((cell, &width), (_, is_number))| {
                let padding = " ".repeat(width - cell.chars().count());
                if *is_number {
                    padding + cell
                } else {
                    cell.clone() + &padding
                }
            });
            writeln!(
                f,
                "{}",
                printable(cells.collect::<Vec<_>>().join("  ").trim_end())
            )?;
        }
        self.remarks
            .iter()
            .try_for_each(|remark| write!(f, "\n{}", printable(remark)))
    }
}

impl fmt::Display for Results {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match Overview::of(self) {
            Ok(overview) => overview.fmt(f),
            Err(error) => error.fmt(f),
        }
    }
}

impl fmt::Debug for Results {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
