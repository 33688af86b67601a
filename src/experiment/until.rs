//! Running until the rates are precise enough.

use super::plan::Plan;
use crate::error::{invalid, listed};
use crate::results::format::{count, counted, percent};
use crate::results::{PRECISION, Summary, find_site};
use crate::stats::{Precision, runs_to_meet};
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

    let targeted = || summary.lines.iter().filter(|line| is_targeted[line.site]);
    let short = targeted().filter(|line| !precision.is_met(&line.answer.estimate));
    let short: indexmap::IndexSet<_> = short.map(|line| &summary.sites[line.site].name).collect();
    let fewest = targeted().map(|line| line.answer.estimate.runs).min();
    let needed = runs_to_meet(precision.rarest);
    let shortfall = match fewest {
        None => Some("no site has a rate".to_owned()),
        Some(runs) if runs < needed => {
            Some(format!("it takes at least {} at each point", count(needed)))
        }
        Some(_) if !short.is_empty() => Some(format!("{} fell short", listed(short))),
        Some(_) => None,
    };
    let (within, runs) = (
        percent(precision.within),
        counted(results.run_count(), "run"),
    );
    Ok(match shortfall {
        None => (
            true,
            format!("{PRECISION} of {within} reached after {runs}."),
        ),
        Some(cause) => (
            false,
            format!("{PRECISION} not reached: the target was {within}, and after {runs} {cause}."),
        ),
    })
}
