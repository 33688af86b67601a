//! Running until the rates are precise enough.

use branchstat_base::error::listed;
use branchstat_base::format::{count, counted, percent};
use branchstat_base::invalid;
use branchstat_stats::{Estimate, Precision, runs_to_meet};
use indexmap::IndexSet;

use super::plan::Plan;
use crate::analysis::summary::Summary;
use crate::analysis::unfinished::Unfinished;
use crate::phrases::draw_noun;
use crate::results::find_site;
use crate::{Error, Result, Results};

pub(super) fn validate(precision: &Precision) -> Result<()> {
    for (name, value) in [
        ("the precision", precision.within),
        ("`rarest`", precision.rarest),
    ] {
        if !(value > 0.0 && value < 1.0) {
            return Err(invalid!(
                "{name} is {value}; give a fraction between 0 and 1, such as 0.1 for 10%"
            ));
        }
    }
    Ok(())
}

/// The number of runs in all at which to look next. It ends a repeat, so the sweep stays balanced.
pub(super) fn next_check(precision: &Precision, plan: &Plan, finished: u32) -> u32 {
    let at_a_point = precision.next_check((finished / plan.grid_points).into());
    let repeats = at_a_point.div_ceil((plan.points / plan.grid_points).into());
    repeats
        .saturating_mul(plan.points.into())
        .min(plan.runs.into()) as u32
}

/// Whether every targeted rate is precise enough, and a note that says so for the summary.
pub(super) fn assess(precision: &Precision, results: &Results) -> Result<(bool, String)> {
    let summary = Summary::of(results)?;
    let mut is_targeted = Vec::from_iter(
        summary
            .sites
            .iter()
            .map(|site| !site.is_event && precision.sites.is_empty()),
    );
    for name in &precision.sites {
        // Not reported as a mistake, which would discard the runs so far.
        let site = find_site(&summary.sites, name).map_err(Error::other)?;
        if summary.sites[site].is_event {
            return Err(Error::other(format!(
                "`{name}` is an event, so it has no rate to make precise"
            )));
        }
        is_targeted[site] = true;
    }

    let targeted = || summary.rows.iter().filter(|row| is_targeted[row.site]);
    let sites_where = |holds: &dyn Fn(&Estimate) -> bool| {
        let rows = targeted().filter(|row| holds(&row.answer.estimate));
        let names = IndexSet::<_>::from_iter(rows.map(|row| &summary.sites[row.site].name));
        (!names.is_empty()).then(|| listed(names))
    };
    let mut estimates = targeted().map(|row| &row.answer.estimate);
    let shortfall = if targeted().next().is_none() {
        Some("no site has a rate".to_owned())
    } else if let Some(sites) = sites_where(&|it| precision.is_spoilt_by_failures(it)) {
        Some(format!("the runs that failed could move {sites} by more"))
    } else if let Some(few) = estimates.find(|it| !precision.has_enough_draws(it)) {
        let needed = counted(runs_to_meet(precision.rarest), draw_noun(few));
        Some(format!("it takes at least {needed} at each point"))
    } else {
        sites_where(&|it| !precision.is_met(it)).map(|sites| format!("{sites} fell short"))
    };
    let failed = match Unfinished::of(results)?.failed {
        0 => String::new(),
        failed => format!(", leaving out {} that failed", count(failed)),
    };
    let (within, runs) = (
        percent(precision.within),
        counted(results.run_count(), "run"),
    );
    Ok(match shortfall {
        None => (
            true,
            format!("Precision of {within} reached after {runs}{failed}."),
        ),
        Some(cause) => (
            false,
            format!("Precision not reached: the target was {within}, and after {runs} {cause}."),
        ),
    })
}
