//! Numbers as a person reads them.

use branchstat_stats::{Interval, MIN_P_VALUE};
use polars::prelude::{AnyValue, Column};

/// With thousands separators.
pub(crate) fn count(count: impl Into<u128>) -> String {
    let digits = count.into().to_string();
    let groups = digits
        .as_bytes()
        .rchunks(3)
        .rev()
        .map(String::from_utf8_lossy);
    groups.collect::<Vec<_>>().join(",")
}

/// Three digits, or near 1 as many as show two digits of the misses.
pub(crate) fn rate(rate: f64) -> String {
    let nines = if rate < 1.0 {
        -(1.0 - rate).log10() as usize
    } else {
        0
    };
    significant(rate, (nines + 2).clamp(3, 17))
}

/// Two digits, or as many as it takes not to round a share to 100%.
pub(crate) fn percent(share: f64) -> String {
    let in_full = |shown: String| {
        shown
            .parse::<f64>()
            .map_or(shown, |rounded| rounded.to_string())
    };
    let mut shown = (2..=17).map(|digits| in_full(significant(100.0 * share, digits)));
    shown
        .find(|shown| shown != "100" || share >= 1.0)
        .unwrap_or_default()
        + "%"
}

/// Rounded to so many digits, with an exponent only when it is very small or very large.
pub(crate) fn significant(value: f64, digits: usize) -> String {
    let rounded: f64 = format!("{value:.*e}", digits - 1).parse().unwrap_or(value);
    match rounded == 0.0 || (1e-3..1e7).contains(&rounded.abs()) {
        true => format!("{rounded}"),
        false => format!("{rounded:e}"),
    }
}

/// A parameter's value.
pub(crate) fn label(column: &Column, row: usize) -> String {
    match column.get(row) {
        Ok(AnyValue::Float64(real)) => significant(real, 12),
        Ok(AnyValue::Float32(real)) => significant(real.into(), 7),
        Ok(AnyValue::Null) => "(none)".to_owned(),
        Ok(value) => value.str_value().into_owned(),
        Err(_) => String::new(),
    }
}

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

/// As in `1 run` and `1,000 runs`.
pub(crate) fn counted(number: u64, noun: &str) -> String {
    format!(
        "{} {noun}{}",
        count(number),
        if number == 1 { "" } else { "s" }
    )
}

/// Nothing, for a value that is absent.
pub(crate) fn or_blank<T>(value: Option<T>, show: impl Fn(T) -> String) -> String {
    value.map(show).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nearly_always_is_not_shown_as_always() {
        assert_eq!(rate(0.999_931_7), "0.999932");
        assert_eq!(percent(0.9963), "99.6%");
        assert_eq!((rate(1.0), percent(1.0)), ("1".into(), "100%".into()));
    }

    #[test]
    fn numbers_are_short() {
        assert_eq!(rate(0.000_123_456), "1.23e-4");
        assert_eq!(percent(0.003_682), "0.37%");
        assert_eq!(percent(3.69e-6), "0.00037%");
        assert_eq!(count(1_234_567_u64), "1,234,567");
    }
}
