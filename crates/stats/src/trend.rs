//! Whether a rate rises or falls, along a parameter or along the steps of each run.

use crate::quantile::student_tails;
use crate::rate::Tally;

/// A test for a rising or falling rate. It can miss a peak in the middle.
///
/// A level is the rank of a value among the distinct values: 0, 1, and so on.
///
/// ```
/// use branchstat_stats::{Tally, Trend};
///
/// let run = |run: u64| ((run % 4) as u32, Tally { hits: 50 + 20 * (run % 4) + run % 7, visits: 100_000 });
/// let trend = Trend::along_parameter(&Vec::from_iter((0..40).map(run))).unwrap();
/// assert!(trend.slope > 0.0 && trend.p_value < 1e-6);
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Trend {
    /// The change in the rate from one level to the next.
    pub slope: f64,
    /// Follows Student's distribution when there is no trend.
    pub statistic: f64,
    /// The degrees of freedom of that distribution.
    pub degrees_of_freedom: f64,
    /// Two-sided, and not corrected for other sites.
    pub p_value: f64,
}

impl Trend {
    /// The Cochran-Armitage test with a robust variance, from each run's level and counts.
    ///
    /// `None` with under three runs that have visits, one level, or a run that alone fixes the slope.
    pub fn along_parameter(runs: &[(u32, Tally)]) -> Option<Self> {
        Self::along_parameter_of_draws(runs, runs.chunks(1))
    }

    /// The same, where each of the `draws` that `counts` is divided into may have several levels, as
    /// a sample has that is run at every point of a sweep.
    #[doc(hidden)]
    pub fn along_parameter_of_draws<'a>(
        counts: &[(u32, Tally)],
        draws: impl Iterator<Item = &'a [(u32, Tally)]>,
    ) -> Option<Self> {
        let fit = Fit::of(counts).filter(|fit| fit.points >= 3)?;
        let slope = fit.score / fit.spread;
        let (mut by_position, mut pooled, mut squared_visits) = (0.0, 0.0, 0.0);
        for draw in draws {
            let (mut score, mut scatter, mut visits, mut spread) = (0.0, 0.0, 0.0, 0.0);
            for &(level, tally) in draw {
                let (c, n) = (f64::from(level) - fit.centre, tally.visits as f64);
                let residual = tally.residual(fit.p, fit.q) - slope * c * n;
                score += c * residual;
                scatter += residual * residual;
                visits += n;
                spread += n * c * c;
            }
            let freedom = 1.0 - visits / fit.visits - spread / fit.spread;
            if freedom < 1e-9 {
                return None;
            }
            by_position += score * score / freedom;
            pooled += fit.spread / fit.visits * scatter / freedom;
            squared_visits += visits * visits;
        }
        let variance = fit.binomial_variance().max(by_position).max(pooled);
        let degrees_of_freedom = (fit.visits * fit.visits / squared_visits - 2.0).max(1.0);
        Some(Self::new(slope, fit.score, variance, degrees_of_freedom))
    }

    /// From each run's levels and counts. The steps of a run are not independent, so each run gives
    /// one number, and it takes some 30 runs to see anything.
    ///
    /// `None` unless two runs have visits at two levels or more.
    pub fn along_steps(runs: &[impl AsRef<[(u32, Tally)]>]) -> Option<Self> {
        let fits: Vec<_> = runs
            .iter()
            .filter_map(|run| Fit::of(run.as_ref()))
            .collect();
        let sum = |term: fn(&Fit) -> f64| fits.iter().map(term).sum::<f64>();
        let score = sum(|fit| fit.score);
        let variance = sum(|fit| fit.score * fit.score).max(sum(Fit::binomial_variance));
        // Without this allowance, a burst in one late step passes for a trend.
        let largest = fits.iter().map(|fit| fit.score.abs()).fold(0.0, f64::max);
        let sure = (score.abs() - 2.0 * largest).max(0.0).copysign(score);
        let slope = score / sum(|fit| fit.spread);
        (fits.len() >= 2).then(|| Self::new(slope, sure, variance, (fits.len() - 1) as f64))
    }

    fn new(slope: f64, score: f64, variance: f64, degrees_of_freedom: f64) -> Self {
        let statistic = if variance > 0.0 {
            score / variance.sqrt()
        } else {
            0.0
        };
        let p_value = student_tails(degrees_of_freedom, statistic);
        Self {
            slope,
            statistic,
            degrees_of_freedom,
            p_value,
        }
    }
}

/// A straight line through rates against levels, weighted by visits.
struct Fit {
    points: usize,
    visits: f64,
    p: f64,
    q: f64,
    centre: f64,
    /// The sum of the squared distances from the centre.
    spread: f64,
    /// The sum of the distances times the residuals.
    score: f64,
}

impl Fit {
    /// `None` unless two levels have visits.
    fn of(counts: &[(u32, Tally)]) -> Option<Self> {
        let visited = || counts.iter().filter(|(_, tally)| tally.visits > 0);
        let &(first, _) = visited().next()?;
        visited().find(|&&(level, _)| level != first)?;

        let sum = |term: &dyn Fn(f64, Tally) -> f64| -> f64 {
            visited()
                .map(|&(level, tally)| term(level.into(), tally))
                .sum()
        };
        let visits = sum(&|_, tally| tally.visits as f64);
        let p = sum(&|_, tally| tally.hits as f64) / visits;
        let q = sum(&|_, tally| (tally.visits - tally.hits) as f64) / visits;
        let centre = sum(&|x, tally| x * tally.visits as f64) / visits;
        Some(Self {
            points: visited().count(),
            visits,
            p,
            q,
            centre,
            spread: sum(&|x, tally| (x - centre).powi(2) * tally.visits as f64),
            score: sum(&|x, tally| (x - centre) * tally.residual(p, q)),
        })
    }

    fn binomial_variance(&self) -> f64 {
        self.p * self.q * self.spread
    }
}
