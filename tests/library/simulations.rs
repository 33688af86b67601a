//! The coverage and the false alarms that `docs/statistics.md` states, reproduced from seeds.

use branchstat::stats::{Estimate, Interval, Precision, RateRatio, Status, Tally, Trend};
use rand::rngs::Xoshiro256PlusPlus as Random;
use rand::{RngExt, SeedableRng};
use rand_distr::{Beta, Binomial, Gamma, LogNormal};
use rayon::prelude::*;

const VISITS: u64 = 1_000_000;
/// The stated figures come from this many samples.
const STATED_SAMPLES: f64 = 4000.0;

/// How the rate varies from run to run.
#[derive(Clone, Copy, Debug)]
enum Scenario {
    Steady,
    /// Beta distributed, with this first shape.
    Varying(f64),
    /// This share of runs has a rate of 0.05, and the rest none.
    Bursts(f64),
    /// Log-normal, with this sigma.
    Skewed(f64),
}
use Scenario::*;

impl Scenario {
    fn rate(self) -> f64 {
        match self {
            Steady | Varying(_) | Skewed(_) => 1e-4,
            Bursts(share) => 0.05 * share,
        }
    }

    fn draw_rate(self, random: &mut Random) -> f64 {
        match self {
            Steady => self.rate(),
            Varying(shape) => {
                random.sample(Beta::new(shape, shape * (1.0 / self.rate() - 1.0)).unwrap())
            }
            Skewed(sigma) => {
                let factor = random.sample(LogNormal::new(-sigma * sigma / 2.0, sigma).unwrap());
                (self.rate() * factor).min(1.0)
            }
            Bursts(share) => 0.05 * f64::from(random.random_bool(share)),
        }
    }

    fn runs(self, runs: usize, random: &mut Random) -> Vec<Tally> {
        (0..runs)
            .map(|_| draw_hits(self.draw_rate(random), random))
            .collect()
    }

    fn is_covered_by(self, interval: Option<Interval>) -> bool {
        interval.is_some_and(|ends| (ends.low..=ends.high).contains(&self.rate()))
    }
}

fn draw_hits(rate: f64, random: &mut Random) -> Tally {
    Tally {
        hits: random.sample(Binomial::new(VISITS, rate).unwrap()),
        visits: VISITS,
    }
}

fn percent_of(samples: u64, holds: impl Fn(&mut Random) -> bool + Sync) -> f64 {
    let held = (0..samples)
        .into_par_iter()
        .filter(|&seed| holds(&mut Random::seed_from_u64(seed)));
    100.0 * held.count() as f64 / samples as f64
}

/// Within three standard errors of the difference.
#[track_caller]
fn assert_reproduced(found: f64, stated: f64, samples: u64, scenario: Scenario) {
    let error = (stated * (100.0 - stated) * (1.0 / samples as f64 + 1.0 / STATED_SAMPLES)).sqrt();
    println!("{scenario:?}: {found:.1} against {stated}");
    assert!(
        (found - stated).abs() <= 3.0 * error,
        "{scenario:?}: {found} against {stated}"
    );
}

#[test]
fn coverage_with_100_runs() {
    for (scenario, ours, textbook) in [
        (Steady, 95.7, 95.2),
        (Varying(0.1), 97.7, 5.2),
        (Bursts(0.1), 97.6, 12.4),
        (Bursts(0.01), 61.7, 35.6),
    ] {
        let estimate =
            |random: &mut Random| Estimate::of_condition(&scenario.runs(100, random), 0, 0.05);
        let found = percent_of(2000, |random| {
            scenario.is_covered_by(estimate(random).interval)
        });
        assert_reproduced(found, ours, 2000, scenario);
        let found = percent_of(500, |random| {
            scenario.is_covered_by(estimate(random).interval_if_independent())
        });
        assert_reproduced(found, textbook, 500, scenario);
    }
}

