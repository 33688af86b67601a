//! Quantiles that stay fast and accurate for shapes from 0.05 to 1e16.
//!
//! statrs's own hang or lose their digits on shapes such as (5, 1e9), which are ordinary here. Its
//! distribution functions hold for moderate shapes, so those are bisected, and limits serve beyond.

use std::f64::consts::SQRT_2;

use statrs::function::beta::beta_reg;
use statrs::function::erf::{erfc, erfc_inv};
use statrs::function::gamma::{gamma_lr, gamma_ur};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Tail {
    Lower,
    Upper,
}

/// The normal quantile with `tail` above it.
pub(crate) fn normal(tail: f64) -> f64 {
    SQRT_2 * erfc_inv(2.0 * tail)
}

/// Student's quantile with `tail` above it.
pub(crate) fn student(df: f64, tail: f64) -> f64 {
    if df >= 1e4 {
        let z = normal(tail);
        let second = 5.0 * z.powi(5) + 16.0 * z.powi(3) + 3.0 * z;
        return z + (z.powi(3) + z) / (4.0 * df) + second / (96.0 * df * df);
    }
    bisect(1e-9, 1e20, |t| student_tails(df, t) > 2.0 * tail)
}

/// The mass of Student's distribution beyond `t` on either side.
pub(crate) fn student_tails(df: f64, t: f64) -> f64 {
    match df >= 1e4 {
        true => erfc(((df - 0.5) * (t * t / df).ln_1p() / 2.0).sqrt()),
        false => beta_reg(df / 2.0, 0.5, df / (df + t * t)),
    }
}

/// The Beta(a, b) quantile with `mass` in the given tail.
pub(crate) fn beta(a: f64, b: f64, tail: Tail, mass: f64) -> f64 {
    if a <= 0.0 {
        0.0
    } else if b <= 0.0 {
        1.0
    } else if a.min(b) >= 1e4 {
        cornish_fisher(a, b, tail, mass)
    } else if a.max(b) >= 1e6 {
        gamma_limit(a, b, tail, mass)
    } else {
        bisect(1e-300, 1.0, |x| match tail {
            Tail::Lower => beta_reg(a, b, x) < mass,
            Tail::Upper => beta_reg(b, a, 1.0 - x) > mass,
        })
    }
}

/// An expansion of the logit, for two large shapes.
fn cornish_fisher(a: f64, b: f64, tail: Tail, mass: f64) -> f64 {
    let z = match tail {
        Tail::Lower => -normal(mass),
        Tail::Upper => normal(mass),
    };
    let (a, b) = (a - 0.5, b - 0.5);
    let k2 = 1.0 / a + 1.0 / b;
    let k3 = 1.0 / (b * b) - 1.0 / (a * a);
    let k4 = 2.0 / a.powi(3) + 2.0 / b.powi(3);
    let shift = k2.sqrt() * z
        + k3 / k2 * (z * z - 1.0) / 6.0
        + k4 / k2.powf(1.5) * (z.powi(3) - 3.0 * z) / 24.0
        - k3 * k3 / k2.powf(2.5) * (2.0 * z.powi(3) - 5.0 * z) / 36.0;
    let odds = a / b * shift.exp();
    odds / (1.0 + odds)
}

/// For one shape much larger than the other.
fn gamma_limit(a: f64, b: f64, tail: Tail, mass: f64) -> f64 {
    let small = a.min(b);
    let g = bisect(1e-300, 2.0 * small + 100.0, |g| {
        match (tail == Tail::Lower) == (a < b) {
            true => gamma_lr(small, g) < mass,
            false => gamma_ur(small, g) > mass,
        }
    });
    let w = a.max(b) + (small - 1.0) / 2.0;
    let y = g / w * (1.0 + (small - 1.0) * (small + 1.0 + g) / (24.0 * w * w));
    if a < b { -(-y).exp_m1() } else { (-y).exp() }
}

/// Halves the logarithm, because answers span hundreds of orders of magnitude.
fn bisect(low: f64, high: f64, is_too_low: impl Fn(f64) -> bool) -> f64 {
    bisect_to(64, low, high, is_too_low)
}

/// The upper end that is left after so many halvings.
pub(crate) fn bisect_to(
    halvings: u32,
    low: f64,
    high: f64,
    is_too_low: impl Fn(f64) -> bool,
) -> f64 {
    let (mut low, mut high) = (low.ln(), high.ln());
    for _ in 0..halvings {
        let middle = (low + high) / 2.0;
        *(if is_too_low(middle.exp()) {
            &mut low
        } else {
            &mut high
        }) = middle;
    }
    high.exp()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn student_tails_agree_where_their_two_forms_meet() {
        for t in [0.5, 2.0, 7.0] {
            let (exact, limit) = (student_tails(1e4 - 1e-6, t), student_tails(1e4, t));
            assert!((limit / exact - 1.0).abs() < 1e-5, "{t}: {exact} {limit}");
        }
    }

    #[test]
    fn beta_quantiles_match_45_digit_arithmetic() {
        let reference = include_str!("../../../tests/data/statistics.json");
        let reference: serde_json::Value = serde_json::from_str(reference).unwrap();
        let cases = reference["quantile"].as_array().unwrap();
        assert!(!cases.is_empty());
        for case in cases {
            let field = |name: &str| case[name].as_f64().unwrap();
            for (tail, name) in [(Tail::Lower, "lower"), (Tail::Upper, "upper")] {
                let found = beta(field("a"), field("b"), tail, field("tail"));
                assert!(
                    (found / field(name) - 1.0).abs() < 1e-7,
                    "{case}: {name} {found}"
                );
            }
        }
    }
}
