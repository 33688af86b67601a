//! The summary in words: what each estimate means, and what the table leaves out.

use std::num::NonZero;

use branchstat_base::error::listed;
use branchstat_base::format::{count, counted, or_blank, percent, rate, significant};
use branchstat_source::Candidate;
use branchstat_stats::{Estimate, Interval, Status};
use indexmap::{IndexMap, IndexSet};

use super::printout::Align::{Left, Right};
use super::printout::{Printout, print_as};
use super::remarks::{self, EXACT};
use crate::Result;
use crate::analysis::summary::{SiteRank, SiteSummary, Summary, with_failed_runs};
use crate::analysis::unfinished::Unfinished;
use crate::phrases::{between, draw_noun, so_many_hits, unfinished};
use crate::results::Results;
use crate::results::tables::sites::SiteRow;

print_as!(Results, |results| results
    .overview()
    .unwrap_or_else(|error| error.to_string()));

impl Results {
    /// The summary for a person, as text. Printing the results gives the same.
    pub fn overview(&self) -> Result<String> {
        Ok(self.summary_printout()?.to_string())
    }

    pub(crate) fn summary_printout(&self) -> Result<Printout> {
        let (mut summary, sites) = (Summary::of(self)?.ranked(self)?, self.site_rows()?);
        let unfinished = Unfinished::of(self)?;
        let (unseen, witnesses) = (unseen_remark(&summary), witnesses_remark(self, &summary)?);
        let folded = summary.fold(&sites);
        let ids = match summary.answers().any(|row| row.outlier.is_some()) {
            true => self.outcomes()?.0,
            false => Vec::new(),
        };
        let words = |row: &SiteSummary| {
            let outlier = or_blank(row.outlier, |(run, share)| {
                let id = ids[run as usize];
                format!("; run {id} holds {} of the hits", percent(share))
            });
            reading(&row.estimate) + &outlier
        };

        let mut printout = Printout::of_answers(remarks::heading(self, &unfinished), &summary);
        // The name of an automatic site has no line, so that it survives edits. A reader wants one.
        if sites.iter().any(SiteRow::is_automatic) {
            let line = |site: &SiteRow| or_blank(NonZero::new(site.line), |line| line.to_string());
            printout = printout.with_columns(
                summary.rows.iter().map(|row| &sites[row.site]),
                &[
                    ("line", Right, &line),
                    ("kind", Left, &|site| site.kind.name().to_owned()),
                ],
            );
        }
        let printout = printout.with_columns(
            summary.answers(),
            &[
                ("hits", Right, &|row| count(row.estimate.hits)),
                ("visits", Right, &|row| or_blank(row.estimate.visits, count)),
                ("rate", Right, &|row| or_blank(row.estimate.rate(), rate)),
                ("95% interval", Right, &|row| {
                    or_blank(row.estimate.interval, |ends| between(ends, rate))
                }),
                ("runs with hits", Right, &|row| share(&row.estimate)),
                ("reading", Left, &words),
            ],
        );
        let no_probes = (sites.is_empty() && self.run_count() > 0)
            .then(|| "Nothing was counted: there are no probes.".to_owned());
        Ok(printout
            .with_remarks(folded_remarks(&folded, &unfinished).into_iter().flatten())
            .with_remarks(unprobed_remark(self)?)
            .with_remarks(remarks::failures_left_out(&unfinished))
            .with_remarks(unseen.or(no_probes))
            .with_remarks(remarks::pooling(self)?)
            .with_remarks(witnesses)
            .with_remarks(self.manifest.notes.clone()))
    }
}

/// Says how common a kind of run could be that never came up.
fn unseen_remark(summary: &Summary) -> Option<String> {
    let estimates = summary.answers().map(|row| &row.estimate);
    let random = estimates.filter(|estimate| estimate.runs > 0 && !estimate.is_exact);
    let fewest = random.min_by_key(|estimate| estimate.draws)?;
    let (noun, share) = (draw_noun(fewest), percent(fewest.unseen_share()?));
    let (draws, has_groups) = (counted(fewest.draws, noun), summary.groups.len() > 1);
    let scope = if has_groups { " in a group" } else { "" };
    Some(format!(
        "With {draws}{scope}, up to {share} of {noun}s may be worse than every {noun} seen."
    ))
}