#[test]
fn false_alarms_of_a_comparison_in_the_worst_of_four_designs() {
    for (scenario, stated) in [(Steady, 4.7), (Varying(10.0), 4.2), (Bursts(0.1), 4.5)] {
        let designs = [(10, 10), (100, 100), (10, 300), (1000, 1000)].map(|(a, b)| {
            percent_of(1500, |random| {
                let found =
                    RateRatio::of(&scenario.runs(a, random), &scenario.runs(b, random), 0.05);
                found
                    .interval
                    .is_some_and(|ends| ends.low > 1.0 || ends.high < 1.0)
            })
        });
        assert_reproduced(
            designs.into_iter().fold(0.0, f64::max),
            stated,
            1500,
            scenario,
        );
    }
}

#[test]
fn false_alarms_of_a_trend_in_the_worst_of_four_designs() {
    for (scenario, stated) in [(Steady, 4.4), (Varying(0.1), 4.1), (Bursts(0.1), 4.6)] {
        let designs = [&[1; 10][..], &[20; 5], &[100; 10], &[270, 20, 10]].map(|sizes| {
            percent_of(2000, |random| {
                let levels = Vec::from_iter(
                    (0..)
                        .zip(sizes)
                        .flat_map(|(level, &runs)| vec![level; runs]),
                );
                let runs = scenario.runs(levels.len(), random);
                let trend = Trend::along_parameter(&Vec::from_iter(levels.into_iter().zip(runs)));
                trend.is_some_and(|trend| trend.p_value <= 0.05)
            })
        });
        assert_reproduced(
            designs.into_iter().fold(0.0, f64::max),
            stated,
            2000,
            scenario,
        );
    }
}

#[test]
fn a_trend_along_steps_is_seen_and_seldom_imagined() {
    let alarms = |rate: &(dyn Fn(f64, u32, &mut Random) -> f64 + Sync)| {
        percent_of(1000, |random| {
            let runs = (0..100).map(|_| {
                let own = Varying(1.0).draw_rate(random);
                Vec::from_iter(
                    (0..8).map(|step| (step, draw_hits(rate(own, step, random), random))),
                )
            });
            Trend::along_steps(&runs.collect::<Vec<_>>()).is_some_and(|trend| trend.p_value <= 0.05)
        })
    };
    let false_alarms = [
        alarms(&|_, _, _| 1e-4),
        alarms(&|own, _, _| own),
        alarms(&|_, _, random| Bursts(0.01).draw_rate(random)),
    ];
    println!("{false_alarms:?}");
    assert!(
        false_alarms.iter().all(|&percent| percent <= 4.0),
        "{false_alarms:?}"
    );
    assert!(alarms(&|own, step, _| own * (1.0 + 0.05 * f64::from(step))) > 95.0);
}

#[test]
fn coverage_when_stopping_at_a_precision() {
    let precision = Precision::within(0.25);
    for (scenario, stated) in [(Steady, 95.6), (Varying(0.1), 96.9), (Bursts(0.1), 95.9)] {
        let found = percent_of(800, |random| {
            let mut runs = Vec::new();
            loop {
                let next = precision.next_check(runs.len() as u64).min(10_000) as usize;
                runs.extend(scenario.runs(next - runs.len(), random));
                let estimate = Estimate::of_condition(&runs, 0, 0.05);
                if precision.is_met(&estimate) || next == 10_000 {
                    return scenario.is_covered_by(estimate.interval);
                }
            }
        });
        assert_reproduced(found, stated, 800, scenario);
    }
}

/// Each pair shares its rate, which `ratio` scales in B, and draws its own hits.
fn pairs(
    runs: usize,
    ratio: f64,
    random: &mut Random,
    rate: impl Fn(&mut Random) -> f64,
) -> Vec<[Tally; 2]> {
    let pair = |_| {
        let rate = rate(random);
        [
            draw_hits(rate, random),
            draw_hits((ratio * rate).min(1.0), random),
        ]
    };
    (0..runs).map(pair).collect()
}

fn is_flagged(pairs: &[[Tally; 2]]) -> bool {
    RateRatio::of_pairs(pairs, 0.05)
        .p_value()
        .is_some_and(|p| p <= 0.05)
}

