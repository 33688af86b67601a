//! Hits per run, beside what independent visits would give: a panel for each site.

use branchstat_stats::Tally;
use branchstat_stats::binomial::bin_chances;
use rayon::prelude::*;

use super::input::{ChartInput, choose_sites};
use super::{Chart, Content};
use crate::Result;
use crate::plot::layout::axis::Axis;
use crate::plot::layout::canvas::{Canvas, Marker, Rect};
use crate::plot::layout::heading::Legend;
use crate::plot::layout::panel::{Labels, MAX_PANELS, Panel, Slots, draw_caption};
use crate::plot::style::Style;
use crate::results::Tallies;

const MAX_BINS: f64 = 40.0;
/// The expected counts are worked out for this many typical runs, which stand for the rest.
const TYPICAL_RUNS: usize = 512;

/// The name of each site, and its histogram if any run reached it.
struct Histograms(Vec<(String, Option<Histogram>)>);

struct Histogram {
    /// The integers at which the bins start, and the one at which the last ends.
    edges: Vec<f64>,
    is_log: bool,
    /// What the bins count: hits, or misses where those are rarer.
    unit: &'static str,
    seen: Vec<f64>,
    expected: Vec<f64>,
}

/// Each run is expected to hit at the rate of its own group, so a sweep does not pass for clustering.
pub(crate) fn of_hits(input: &ChartInput, named: &[String]) -> Result<Content> {
    let tallies = input.tallies(input.keys_without(&[])?)?;
    let name = |site: usize| tallies.sites[site].name.to_string();
    let sites = choose_sites(&tallies, named, MAX_PANELS)?.into_par_iter();
    let sites = sites.map(|site| (name(site), Histogram::of(&tallies, site)));
    let chart = Histograms(sites.collect());
    Ok(input.content("hits per run", input.subtitle(&[], &[]), chart, named))
}

impl Histogram {
    fn of(tallies: &Tallies, site: usize) -> Option<Self> {
        let total = |group| Tally::total(&tallies.counts(group, site).tallies);
        let totals = (0..tallies.groups.len()).map(total);
        let (hits, visits) = totals.fold((0, 0), |a, b| (a.0 + b.0, a.1 + b.1));
        let (unit, rarer): (_, fn(Tally) -> u64) =
            match !tallies.sites[site].is_event && 10 * hits > 9 * visits {
                true => ("misses in a run", |run| run.visits - run.hits),
                false => ("hits in a run", |run| run.hits),
            };

        // A model is a binomial distribution, as its visits and rate, with the runs that follow it.
        let (mut hits, mut models) = (Vec::new(), Vec::new());
        for group in 0..tallies.groups.len() {
            let runs = tallies.each_run(group, site).map(|(_, run)| run);
            let mut runs = Vec::from_iter(runs.filter(|run| run.visits > 0));
            runs.iter_mut().for_each(|run| run.hits = rarer(*run));
            let (all_hits, all_visits) = Tally::total(&runs);
            hits.extend(runs.iter().map(|run| run.hits as f64));
            let rate = all_hits as f64 / all_visits as f64;
            let alike = runs.chunk_by(|a, b| a.visits == b.visits);
            models.extend(alike.map(|alike| ((alike[0].visits, rate), alike.len())));
        }
        let mean = |(visits, rate): (u64, f64)| visits as f64 * rate;
        // Sorting the models ranks the runs. Each model's count then becomes the rank after its last run.
        models.sort_unstable_by(|a, b| mean(a.0).total_cmp(&mean(b.0)));
        let mut runs = 0;
        for (_, length) in &mut models {
            runs += *length;
            *length = runs;
        }
        let ranked = |rank| models[models.partition_point(|&(_, end)| end <= rank)].0;
        let (lowest, highest) = (mean(models.first()?.0), mean(models.last()?.0));
        let reach = |mean: f64| 3.0 * mean.sqrt();
        let least = hits.iter().copied().fold(lowest - reach(lowest), f64::min);
        let most = hits
            .iter()
            .copied()
            .fold(highest + reach(highest), f64::max);
        let least = least.max(0.0);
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
        Some(Self {
            edges,
            is_log,
            unit,
            seen,
            expected,
        })
    }

    fn draw(&self, canvas: &mut Canvas, slot: Rect, title: &str, style: &Style) {
        // A bar is centred on the integers in it. On a log axis, the bar of 0 stands left of 1.
        let position = |edge: usize| match self.is_log {
            true => self.edges[edge].max(0.4),
            false => self.edges[edge] - 0.5,
        };
        let ends = [0, self.seen.len()].map(position);
        let mut x = Axis::of_values(ends, style.x_limits, Some(self.is_log)).of_integers();
        if self.is_log {
            x = x.with_tick(0.6, "0");
        }
        let heights = self.seen.iter().chain(&self.expected);
        let tallest = heights.copied().fold(1.0, f64::max);
        let is_log = style.log.unwrap_or(tallest > 100.0);
        let limits = match is_log {
            true => (0.5, 1.5 * tallest),
            false => (0.0, 1.05 * tallest),
        };
        let y = Axis::of_values([], style.y_limits.or(Some(limits)), Some(is_log)).of_integers();
        let labels = Labels::new(title, [self.unit, "runs"], style);
        let panel = Panel::frame(canvas, slot, labels, x, y);

        let mut outline = Vec::new();
        for (bin, (&seen, &expected)) in self.seen.iter().zip(&self.expected).enumerate() {
            let [left, right] = [bin, bin + 1].map(|edge| panel.x.pixel(position(edge)));
            if seen > 0.0 {
                let ends = [panel.y.pixel(seen), panel.area.bottom];
                canvas.tile(Rect::new([left + 0.5, right - 0.5], ends), style.colour(0));
            }
            outline.extend([left, right].map(|x| (x, panel.y.pixel(expected))));
        }
        canvas.line(outline, style.colour(1), 2.0);
    }
}

/// The edges of at least four bins, whose width is a round number.
fn even_edges(least: f64, most: f64) -> Vec<f64> {
    // Beyond 2^53, neighbouring integers are the same float.
    let needed = ((most - least + 1.0) / MAX_BINS).max(most * 1e-12);
    let width = round_numbers(&[1.0, 2.0, 5.0])
        .find(|&width| width >= needed)
        .unwrap_or(1.0);
    let (first, last) = ((least / width).floor() as u64, (most / width) as u64 + 1);
    (first..=last.max(first + 4))
        .map(|edge| edge as f64 * width)
        .collect()
}

/// The edges of a bin for no hits, and then of four bins in each decade.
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
        let mut legend = Legend::default();
        legend.add_colour(Marker::Square, style.colour(0), "runs seen");
        legend.add_colour(Marker::Dash, style.colour(1), "if visits were independent");
        legend
    }

    fn draw(&self, canvas: &mut Canvas, area: Rect, shown: usize, style: &Style) {
        let slots = Slots::new(shown, area.width()).in_area(area);
        for ((name, histogram), slot) in self.0[..shown].iter().zip(slots) {
            match histogram {
                Some(histogram) => histogram.draw(canvas, slot, name, style),
                None => draw_caption(canvas, slot, name, "never reached"),
            }
        }
    }
}
