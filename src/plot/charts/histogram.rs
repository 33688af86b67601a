//! Hits per run, beside what independent visits would give: a panel for each site.

use branchstat_stats::Tally;
use branchstat_stats::binomial::bin_chances;
use rayon::prelude::*;

use super::counted::Counted;
use super::{Chart, Content, choose_sites};
use crate::Result;
use crate::plot::layout::axis::Axis;
use crate::plot::layout::canvas::{Canvas, Marker, Rect};
use crate::plot::layout::heading::Legend;
use crate::plot::layout::panel::{Labels, Layout, MAX_PANELS, Panel, draw_absent};
use crate::plot::style::Style;
use crate::results::Tallies;

const MAX_BINS: f64 = 40.0;
/// The expected counts are worked out for this many typical runs, which stand for the rest.
const TYPICAL_RUNS: usize = 512;

struct Histograms(Vec<(String, Option<Histogram>)>);

struct Histogram {
    /// Whole numbers. A bin runs from one edge up to the next.
    edges: Vec<f64>,
    is_log: bool,
    /// Hits, or misses where those are rarer.
    counts: &'static str,
    seen: Vec<f64>,
    expected: Vec<f64>,
}

/// Each run is expected to hit at the rate of its own group, so a sweep does not pass for clustering.
pub(crate) fn of_hits(counted: &Counted, named: &[String]) -> Result<Content> {
    let tallies = counted.tallies(counted.keys_without(&[])?)?;
    let sites = choose_sites(&tallies, named, MAX_PANELS)?.into_par_iter();
    let sites = sites.map(|site| {
        (
            tallies.sites[site].name.to_string(),
            Histogram::of(&tallies, site),
        )
    });
    Ok(Content::new(
        Histograms(sites.collect()),
        counted.headline.clone(),
        &tallies,
        named,
    ))
}

impl Histogram {
    /// `None` if no run reached the site.
    fn of(tallies: &Tallies, site: usize) -> Option<Self> {
        let cells = (0..tallies.groups.len())
            .map(|group| Tally::total(&tallies.counts(group, site).tallies));
        let (hits, visits) = cells.fold((0, 0), |a, b| (a.0 + b.0, a.1 + b.1));
        let is_mirrored = !tallies.sites[site].is_event && 10 * hits > 9 * visits;
        let rarer = |run: Tally| Tally {
            hits: if is_mirrored {
                run.visits - run.hits
            } else {
                run.hits
            },
            ..run
        };

        let (mut hits, mut models) = (Vec::new(), Vec::new());
        for group in 0..tallies.groups.len() {
            let runs = tallies.each_run(group, site).map(|(_, tally)| rarer(tally));
            let runs: Vec<_> = runs.filter(|run| run.visits > 0).collect();
            let (all_hits, all_visits) = Tally::total(&runs);
            hits.extend(runs.iter().map(|run| run.hits as f64));
            let rate = all_hits as f64 / all_visits as f64;
            let alike = runs.chunk_by(|a, b| a.visits == b.visits);
            models.extend(alike.map(|alike| ((alike[0].visits, rate), alike.len())));
        }
        let mean = |(visits, rate): (u64, f64)| visits as f64 * rate;
        // Most runs have the visits of the last, so they are sorted a stretch at a time. Each
        // stretch then holds the rank at which it ends.
        models.sort_unstable_by(|a, b| mean(a.0).total_cmp(&mean(b.0)));
        let mut runs = 0;
        for (_, length) in &mut models {
            runs += *length;
            *length = runs;
        }
        let ranked = |rank| models[models.partition_point(|&(_, end)| end <= rank)].0;
        let (lowest, highest) = (mean(models.first()?.0), mean(models.last()?.0));
        let least = hits
            .iter()
            .fold(lowest - 3.0 * lowest.sqrt(), |a, &b| a.min(b))
            .max(0.0);
        let most = hits
            .iter()
            .fold(highest + 3.0 * highest.sqrt(), |a, &b| a.max(b));
        let is_log =
            most > 5.0 * MAX_BINS && most > 20.0 * least && 10.0 * mean(ranked(runs / 2)) < most;
        let edges = if is_log {
            log_edges(most)
        } else {
            even_edges(least, most)
        };

        let (mut seen, mut expected) = (vec![0.0; edges.len() - 1], vec![0.0; edges.len() - 1]);
        for hits in hits {
            seen[edges[1..edges.len() - 1].partition_point(|&edge| edge <= hits)] += 1.0;
        }
        let stride = runs.div_ceil(TYPICAL_RUNS);
        for first in (0..runs).step_by(stride) {
            let alike = stride.min(runs - first);
            let (visits, rate) = ranked(first + alike / 2);
            for (sum, chance) in expected.iter_mut().zip(bin_chances(visits, rate, &edges)) {
                *sum += chance * alike as f64;
            }
        }
        let counts = if is_mirrored {
            "misses in a run"
        } else {
            "hits in a run"
        };
        Some(Self {
            edges,
            is_log,
            counts,
            seen,
            expected,
        })
    }

