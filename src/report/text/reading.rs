//! An estimate in plain words.

use branchstat_base::format::{count, counted, or_blank, percent, rate, significant};
use branchstat_stats::{Estimate, Interval, Status};

use super::format::between;

pub(crate) const EXACT: &str = "exact, since nothing used the seed";

pub(crate) fn share(estimate: &Estimate) -> String {
    let Some(interval) = estimate.share else {
        return String::new();
    };
    let (with_hits, all) = (count(estimate.runs_with_hits), count(estimate.runs));
    match interval.low == interval.high {
        true => format!("{with_hits} of {all}"),
        false => format!("{with_hits} of {all} ({})", between(interval, percent)),
    }
}

/// What the independent draws are called.
pub(crate) fn draw_noun(estimate: &Estimate) -> &'static str {
    match estimate.draws < estimate.runs && !estimate.is_exact {
        true => "sample",
        false => "run",
    }
}

/// The runs that failed or are missing, as in `16 runs failed, with 3 hits here`, if any did.
pub(crate) fn unfinished(estimate: &Estimate) -> Option<String> {
    unfinished_runs(
        estimate.failed_runs,
        estimate.failed_hits,
        estimate.missing_runs,
    )
}

pub(crate) fn unfinished_runs(failed: u64, failed_hits: u128, missing_runs: u64) -> Option<String> {
    let failed = (failed > 0).then(|| {
        let runs = counted(failed, "run");
        match failed_hits {
            0 => format!("{runs} failed"),
            hits => format!("{runs} failed, with {} here", so_many_hits(hits)),
        }
    });
    let parts = Vec::from_iter(failed.into_iter().chain(missing(missing_runs)));
    (!parts.is_empty()).then(|| parts.join(", and "))
}

fn so_many_hits(hits: u128) -> String {
    format!("{} {}", count(hits), if hits == 1 { "hit" } else { "hits" })
}

/// What a verdict that was given in spite of unknown runs assumes of them.
pub(crate) fn proviso(runs: u64) -> String {
    let runs = counted(runs, "unfinished run");
    format!(", unless {runs} would have had over twice the most hits seen")
}

pub(crate) fn missing(runs: u64) -> Option<String> {
    let verb = if runs == 1 { "is" } else { "are" };
    (runs > 0).then(|| format!("{} {verb} missing", counted(runs, "run")))
}

/// What an estimate means. It gives no all-clear that failed or missing runs could overturn.
pub(crate) fn reading(estimate: &Estimate) -> String {
    let Some(unfinished) = unfinished(estimate) else {
        return of_finished_runs(estimate);
    };
    let finished = counted(estimate.runs, "finished run");
    let failed_hits = || {
        let runs = counted(estimate.failed_runs_with_hits, "failed run");
        format!("{} in {runs}", so_many_hits(estimate.failed_hits))
    };
    match (estimate.status, estimate.hits, estimate.visits) {
        (Status::NoRuns, ..) => format!("no run finished; {unfinished}"),
        (Status::HitsInFailedRuns, ..) => format!("{}, and none in {finished}", failed_hits()),
        (_, _, Some(0)) if estimate.failed_visits > 0 => {
            format!("reached only in failed runs; {unfinished}")
        }
        (_, _, Some(0)) => format!("not reached in {finished}, but {unfinished}"),
        (_, 0, _) => format!("none in {finished}, but {unfinished} and could have hits"),
        (_, hits, visits) if visits == Some(hits) => {
            format!("always in {finished}, but {unfinished}")
        }
        _ if estimate.failed_hits > 0 => {
            format!("{}; also {}", of_finished_runs(estimate), failed_hits())
        }
        _ => of_finished_runs(estimate),
    }
}

fn of_finished_runs(estimate: &Estimate) -> String {
    let independent = estimate.interval_if_independent();
    let independent = |say: fn(Interval) -> String| {
        let aside =
            independent.map(|interval| format!(" ({} if visits were independent)", say(interval)));
        aside.unwrap_or_default()
    };
    let noun = draw_noun(estimate);
    let in_draws = counted(estimate.draws, noun);
    let could = |share: Option<f64>| {
        format!(
            "up to {} of {noun}s could have one",
            percent(share.unwrap_or(1.0))
        )
    };
    match estimate.status {
        Status::NoRuns | Status::HitsInFailedRuns => "no run finished".to_owned(),
        Status::NoVisits => "never reached".to_owned(),
        _ if estimate.is_exact => exact(estimate),
        Status::Event if estimate.hits == 0 => format!(
            "no hits in {in_draws}; {}",
            could(estimate.share.map(|share| share.high))
        ),
        Status::Event => format!(
            "an event: {} a run",
            rate(estimate.hits_per_run().unwrap_or(0.0))
        ),
        Status::SingleRun => format!(
            "one {noun} has nearly all the visits, so there is no interval{}",
            independent(|interval| between(interval, rate))
        ),
        Status::NoHits => format!(
            "no hits in {in_draws}; {}{}",
            could(estimate.share.map(|share| share.high)),
            independent(|interval| format!("rate under {}", rate(interval.high)))
        ),
        Status::AllHits => format!(
            "no misses in {in_draws}; {}{}",
            could(estimate.unseen_share()),
            independent(|interval| format!("misses under {}", rate(1.0 - interval.low)))
        ),
        Status::IdenticalRuns => {
            format!("every {noun} is the same; does the seed reach the input?")
        }
        Status::FewRuns if estimate.draws < estimate.runs => {
            format!("a few of {in_draws} hold most of the hits, so the interval may be too narrow")
        }
        Status::FewRuns => format!(
            "hits in {} of {in_draws}; few or very uneven, so the interval may be too narrow",
            count(estimate.runs_with_hits)
        ),
        Status::Ok if estimate.draws < estimate.runs => {
            format!("{}, from {in_draws}", or_blank(estimate.rate(), odds))
        }
        Status::Ok => or_blank(estimate.rate(), odds),
    }
}

fn exact(estimate: &Estimate) -> String {
    let found = match (estimate.hits, estimate.rate()) {
        (0, _) => "no hits".to_owned(),
        (_, Some(1.0)) => "no misses".to_owned(),
        (_, Some(rate)) => odds(rate),
        (_, None) => format!(
            "an event: {} a run",
            or_blank(estimate.hits_per_run(), rate)
        ),
    };
    format!("{found}; {EXACT}")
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