/// Says how much code has no automatic probe, if any has none.
fn unprobed_remark(results: &Results) -> Result<Option<String>> {
    let missed = results.missed()?.into_iter();
    let (blocked, uncompiled): (Vec<_>, Vec<_>) = missed.partition(|it| it.obstacle.is_some());
    let so_many = |candidates: &[&Candidate]| counted(candidates.len() as u64, "place");
    let mut remark = String::new();
    if !blocked.is_empty() {
        let lines = blocked.iter().map(|it| format!("{}:{}", it.file, it.line));
        let lines = listed(IndexSet::<_>::from_iter(lines));
        remark += &format!("Could not be probed: {}, at {lines}. ", so_many(&blocked));
    }
    if !uncompiled.is_empty() {
        remark += &format!("Not in the compiled kernels: {}. ", so_many(&uncompiled));
    }
    Ok((!remark.is_empty()).then(|| remark + "`unprobed` lists them, with reasons."))
}

/// Says how many hits have witnesses, if any have.
fn witnesses_remark(results: &Results, summary: &Summary) -> Result<Option<String>> {
    let sites = results.kept_at_each_site()?;
    let kept: u128 = sites.values().copied().map(u128::from).sum();
    let rows = summary.rows.iter();
    let rows = rows.filter(|row| sites.contains_key(summary.sites[row.site].name.as_str()));
    let hits: u128 = rows
        .map(|row| with_failed_runs(&row.answer.estimate).0)
        .sum();
    let (kept, others) = (count(kept), count(hits.saturating_sub(kept)));
    let remark = format!("Hits with their values in `witnesses`: {kept}. Not kept: {others}.");
    Ok((!sites.is_empty()).then_some(remark))
}

/// Says which automatic sites the table leaves out.
fn folded_remarks(folded: &[(&SiteRow, SiteRank)], unfinished: &Unfinished) -> [Option<String>; 3] {
    let of_rank = |rank, noun| {
        let sites = Vec::from_iter(folded.iter().filter(|it| it.1 == rank).map(|it| it.0));
        (!sites.is_empty()).then(|| (counted(sites.len() as u64, noun), sites))
    };
    let unknown = unfinished.failed + unfinished.missing;
    let runs = counted(unknown, "failed or missing run");
    [
        of_rank(SiteRank::Finite, "operation").map(|(all, _)| match unknown {
            0 => format!("Not shown: {all} where no NaN or infinity was born."),
            _ => format!("Not shown: {all} with no hits so far; {runs} could hide a NaN there."),
        }),
        of_rank(SiteRank::Guard, "thread-index guard")
            .map(|(all, sites)| format!("Not shown: {all}, such as `{}`.", sites[0].text)),
        of_rank(SiteRank::Unreached, "site").map(|(all, sites)| {
            let lines = by_function(&sites);
            match unknown {
                0 => format!("Never reached: {all}, in {lines}."),
                _ => {
                    format!("Not seen to be reached, though {runs} could have: {all}, in {lines}.")
                }
            }
        }),
    ]
}

/// As in `heat.cu:step (12, 15)`.
fn by_function(sites: &[&SiteRow]) -> String {
    let mut functions = IndexMap::<_, IndexSet<_>>::new();
    for site in sites {
        let lines = functions.entry((site.file, site.function)).or_default();
        lines.insert(site.line.to_string());
    }
    listed(functions.into_iter().map(|((file, function), lines)| {
        format!("{file}:{function} ({})", Vec::from_iter(lines).join(", "))
    }))
}

/// The runs with hits, and the interval of their share.
fn share(estimate: &Estimate) -> String {
    let Some(interval) = estimate.share else {
        return String::new();
    };
    let (with_hits, all) = (count(estimate.runs_with_hits), count(estimate.runs));
    match interval.low == interval.high {
        true => format!("{with_hits} of {all}"),
        false => format!("{with_hits} of {all} ({})", between(interval, percent)),
    }
}

/// What an estimate means. It gives no all-clear that failed or missing runs could overturn.
fn reading(estimate: &Estimate) -> String {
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
    let independent = |say: fn(Interval) -> String| {
        let aside = |ends| format!(" ({} if visits were independent)", say(ends));
        or_blank(estimate.interval_if_independent(), aside)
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
