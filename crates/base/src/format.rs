//! Numbers as a person reads them.

/// A count with thousands separators.
pub fn count(count: impl Into<u128>) -> String {
    let digits = count.into().to_string();
    let groups = digits
        .as_bytes()
        .rchunks(3)
        .rev()
        .map(String::from_utf8_lossy);
    groups.collect::<Vec<_>>().join(",")
}

/// A count and its noun, as in `1 run` and `1,000 runs`.
pub fn counted(number: u64, noun: &str) -> String {
    format!(
        "{} {noun}{}",
        count(number),
        if number == 1 { "" } else { "s" }
    )
}

/// A rate to three digits. A rate near 1 gets enough to show two digits of its distance from 1.
pub fn rate(rate: f64) -> String {
    let nines = if rate < 1.0 {
        -(1.0 - rate).log10() as usize
    } else {
        0
    };
    significant(rate, (nines + 2).clamp(3, 17))
}

/// A share as a percentage to two digits, or to as many as keep it from rounding to 100%.
pub fn percent(share: f64) -> String {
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

/// A number rounded to `digits`, with an exponent only if it is very small or very large.
pub fn significant(value: f64, digits: usize) -> String {
    let rounded: f64 = format!("{value:.*e}", digits - 1).parse().unwrap_or(value);
    match rounded == 0.0 || (1e-3..1e7).contains(&rounded.abs()) {
        true => format!("{rounded}"),
        false => format!("{rounded:e}"),
    }
}

/// The value as `show` gives it, or an empty string if there is none.
pub fn or_blank<T>(value: Option<T>, show: impl Fn(T) -> String) -> String {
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
