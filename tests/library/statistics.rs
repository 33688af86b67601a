//! The estimates, against 45-digit arithmetic and on any counts.

use branchstat::stats::{Estimate, Interval, RateRatio, Tally, Trend, holm};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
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

fn cases(kind: &str) -> Vec<Value> {
    let reference: Value = serde_json::from_str(include_str!("../data/statistics.json")).unwrap();
    reference[kind].as_array().unwrap().clone()
}

#[track_caller]
fn assert_close(found: Option<f64>, expected: &Value, case: &Value) {
    let agree = match (found, expected.as_f64()) {
        (Some(found), Some(expected)) => (found - expected).abs() <= 1e-7 * expected,
        _ => found == (expected == "inf").then_some(f64::INFINITY) && !expected.is_number(),
    };
    assert!(agree, "{}: {found:?} is not {expected}", case["name"]);
}

#[test]
fn every_reference_rate_matches() {
    let cases = cases("rate");
    assert_eq!(cases.len(), 21);
    for case in &cases {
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
fn every_reference_comparison_matches() {
    let cases = cases("comparison");
    assert_eq!(cases.len(), 10);
    for case in &cases {
        let found = RateRatio::of(
            &tallies(&case["a"]),
            &tallies(&case["b"]),
            case["alpha"].as_f64().unwrap(),
        );
        let expected = &case["expected"];
        assert_eq!(found.status.name(), expected["status"], "{}", case["name"]);
        assert_close(found.ratio, &expected["ratio"], case);
        assert_close(
            found.interval.map(|i| i.low),
            &expected["ratio_interval"][0],
            case,
        );
        assert_close(
            found.interval.map(|i| i.high),
            &expected["ratio_interval"][1],
            case,
        );
        assert_close(found.p_value(), &expected["p_value"], case);
    }
}

#[test]
fn every_reference_trend_matches() {
    let cases = cases("trend");
    assert_eq!(cases.len(), 2);
    for case in &cases {
        let levels = case["level"].as_array().unwrap();
        let ranks = levels
            .chunk_by(|a, b| a == b)
            .zip(0..)
            .flat_map(|(same, rank)| vec![rank; same.len()]);
        let found = Trend::along_parameter(&Vec::from_iter(ranks.zip(tallies(case)))).unwrap();
        let expected = &case["expected"];
        assert_close(Some(found.slope), &expected["slope"], case);
        assert_close(Some(found.statistic), &expected["statistic"], case);
        assert_close(Some(found.degrees_of_freedom), &expected["df"], case);
        assert_close(Some(found.p_value), &expected["p_value"], case);
    }
}

#[test]
fn the_trend_along_steps_follows_its_formula() {
    // Each of 6 runs scores (30 - 10) / 2 = 10, against a binomial variance of 9.8.
    let run = [10, 30].map(|hits| Tally { hits, visits: 1000 });
    let found = Trend::along_steps(&[[(0, run[0]), (1, run[1])]; 6]).unwrap();
    assert!((found.statistic - (60.0 - 20.0) / 600f64.sqrt()).abs() < 1e-12);
    assert!((found.slope - 0.02).abs() < 1e-12 && found.degrees_of_freedom == 5.0);
    assert_eq!(Trend::along_steps(&[[(0, run[0])]; 6]), None);
}

#[test]
fn holm_never_lets_a_larger_p_value_overtake_a_smaller() {
    let adjusted = holm(&[
        Some(0.03),
        Some(0.02),
        Some(0.6),
        None,
        Some(0.001),
        Some(0.7),
    ]);
    assert_eq!(
        adjusted,
        [
            Some(0.09),
            Some(0.08),
            Some(1.0),
            None,
            Some(0.005),
            Some(1.0)
        ]
    );
    assert_eq!(holm(&[Some(0.02), Some(0.021)]), [Some(0.04); 2]);
}

/// Of every size up to 2^64, with rates from next to 0 to next to 1.
fn any_runs(random: &mut Xoshiro256PlusPlus) -> Vec<Tally> {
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
    runs.collect()
}

#[test]
fn bounds_are_ordered_for_any_counts() {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(2);
    for _ in 0..2000 {
        let runs = any_runs(&mut random);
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

#[test]
fn a_comparison_of_any_counts_is_ordered_and_symmetric() {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(3);
    for _ in 0..500 {
        let (a, b) = (any_runs(&mut random), any_runs(&mut random));
        let (there, back) = (RateRatio::of(&a, &b, 0.05), RateRatio::of(&b, &a, 0.05));
        assert_eq!(there.status, back.status);
        let Some((Interval { low, high }, ratio)) = there.interval.zip(there.ratio) else {
            continue;
        };
        let context = format!("{a:?} {b:?}: {there:?}");
        assert!(
            [0.0, low * (1.0 - 1e-12), ratio, high * (1.0 + 1e-12)].is_sorted(),
            "{context}"
        );
        let mirrored = 1.0 / back.interval.unwrap().high;
        assert!(
            (low - mirrored).abs() <= 1e-6 * low + f64::MIN_POSITIVE,
            "{context}"
        );
        let p = there.p_value().unwrap();
        assert!(
            (0.0..=1.0).contains(&p) && (p <= 0.05) == (low > 1.0 || high < 1.0),
            "{context}"
        );
    }
}

#[test]
fn a_trend_of_any_counts_is_a_probability_and_turns_with_its_levels() {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(4);
    for _ in 0..2000 {
        let runs = Vec::from_iter(
            any_runs(&mut random)
                .into_iter()
                .map(|run| (random.random_range(0..5), run)),
        );
        let turned = Vec::from_iter(runs.iter().map(|&(level, run)| (4 - level, run)));
        let along_steps = |runs: &[_]| Trend::along_steps(&Vec::from_iter(runs.chunks(3)));
        for test in [Trend::along_parameter, along_steps] {
            if let Some((up, down)) = test(&runs).zip(test(&turned)) {
                assert!((0.0..=1.0).contains(&up.p_value), "{runs:?}");
                assert!(
                    (up.statistic + down.statistic).abs() < 1e-5 * (1.0 + up.statistic.abs()),
                    "{runs:?}"
                );
            }
        }
    }
}
