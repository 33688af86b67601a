//! The estimates, against 45-digit arithmetic and against simulation.

use branchstat::stats::{Estimate, Interval, Tally};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rand_distr::{Beta, Binomial};
use serde_json::Value;

fn tallies(case: &Value) -> Vec<Tally> {
    let column = |name: &str| {
        case[name]
            .as_array()
            .unwrap()
            .iter()
            .map(|n| n.as_u64().unwrap())
    };
    column("hits")
        .zip(column("visits"))
        .map(|(hits, visits)| Tally { hits, visits })
        .collect()
}

#[track_caller]
fn assert_close(found: Option<f64>, expected: &Value, case: &Value) {
    let agree = match (found, expected.as_f64()) {
        (Some(found), Some(expected)) => (found - expected).abs() <= 1e-7 * expected,
        (found, expected) => found == expected,
    };
    assert!(agree, "{}: {found:?} is not {expected}", case["name"]);
}

#[test]
fn every_reference_rate_matches() {
    let reference: Value = serde_json::from_str(include_str!("../data/statistics.json")).unwrap();
    let cases = reference["rate"].as_array().unwrap();
    assert_eq!(cases.len(), 21);
    for case in cases {
        let estimate = Estimate::of_condition(&tallies(case), 0, case["alpha"].as_f64().unwrap());
        let expected = &case["expected"];
        assert_eq!(
            estimate.status.name(),
            expected["status"],
            "{}",
            case["name"]
        );
        assert_eq!(estimate.runs_with_hits, expected["runs_with_hits"]);
        assert_close(estimate.rate(), &expected["rate"], case);
        assert_close(estimate.unseen_share(), &expected["unseen_share"], case);
        for (interval, name) in [
            (estimate.interval, "interval"),
            (
                estimate.interval_if_independent(),
                "interval_if_independent",
            ),
            (estimate.share, "share_interval"),
        ] {
            assert_close(interval.map(|i| i.low), &expected[name][0], case);
            assert_close(interval.map(|i| i.high), &expected[name][1], case);
        }
    }
}

#[test]
fn the_interval_holds_on_clustered_runs_where_the_textbook_one_fails() {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
    let (rate, visits) = (1e-4, 1_000_000);
    let run_rates = Beta::new(0.1, 0.1 * (1.0 - rate) / rate).unwrap();
    let covers =
        |interval: Option<Interval>| interval.is_some_and(|i| i.low <= rate && rate <= i.high);
    let (mut ours, mut textbook) = (0, 0);
    for _ in 0..500 {
        let runs = (0..100).map(|_| {
            let hits = Binomial::new(visits, random.sample(run_rates)).unwrap();
            Tally {
                hits: random.sample(hits),
                visits,
            }
        });
        let estimate = Estimate::of_condition(&runs.collect::<Vec<_>>(), 0, 0.05);
        ours += usize::from(covers(estimate.interval));
        textbook += usize::from(covers(estimate.interval_if_independent()));
    }
    assert!(
        ours >= 475 && textbook <= 50,
        "{ours} and {textbook} of 500"
    );
}

#[test]
fn bounds_are_ordered_for_any_counts() {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(2);
    for _ in 0..2000 {
        let (scale, rarity) = (random.random_range(0..64), random.random_range(0..64));
        let mirrored = random.random_bool(0.3);
        let runs = (0..random.random_range(1..20)).map(|_| {
            let visits = random.random::<u64>() >> scale;
            let rare = random.random_range(0..=visits) >> random.random_range(0..=rarity);
            Tally {
                hits: if mirrored { visits - rare } else { rare },
                visits,
            }
        });
        let runs: Vec<_> = runs.collect();
        let estimate = Estimate::of_condition(&runs, 0, 0.05);
        if let Some((Interval { low, high }, rate)) = estimate.interval.zip(estimate.rate()) {
            assert!(
                [0.0, low, rate, high, 1.0].is_sorted(),
                "{runs:?}: {estimate:?}"
            );
        }
        let share = estimate.share.unwrap();
        assert!([0.0, share.low, share.high, 1.0].is_sorted());
    }
}