fn gamma_rate(random: &mut Random) -> f64 {
    random.sample(Gamma::new(0.5, 2e-4).unwrap())
}

#[test]
fn the_paired_test_raises_few_false_alarms() {
    for scenario in [
        Steady,
        Varying(10.0),
        Varying(0.1),
        Skewed(2.0),
        Bursts(0.1),
        Bursts(0.01),
    ] {
        let worst = [5, 30, 200].map(|runs| {
            // A seed may fix a run's rate, or a change may send the run another way altogether.
            let shared = |random: &mut Random| {
                is_flagged(&pairs(runs, 1.0, random, |it| scenario.draw_rate(it)))
            };
            let apart = |random: &mut Random| {
                let runs = scenario.runs(2 * runs, random);
                is_flagged(runs.as_chunks().0)
            };
            percent_of(1000, shared).max(percent_of(1000, apart))
        });
        println!("{scenario:?}: {worst:?}");
        assert!(
            worst.iter().all(|&percent| percent <= 5.5),
            "{scenario:?}: {worst:?}"
        );
    }
    for hits_in_all in [3.0, 10.0, 30.0] {
        let rate = hits_in_all / 200.0 / VISITS as f64;
        let alarms = percent_of(1000, |random| {
            is_flagged(&pairs(200, 1.0, random, |_| rate))
        });
        println!("{hits_in_all} hits a side: {alarms}");
        assert!(alarms <= 5.5, "{hits_in_all}: {alarms}");
    }
}

#[test]
fn the_paired_test_finds_a_cut_of_a_tenth_and_covers_it() {
    let cut = |random: &mut Random| pairs(200, 0.9, random, gamma_rate);
    let power = percent_of(1000, |random| is_flagged(&cut(random)));
    let unpaired = percent_of(200, |random| {
        let pairs = cut(random);
        let [a, b] = [0, 1].map(|side| Vec::from_iter(pairs.iter().map(|pair| pair[side])));
        RateRatio::of(&a, &b, 0.05)
            .interval
            .is_some_and(|ends| ends.high < 1.0)
    });
    let coverage = percent_of(1000, |random| {
        let found = RateRatio::of_pairs(&cut(random), 0.05).interval;
        found.is_some_and(|ends| (ends.low..=ends.high).contains(&0.9))
    });
    println!("found in {power}%, unpaired in {unpaired}%, covered in {coverage}%");
    assert!(power >= 95.0 && coverage >= 94.5, "{power}, {coverage}");
}

#[test]
fn repeated_samples_cover_wherever_unrepeated_ones_do() {
    for scenario in [Steady, Varying(0.5), Varying(0.1), Skewed(2.0), Bursts(0.1)] {
        // With few visits, one run of each sample shows nothing of how they differ.
        for (samples, visits) in [(20, 1000), (20, VISITS), (100, VISITS)] {
            let [once, repeated] = [1, 20].map(|repeats| {
                percent_of(400, |random| {
                    let sample = |_| {
                        let hits = Binomial::new(visits, scenario.draw_rate(random)).unwrap();
                        Vec::from_iter((0..repeats).map(|_| Tally {
                            hits: random.sample(hits),
                            visits,
                        }))
                    };
                    let estimate =
                        Estimate::of_samples(&Vec::from_iter((0..samples).map(sample)), 0.05);
                    scenario.is_covered_by(estimate.interval.or(estimate.interval_if_independent()))
                })
            });
            println!(
                "{scenario:?}, {samples} samples, {visits} visits: {once} once, {repeated} repeated"
            );
            assert!(
                once < 94.0 || repeated >= 94.0,
                "{scenario:?}: {once}, {repeated}"
            );
        }
    }
}

#[test]
fn skewed_runs_are_seldom_called_ok_and_missed() {
    let scenario = Skewed(2.0);
    let misled = percent_of(1000, |random| {
        let estimate = Estimate::of_condition(&scenario.runs(100, random), 0, 0.05);
        estimate.status == Status::Ok && !scenario.is_covered_by(estimate.interval)
    });
    println!("{misled}");
    assert!(misled <= 1.0, "{misled}");
}
