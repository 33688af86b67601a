//! An estimate in plain words.

use super::format::{between, count, counted, or_blank, percent, rate, significant};
use crate::stats::{Estimate, Interval, Status};

pub(super) fn share(estimate: &Estimate) -> String {
    let Some(interval) = estimate.share else {
        return String::new();
    };
    let (with_hits, all) = (count(estimate.runs_with_hits), count(estimate.runs));
    format!("{with_hits} of {all} ({})", between(interval, percent))
}

/// What the status means for this estimate.
pub(super) fn reading(estimate: &Estimate) -> String {
    let independent = estimate.interval_if_independent();
    let independent = |say: fn(Interval) -> String| {
        let aside =
            independent.map(|interval| format!(" ({} if visits were independent)", say(interval)));
        aside.unwrap_or_default()
    };
    let in_runs = counted(estimate.runs, "run");
    let could = |share: Option<f64>| {
        format!(
            "up to {} of runs could have one",
            percent(share.unwrap_or(1.0))
        )
    };
    match estimate.status {
        Status::NoRuns => format!("no run finished; {} failed", count(estimate.failed_runs)),
        Status::Event if estimate.hits == 0 => format!(
            "no hits in {in_runs}; {}",
            could(estimate.share.map(|share| share.high))
        ),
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
        Status::FewRuns => format!(
            "hits in {} of {in_runs}; under ten effective runs, so the interval may be too narrow",
            count(estimate.runs_with_hits)
        ),
        Status::Ok => or_blank(estimate.rate(), odds),
    }
}

fn odds(rate: f64) -> String {
    let one_in =
        |rate: f64| count(significant(1.0 / rate, 2).parse::<f64>().unwrap_or(0.0) as u128);
    match rate {
        ..0.1 => format!("about 1 visit in {}", one_in(rate)),
        ..0.9 => format!("about {} of visits", percent(rate)),
        _ => format!(
            "all but about 1 visit in {}",
            one_in((1.0 - rate).max(f64::EPSILON))
        ),
    }
}
