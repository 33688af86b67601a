//! The time that an experiment has left, from how long its runs have taken.

/// The speed is taken from the later half of the time, but from no more seconds than this.
const LONGEST_WINDOW: f64 = 60.0;
/// A window of this many seconds is trusted as it is. A shorter one must show a steady speed.
const TRUSTED_WINDOW: f64 = 10.0;
const SHORTEST_WINDOW: f64 = 0.4;
/// The speed is steady if neither half of the window took this many times as long as the other.
const STEADY_RATIO: f64 = 2.0;
/// Nor may one batch take more than this share of it, since that may have been a single delay.
const LARGEST_SHARE: f64 = 0.6;
/// A batch that has taken this many times as long as any in the window, and as a second, may hang.
const STALL_RATIO: f64 = 3.0;
const MAX_MARKS: usize = 4096;

/// The end of a batch: the runs so far, and the seconds that they took.
#[derive(Clone, Copy)]
pub(super) struct Mark {
    pub runs: u64,
    pub seconds: f64,
}

/// Adds a mark. The older marks are thinned out, so that a long experiment keeps few.
pub(super) fn add_mark(marks: &mut Vec<Mark>, mark: Mark) {
    if marks.len() >= MAX_MARKS {
        let mut position = 0..;
        marks.retain(|_| (position.next()).is_some_and(|at| at % 2 == 0 || at > MAX_MARKS / 2));
    }
    marks.push(mark);
}

/// The seconds until `all` runs are done, `waited` seconds after the last mark, if they are known.
///
/// The first batch is left out, as it includes the start. Runs go round the `points` of a sweep,
/// whose costs may differ by any factor, so only whole rounds are timed.
pub(super) fn time_left(marks: &[Mark], all: u64, points: u64, waited: f64) -> Option<f64> {
    let (first, last) = (marks.first()?, marks.last()?);
    let most_rounds = (last.runs - first.runs) / points;
    if most_rounds == 0 {
        return None;
    }
    let wanted = ((last.seconds - first.seconds) / 2.0).min(LONGEST_WINDOW);
    let after_start = marks.partition_point(|mark| mark.seconds <= last.seconds - wanted);
    let wanted_runs = last.runs - marks[after_start.saturating_sub(1)].runs;
    let rounds = wanted_runs.div_ceil(points).max(2).min(most_rounds);
    let since = |rounds: u64| last.seconds - seconds_at(marks, last.runs - rounds * points);
    let window = since(rounds);

    let first_batch = marks.partition_point(|mark| mark.runs <= last.runs - rounds * points) - 1;
    let batches = marks[first_batch..].windows(2);
    let longest = batches.fold(0.0, |most, it| (it[1].seconds - it[0].seconds).max(most));
    let is_steady = || {
        let later_rounds = rounds / 2;
        let later = since(later_rounds) / later_rounds as f64;
        let earlier = (window - since(later_rounds)) / (rounds - later_rounds) as f64;
        later.max(earlier) <= STEADY_RATIO * later.min(earlier)
    };
    let has_evidence =
        window >= SHORTEST_WINDOW && rounds >= 2 && longest <= LARGEST_SHARE * window;
    let is_known = window >= TRUSTED_WINDOW || (has_evidence && is_steady());

    // The runs that make no whole round are at the points with which the latest round began.
    let (to_do, round_start) = (all - last.runs, last.runs - points);
    let odd = seconds_at(marks, round_start + to_do % points) - seconds_at(marks, round_start);
    let left = (to_do / points) as f64 * window / rounds as f64 + odd - waited;
    (is_known && waited <= STALL_RATIO * longest.max(1.0) && left > 0.0).then_some(left)
}

/// When so many runs were done, if the runs of a batch take equally long.
fn seconds_at(marks: &[Mark], runs: u64) -> f64 {
    let next = marks.partition_point(|mark| mark.runs < runs);
    let (before, after) = (marks[next.saturating_sub(1)], marks[next]);
    let share = (runs - before.runs) as f64 / (after.runs - before.runs).max(1) as f64;
    before.seconds + share * (after.seconds - before.seconds)
}

#[cfg(test)]
mod tests {
    use rand::rngs::Xoshiro256PlusPlus;
    use rand::{RngExt, SeedableRng};

    use super::*;

    /// After each batch, the estimate and the true time left. Batches grow as the runner's do, each
    /// costs a millisecond of its own, and each run's cost is off by up to 15%.
    fn estimates(
        seed: u64,
        (all, points): (u64, u64),
        cost: impl Fn(u64) -> f64,
    ) -> Vec<(Option<f64>, f64)> {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
        let (mut marks, mut found) = (Vec::new(), Vec::new());
        let (mut runs, mut seconds, mut batch) = (0, 0.0, 1);
        while runs < all {
            let end = all.min(runs + batch);
            let costs = (runs..end).map(|run| cost(run) * random.random_range(0.85..1.15));
            let took = 1e-3 + costs.sum::<f64>();
            (runs, seconds) = (end, seconds + took);
            add_mark(&mut marks, Mark { runs, seconds });
            found.push((time_left(&marks, all, points, 0.0), seconds));
            batch = ((batch as f64 * 0.1 / took) as u64).clamp(1, 2 * batch);
        }
        assert!(marks.len() <= MAX_MARKS);
        Vec::from_iter(found.into_iter().map(|(left, at)| (left, seconds - at)))
    }

    /// Every estimate is within a third of the truth, and this share of the batches have one.
    #[track_caller]
    fn assert_sound(estimates: &[(Option<f64>, f64)], share: f64) {
        let known = estimates.iter().filter_map(|&(left, it)| Some((left?, it)));
        for (left, truth) in known.clone() {
            assert!((left - truth).abs() < truth / 3.0 + 1.0, "{left} {truth}");
        }
        assert!(known.count() as f64 >= share * estimates.len() as f64);
    }

    #[test]
    fn a_slow_start_and_small_first_batches_are_left_out() {
        for seed in 0..20 {
            for slow in [0, 1, 5] {
                let cost = |run| if run == slow { 4.0 } else { 3e-4 };
                assert_sound(&estimates(seed, (100_000, 1), cost), 0.8);
            }
        }
    }

    #[test]
    fn points_of_unequal_cost_are_each_counted_as_often_as_they_are_left() {
        for seed in 0..20 {
            let cost = |run: u64| [0.002, 0.02, 0.2, 8.0][run as usize % 4];
            assert_sound(&estimates(seed, (80, 4), cost), 0.7);
        }
    }

    #[test]
    fn nothing_is_said_before_every_point_has_been_timed() {
        let found = estimates(1, (200, 200), |run| if run < 100 { 0.3 } else { 30.0 });
        assert!(found.iter().all(|(left, _)| left.is_none()));
    }

    #[test]
    fn a_change_of_speed_is_followed() {
        let found = estimates(1, (9_000, 1), |run| if run < 6_000 { 0.1 } else { 0.5 });
        assert_sound(&found[6_200..], 0.99);
    }

    #[test]
    fn it_counts_down_within_a_batch_and_gives_up_on_one_that_hangs() {
        let marks = [1, 2, 3, 4].map(|runs| Mark {
            runs,
            seconds: 7.0 + 2.0 * runs as f64,
        });
        let left = [0.0, 1.5, 7.0].map(|waited| time_left(&marks, 24, 1, waited));
        assert_eq!(left, [Some(40.0), Some(38.5), None]);
    }
}
