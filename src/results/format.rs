//! Numbers as a person reads them.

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

/// Three digits, or as many as it takes not to round a rate to 1.
pub(crate) fn rate(rate: f64) -> String {
    let mut shown = (3..=17).map(|digits| significant(rate, digits));
    shown
        .find(|shown| shown != "1" || rate >= 1.0)
        .unwrap_or_default()
}

/// Two digits, or as many as it takes not to round a share to 100%.
pub(crate) fn percent(share: f64) -> String {
    let mut shown = (2..=17).map(|digits| significant(100.0 * share, digits));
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
        Ok(value) => value.str_value().into_owned(),
        Err(_) => String::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nearly_always_is_not_shown_as_always() {
        assert_eq!(rate(0.999_93), "0.9999");
        assert_eq!(percent(0.9963), "99.6%");
        assert_eq!((rate(1.0), percent(1.0)), ("1".into(), "100%".into()));
    }

    #[test]
    fn numbers_are_short() {
        assert_eq!(rate(0.000_123_456), "1.23e-4");
        assert_eq!(percent(0.003_682), "0.37%");
        assert_eq!(count(1_234_567_u64), "1,234,567");
    }
}
