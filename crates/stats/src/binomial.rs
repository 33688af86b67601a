//! How hits would spread over runs if visits were independent.

use std::f64::consts::SQRT_2;

use statrs::function::erf::erfc;

/// From this variance on, the normal distribution is as good as a plot can show.
const NORMAL_FROM: f64 = 1000.0;

/// The chance that the hits in so many visits lie in each bin, from one edge up to the next.
pub fn bin_chances(visits: u64, rate: f64, edges: &[f64]) -> Vec<f64> {
    let n = visits as f64;
    let (mean, variance) = (n * rate, n * rate * (1.0 - rate));
    if variance >= NORMAL_FROM {
        let below = |hits: f64| erfc((mean + 0.5 - hits) / (SQRT_2 * variance.sqrt())) / 2.0;
        return edges
            .windows(2)
            .map(|bin| below(bin[1]) - below(bin[0]))
            .collect();
    }

    // Each term follows from the last, because factorials of such visits have no digits left.
    let (rare, is_mirrored) = (rate.min(1.0 - rate), rate > 0.5);
    let reach = 8.0 * variance.sqrt() + 12.0;
    let (first, last) = ((n * rare - reach).max(0.0), (n * rare + reach).min(n));
    let (mut chances, mut term, mut total) = (vec![0.0; edges.len() - 1], 1.0, 0.0);
    for k in (first as u64..=last as u64).map(|k| k as f64) {
        let hits = if is_mirrored { n - k } else { k };
        let bin = edges.partition_point(|&edge| edge <= hits).wrapping_sub(1);
        if let Some(chance) = chances.get_mut(bin) {
            *chance += term;
        }
        total += term;
        term *= (n - k) / (k + 1.0) * rare / (1.0 - rare);
    }
    chances.into_iter().map(|chance| chance / total).collect()
}

#[cfg(test)]
mod tests {
    use statrs::distribution::{Binomial, Discrete};

    use super::*;

    #[test]
    fn chances_match_the_binomial_distribution() {
        for (visits, rate, edges) in [
            (10, 0.3, [0.0, 1.0, 4.0, 11.0]),
            (1_000_000, 2e-6, [0.0, 1.0, 2.0, 9.0]),
            (500, 0.99, [480.0, 495.0, 500.0, 501.0]),
            (100_000, 0.4, [39_000.0, 39_900.0, 40_050.0, 41_000.0]),
        ] {
            let exact = Binomial::new(rate, visits).unwrap();
            for (bin, chance) in edges.windows(2).zip(bin_chances(visits, rate, &edges)) {
                let sum: f64 = (bin[0] as u64..bin[1] as u64).map(|k| exact.pmf(k)).sum();
                assert!(
                    (chance - sum).abs() < 1e-3,
                    "{visits} {bin:?}: {chance} {sum}"
                );
            }
        }
    }
}
