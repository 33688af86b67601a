//! Intervals and p-values as a person reads them.

use branchstat_base::format::significant;
use branchstat_stats::{Interval, MIN_P_VALUE};

/// Shows as many digits as it takes to tell the ends apart.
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

pub(crate) fn p_value(p: f64) -> String {
    match p <= MIN_P_VALUE {
        true => format!("< {MIN_P_VALUE:e}"),
        false => significant(p, 2),
    }
}
