//! Properties of every figure that only its canvas can show.

use super::figure::MAX_BYTES;
use super::layout::canvas::Rect;
use super::layout::mark::Mark;
use crate::prelude::*;
use crate::results::Tallies;

fn results(name: &str, sites: u64) -> crate::Result<Results> {
    let experiment = Experiment::new(name)
        .runs(6)
        .sweep("a parameter with a long name", [1e-7, 0.001, 123_456.0])
        .sweep("scheme", ["forward Euler with truncation", "Milstein"]);
    experiment.run(&Device::cpu()?, |sim| {
        for step in 0..3 {
            for site in 0..sites {
                let name = format!("solver.cu: step: determinant {site} < tolerance * norm");
                let (hits, visits) = match site % 4 {
                    0 => (
                        (sim.seed() >> step) % 1000 * 10u64.pow(site as u32 % 5),
                        1 << 40,
                    ),
                    1 => (0, 1000),
                    2 => (0, sim.run() % 2),
                    _ => (1_000_000 - sim.seed() % 3, 1_000_000),
                };
                sim.add_counts(&name, hits, visits)?;
            }
            sim.add_events("event", sim.seed() % 2)?;
            sim.next_step();
        }
        Ok(())
    })
}

fn assert_legible(figure: &Figure) {
    let canvas = figure.canvas(MAX_BYTES).unwrap();
    let (width, height) = canvas.size;
    let boxes = canvas.text_boxes();
    let overlap = |a: &Rect, b: &Rect| {
        a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom
    };
    for (index, (text, own)) in boxes.iter().enumerate() {
        let is_inside = own.left >= 0.0
            && own.top >= 0.0
            && own.right <= width.into()
            && own.bottom <= height.into();
        assert!(
            is_inside,
            "{figure:?} at {width} by {height}: `{text}` is cut off"
        );
        let hit = boxes[..index]
            .iter()
            .find(|(_, other)| overlap(own, other))
            .map(|(other, _)| other);
        assert_eq!(
            hit, None,
            "{figure:?} at {width} by {height}: `{text}` collides"
        );
    }
    let svg = figure.to_svg().unwrap();
    assert!(
        svg.len() < canvas.svg_bytes() + 1000,
        "{figure:?}: {} bytes",
        svg.len()
    );
}

/// Hits of an event come in bursts here, which an interval for independent ones would not allow for.
#[test]
fn the_interval_of_an_event_covers_its_mean() -> crate::Result<()> {
    let experiment = Experiment::new("events").runs(60).sweep("trial", 0..200);
    let results = experiment.run(&Device::cpu()?, |sim| {
        sim.add_events("bursts", if sim.seed() % 4 == 0 { 40 } else { 0 })?;
        sim.add_events("never", 0)
    })?;
    let tallies = Tallies::of(&results, &results.keys_without(&[])?)?;
    let intervals = (0..200).filter_map(|trial| Mark::of(&tallies, trial, 0).interval());
    let covering =
        intervals.filter(|ends| (ends.low..ends.high).contains(&10.0) && ends.high < 30.0);
    assert!(covering.count() >= 190);
    let poisson_bound = -(0.025_f64.ln()) / 60.0;
    let never = Mark::of(&tallies, 0, 1);
    assert!(matches!(never, Mark::Below(bound) if (bound / poisson_bound - 1.0).abs() < 1e-6));
    Ok(())
}

#[test]
fn labels_never_collide_or_leave_the_figure() -> crate::Result<()> {
    for sites in [1, 8, 60] {
        let (a, b) = (results("before", sites)?, results("after", sites)?);
        let figures = a.plots()?.into_iter().map(|(_, figure)| figure);
        for figure in figures.chain([a.compare(&b)?.plot()?]) {
            assert_legible(&figure);
            for (width, height) in [(240, 240), (400, 300), (530, 900), (1600, 500)] {
                let labelled = figure
                    .clone()
                    .x_label("x ".repeat(60))
                    .y_label("y ".repeat(60));
                assert_legible(&labelled.size(width, height));
            }
        }
    }
    Ok(())
}
