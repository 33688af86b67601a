//! A time limit that a user gives in seconds.

use std::time::Duration;

use crate::{Result, invalid};

/// Refuses zero, a negative number, NaN and a time too long for a [`Duration`].
pub fn time_limit(seconds: f64) -> Result<Duration> {
    let limit = Duration::try_from_secs_f64(seconds).ok();
    let limit = limit.filter(|limit| !limit.is_zero());
    limit.ok_or_else(|| invalid!("it must be above 0, as a number of seconds from 1e-9 to 1e19"))
}

/// [`time_limit`] for text, as clap's `value_parser` takes it.
pub fn parse_time_limit(text: &str) -> Result<Duration> {
    time_limit(text.parse().unwrap_or(f64::NAN))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ErrorKind;

    #[test]
    fn only_a_finite_time_above_zero_is_a_limit() {
        assert_eq!(parse_time_limit("0.25").unwrap().as_millis(), 250);
        for text in ["0", "-1", "1e-30", "1e30", "inf", "NaN", "soon", ""] {
            let refusal = parse_time_limit(text).unwrap_err();
            assert_eq!(refusal.kind(), ErrorKind::Invalid, "{text}");
        }
    }
}
