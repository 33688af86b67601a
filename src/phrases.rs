//! The phrases that both plots and reports use.

use branchstat_base::format::{count, counted, or_blank, significant};
use branchstat_stats::{Estimate, Interval, RatioStatus};

use crate::analysis::compare::Comparison;
use crate::analysis::compare::site::{SiteComparison, Withheld};
use crate::analysis::unfinished::Unfinished;
use crate::results::Results;

/// How many runs there were, on what device, and how many failed or are missing.
pub(crate) fn headline(results: &Results, unfinished: &Unfinished) -> String {
    let runs = counted(results.run_count(), "run");
    let device = or_blank(results.manifest.device.as_ref(), |device| {
        format!(" on the {} ({})", device.kind, device.name)
    });
    let failed = match unfinished.failed {
        0 => "none".to_owned(),
        failed => count(failed),
    };
    let missing = match unfinished.missing {
        0 => String::new(),
        missing => format!(", {} missing", count(missing)),
    };
    format!("{runs}{device}, {failed} failed{missing}")
}

/// An interval, with as many digits as it takes to tell its ends apart.
pub(crate) fn between(interval: Interval, show: fn(f64) -> String) -> String {
    let Interval { low, high } = interval;
    if low == high {
        return "exact".to_owned();
    }
    let ends = (4..12).map(|digits| (significant(low, digits), significant(high, digits)));
    let mut ends = [(show(low), show(high))].into_iter().chain(ends);
    let (low, high) = ends
        .find(|(low, high)| low != high)
        .unwrap_or((show(low), show(high)));
    format!("{low} to {high}")
}

/// The noun for an estimate's independent draws.
pub(crate) fn draw_noun(estimate: &Estimate) -> &'static str {
    match estimate.draws < estimate.runs && !estimate.is_exact {
        true => "sample",
        false => "run",
    }
}

/// As in `16 runs failed, with 3 hits here`, if any runs failed or are missing.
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

pub(crate) fn so_many_hits(hits: u128) -> String {
    format!("{} {}", count(hits), if hits == 1 { "hit" } else { "hits" })
}

/// As in `3 runs are missing`, if any are.
pub(crate) fn missing(runs: u64) -> Option<String> {
    let verb = if runs == 1 { "is" } else { "are" };
    (runs > 0).then(|| format!("{} {verb} missing", counted(runs, "run")))
}

/// What a flagged change or trend assumes of the runs of unknown outcome, if there are any.
pub(crate) fn proviso(unknown_runs: u64) -> String {
    or_blank(unknown(unknown_runs), |runs| {
        format!(", unless {runs} would have had over twice the most hits seen")
    })
}

/// The same for an answer that flags nothing.
pub(crate) fn leaving_out(unknown_runs: u64) -> String {
    or_blank(unknown(unknown_runs), |runs| {
        format!(", leaving out {runs}")
    })
}

fn unknown(runs: u64) -> Option<String> {
    (runs > 0).then(|| counted(runs, "unfinished run"))
}

impl Comparison {
    pub(crate) fn title(&self) -> String {
        match self.sides.each_ref().map(|side| &side.manifest.name) {
            [a, b] if a == b => format!("{a}: B against A"),
            [a, b] => format!("{b} (B) against {a} (A)"),
        }
    }

    pub(crate) fn headlines(&self) -> [String; 2] {
        [0, 1].map(|side| headline(&self.sides[side], &self.unfinished[side]))
    }
}

impl SiteComparison {
    /// The conclusion in words, which a plot shows where it has no ratio to draw.
    pub fn reading(&self) -> String {
        let is_exact = self.ratio.status == RatioStatus::Exact;
        let words = match (&self.sides, self.ratio.status, self.ratio.interval) {
            _ if self.withheld == Some(Withheld::Ambiguous) => {
                "ambiguous: its function has the same text several times, and an edit hides which is which"
            }
            _ if self.withheld == Some(Withheld::UnlikeInputs) => {
                "no verdict: one side has inputs that the other lacks"
            }
            (sides, ..) if self.withheld.is_some() => {
                let named = sides.iter().zip(["A", "B"]);
                let causes = named.filter_map(|(side, name)| {
                    Some(format!("in {name} {}", unfinished(side.as_ref()?)?))
                });
                return format!("no verdict: {}", Vec::from_iter(causes).join("; "));
            }
            ([None, None], ..) => "in neither",
            ([None, _], ..) => "only in B",
            ([_, None], ..) => "only in A",
            _ if self.frequency(0).or(self.frequency(1)).is_none() => "never reached",
            _ if self.frequency(0).is_none() => "never reached in A",
            _ if self.frequency(1).is_none() => "never reached in B",
            (_, RatioStatus::TooFewRuns, _) => "too few runs to compare",
            (_, RatioStatus::NoHits, _) => "no hits in either",
            (_, RatioStatus::IdenticalRuns, _) => "no test: every run of a side is the same",
            (.., Some(ends)) if self.change.is_flagged() => {
                let factor = significant(ends.low.max(1.0 / ends.high), 3);
                let bound = if is_exact { "exactly" } else { "at least" };
                let proviso = proviso(self.unknown_runs);
                return format!(
                    "{} in B, by a factor of {bound} {factor}{proviso}",
                    self.change.name()
                );
            }
            _ if is_exact && self.unknown_runs == 0 => "exactly the same",
            _ => return format!("no clear change{}", leaving_out(self.unknown_runs)),
        };
        words.to_owned()
    }
}
