//! The headings, cells and remarks that several answers share.

use branchstat_base::error::listed;
use branchstat_base::format::{or_blank, rate, significant};
use branchstat_stats::MIN_P_VALUE;

use crate::Result;
use crate::analysis::unfinished::Unfinished;
use crate::phrases::headline;
use crate::results::Results;

pub(super) const EXACT: &str = "exact, since nothing used the seed";

pub(super) fn heading(results: &Results, unfinished: &Unfinished) -> String {
    format!(
        "{}: {}",
        results.manifest.name,
        headline(results, unfinished)
    )
}

/// A rate, or for an event its hits in a run.
pub(super) fn frequency(value: Option<f64>, is_event: bool) -> String {
    or_blank(value, |value| {
        rate(value) + if is_event { " a run" } else { "" }
    })
}

pub(super) fn p_value(p: f64) -> String {
    match p <= MIN_P_VALUE {
        true => format!("< {MIN_P_VALUE:e}"),
        false => significant(p, 2),
    }
}

/// Says how an answer treats failed runs, and quotes the first of them.
pub(super) fn failures(unfinished: &Unfinished, treatment: &str) -> Option<String> {
    let (run, message) = unfinished.first_failure.as_ref()?;
    Some(format!("{treatment} The first was run {run}: {message}"))
}

/// The same for an answer that is made of rates.
pub(super) fn failures_left_out(unfinished: &Unfinished) -> Option<String> {
    failures(unfinished, "Rates leave out failed runs.")
}

/// Says what the runs are pooled over, and whether they all repeat one sample.
pub(super) fn pooling(results: &Results) -> Result<impl Iterator<Item = String>> {
    let lone = "All runs repeat one sample, so this says nothing of other samples.";
    let lone = results.has_lone_sample()?.then(|| lone.to_owned());
    Ok(grouping(results).into_iter().chain(lone))
}

/// Says what else there is to group by, unless the user has chosen the groups.
pub(super) fn grouping(results: &Results) -> Option<String> {
    let mut pooled = results.user_keys();
    pooled.retain(|name| !results.grouping().contains(name));
    (results.grouping.is_none() && !pooled.is_empty()).then(|| {
        let pooled = listed(pooled);
        format!("Runs are pooled over {pooled}. To group them, use `--by`, or `by` in Rust.")
    })
}
