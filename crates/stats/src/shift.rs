//! Whether a recorded number tends to be higher in B than in A.
//!
//! Both tests go by order alone, since residuals and the like span decades. NaN ranks highest.

use std::cmp::Ordering;
use std::f64::consts::SQRT_2;

use statrs::function::beta::beta_reg;
use statrs::function::erf::erfc;

use crate::MIN_P_VALUE;

/// From so many signs on, the normal distribution stands in for the binomial.
const NORMAL_FROM: u64 = 1000;

#[derive(Clone, Copy, Debug)]
pub struct Shift {
    /// Of B against A.
    pub direction: Ordering,
    pub p_value: f64,
}

impl Shift {
    pub fn order(a: f64, b: f64) -> Ordering {
        a.partial_cmp(&b)
            .unwrap_or_else(|| a.is_nan().cmp(&b.is_nan()))
    }

    /// The sign test, from the numbers of pairs in which B is lower and higher.
    pub fn of_signs(lower: u64, higher: u64) -> Self {
        let (fewer, more) = (lower.min(higher) as f64, lower.max(higher) as f64);
        let p_value = match lower + higher {
            _ if lower == higher => 1.0,
            ..NORMAL_FROM => 2.0 * beta_reg(more, fewer + 1.0, 0.5),
            _ => normal_tails((more - fewer - 1.0) / (more + fewer).sqrt()),
        };
        Self::new(higher.cmp(&lower), p_value)
    }

    /// The Mann-Whitney test for unpaired values, corrected for ties and for continuity.
    pub fn of_ranks(a: &[f64], b: &[f64]) -> Self {
        let of_a = a.iter().map(|&value| (value, false));
        let mut all = Vec::from_iter(of_a.chain(b.iter().map(|&value| (value, true))));
        all.sort_unstable_by(|x, y| Self::order(x.0, y.0));

        let total = all.len() as f64;
        let (mut below, mut score, mut squares) = (0.0, 0.0, 0.0);
        for tied in all.chunk_by(|x, y| Self::order(x.0, y.0).is_eq()) {
            let size = tied.len() as f64;
            let centred_rank = below + (size - total) / 2.0;
            score += centred_rank * tied.iter().filter(|(_, is_of_b)| *is_of_b).count() as f64;
            squares += size * centred_rank * centred_rank;
            below += size;
        }
        let variance = a.len() as f64 * b.len() as f64 * squares / (total * (total - 1.0));
        let p_value = match variance > 0.0 {
            true => normal_tails((score.abs() - 0.5).max(0.0) / variance.sqrt()),
            false => 1.0,
        };
        Self::new(Self::order(score, 0.0), p_value)
    }

    fn new(direction: Ordering, p_value: f64) -> Self {
        Self {
            direction,
            p_value: p_value.clamp(MIN_P_VALUE, 1.0),
        }
    }
}

fn normal_tails(z: f64) -> f64 {
    erfc(z / SQRT_2)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sign_test_is_the_binomial_one() {
        assert!((Shift::of_signs(9, 1).p_value - 22.0 / 1024.0).abs() < 1e-12);
        assert!((Shift::of_signs(460, 540).p_value - 0.01244).abs() < 1e-4);
        assert_eq!(Shift::of_signs(0, 0).p_value, 1.0);
    }

    #[test]
    fn ranks_put_nan_highest() {
        let shift = Shift::of_ranks(&[1.0, 2.0, 3.0, 4.0], &[5.0, 6.0, f64::INFINITY, f64::NAN]);
        // U is 16, its mean 8 and its variance 12.
        assert_eq!(shift.direction, Ordering::Greater);
        assert!((shift.p_value - 0.030_383).abs() < 1e-6);
    }
}