    fn draw(&self, canvas: &mut Canvas, cell: Rect, title: &str, style: &Style) {
        // A bar is centred on the whole numbers in it. On a log axis, no hits stand left of one.
        let place = |edge: f64| {
            if self.is_log {
                edge.max(0.4)
            } else {
                edge - 0.5
            }
        };
        let (first, last) = (place(self.edges[0]), place(self.edges[self.seen.len()]));
        let mut x =
            Axis::of_values([first, last].into_iter(), style.x_limits, Some(self.is_log)).whole();
        if self.is_log {
            x = x.with_tick(0.6, "0");
        }
        let tallest = self
            .seen
            .iter()
            .chain(&self.expected)
            .fold(1.0, |a: f64, &b| a.max(b));
        let is_log = style.log.unwrap_or(tallest > 100.0);
        let limits = style.y_limits.unwrap_or(if is_log {
            (0.5, 1.5 * tallest)
        } else {
            (0.0, 1.05 * tallest)
        });
        let y = Axis::of_values([].into_iter(), Some(limits), Some(is_log)).whole();
        let labels = Labels {
            title,
            x: style.x_label(self.counts),
            y: style.y_label("runs"),
        };
        let panel = Panel::frame(canvas, cell, labels, x, y);

        let sides = |bin: usize| [bin, bin + 1].map(|edge| panel.x.pixel(place(self.edges[edge])));
        for (bin, &runs) in self
            .seen
            .iter()
            .enumerate()
            .filter(|&(_, &runs)| runs > 0.0)
        {
            let ([left, right], top) = (sides(bin), panel.y.pixel(runs));
            canvas.tile(
                Rect {
                    left: left + 0.5,
                    top,
                    right: right - 0.5,
                    bottom: panel.area.bottom,
                },
                style.colour(0),
            );
        }
        let steps = self
            .expected
            .iter()
            .enumerate()
            .flat_map(|(bin, &runs)| sides(bin).map(|x| (x, panel.y.pixel(runs))));
        canvas.line(Vec::from_iter(steps), style.colour(1), 2.0);
    }
}

/// Of a round width, and at least four.
fn even_edges(least: f64, most: f64) -> Vec<f64> {
    // Beyond 2^53, neighbouring whole numbers are the same float.
    let needed = ((most - least + 1.0) / MAX_BINS).max(most * 1e-12);
    let width = round_numbers(&[1.0, 2.0, 5.0])
        .find(|&width| width >= needed)
        .unwrap_or(1.0);
    let (first, last) = ((least / width).floor() as u64, (most / width) as u64 + 1);
    (first..=last.max(first + 4))
        .map(|edge| edge as f64 * width)
        .collect()
}

/// No hits, and then four to a decade.
fn log_edges(most: f64) -> Vec<f64> {
    let mut edges = vec![0.0];
    for edge in round_numbers(&[1.0, 2.0, 3.0, 6.0]) {
        edges.push(edge);
        if edge > most {
            break;
        }
    }
    edges
}

fn round_numbers(digits: &[f64]) -> impl Iterator<Item = f64> {
    (0..=20).flat_map(move |decade| digits.iter().map(move |digit| digit * 10f64.powi(decade)))
}

impl Chart for Histograms {
    fn len(&self) -> usize {
        self.0.len()
    }

    fn legend(&self, _: usize, style: &Style) -> Legend {
        Legend(vec![vec![
            (Marker::Square, style.colour(0), "runs seen".to_owned()),
            (
                Marker::Dash,
                style.colour(1),
                "if visits were independent".to_owned(),
            ),
        ]])
    }

    fn draw(&self, canvas: &mut Canvas, area: Rect, shown: usize, style: &Style) {
        let layout = Layout::new(shown, area.width());
        for (index, (name, histogram)) in self.0[..shown].iter().enumerate() {
            match histogram {
                Some(histogram) => histogram.draw(canvas, layout.cell(area, index), name, style),
                None => draw_absent(canvas, layout.cell(area, index), name, "never reached"),
            }
        }
    }
}
