//! Two results against each other, site by site.

use polars::prelude::*;

use super::Results;
use super::format::{between, or_blank, p_value, rate, significant};
use super::key::Key;
use super::listing::Listing;
use super::overview::Align::{Left, Right};
use super::overview::{Findings, print_as};
use super::stack::{align, stack, text};
use super::tallies::Tallies;
use crate::Result;
use crate::error::{invalid, listed};
use crate::stats::{ALPHA, Estimate, MIN_P_VALUE, RateRatio, RatioStatus, holm};

/// No parameter of a user's is named so.
const SIDE: &str = "\0side";

/// How the rates of results B differ from those of results A. Printing it gives the answer in words.
#[derive(Clone)]
pub struct Comparison {
    pub(crate) listing: Listing<Compared>,
    pub(crate) findings: Findings,
    /// How many runs each side has.
    pub(crate) headline: String,
    pub(crate) sides: [Results; 2],
}

impl Comparison {
    /// A row for each group and site. `docs/results.md` lists the columns.
    pub fn table(&self) -> DataFrame {
        self.findings.table()
    }
}

print_as!(Comparison, |comparison| comparison.findings);

#[derive(Clone)]
pub(crate) struct Compared {
    /// `None` for a side that lacks the group or the site.
    sides: [Option<Estimate>; 2],
    pub ratio: RateRatio,
    p_value: Option<f64>,
    p_adjusted: Option<f64>,
}

impl Results {
    /// The ratio of each rate in `after` (B) to the same rate here (A), with its interval and a
    /// test that is corrected for the number of sites and groups. Events compare hits in a run.
    ///
    /// ```
    /// # use branchstat::prelude::*;
    /// let version = |name: &str, most: u64| Experiment::new(name).runs(100).run(&Device::cpu()?, |sim| {
    ///     sim.add_counts("singular", sim.seed() % most, 1_000_000)
    /// });
    /// let comparison = version("before", 200)?.compare(&version("after", 20)?)?;
    /// assert_eq!(comparison.table()["change"].str()?.get(0), Some("lower"));
    /// # Ok::<(), Error>(())
    /// ```
    pub fn compare(&self, after: &Self) -> Result<Comparison> {
        // As one table, so that both sides get the same bins.
        let mut sides = [self.clone(), after.clone()];
        for (side, name) in sides.iter_mut().zip(["A", "B"]) {
            if side.runs.height() == 0 {
                return Err(invalid!("side {name} of the comparison has no runs"));
            }
            side.label(SIDE, text(name))?;
        }
        align(&mut sides)?;
        let mut both = stack(&sides)?;
        both.grouping = self.grouping.clone().or(after.grouping.clone());
        let mut keys = both.keys_without(&[])?;
        let mut pooled = Vec::new();
        if both.grouping.is_none() {
            (keys, pooled) = keys
                .into_iter()
                .partition(|key| is_shared(key, self.runs.height()));
        }
        keys.push(Key::of(&both, SIDE)?);

        let tallies = Tallies::of(&both, &keys)?;
        let (strata, spans) = tallies.groups.strata();
        let probed = [self.site_names()?, after.site_names()?];
        let probed =
            probed.map(|sites| PlHashSet::from_iter(sites.into_iter().map(|site| site.name)));
        let mut listing = Listing::new(
            &strata,
            &tallies.sites,
            tallies.places_in(&spans),
            |stratum, site| {
                let groups = [0, 1].map(|side| {
                    let group = spans[stratum]
                        .clone()
                        .find(|&group| tallies.groups.last_level(group) == side);
                    group.filter(|_| probed[side].contains(&tallies.sites[site].name))
                });
                let [a, b] = groups.map(|group| {
                    let runs = group
                        .into_iter()
                        .flat_map(|group| tallies.each_run(group, site));
                    runs.map(|(_, tally)| tally).collect::<Vec<_>>()
                });
                let ratio = RateRatio::of(&a, &b, ALPHA);
                Compared {
                    sides: groups.map(|group| Some(tallies.estimate(group?, site))),
                    ratio,
                    p_value: ratio.p_value(),
                    p_adjusted: None,
                }
            },
        );
        let p_values: Vec<_> = listing.answers().map(|row| row.p_value).collect();
        for (line, adjusted) in listing.lines.iter_mut().zip(holm(&p_values)) {
            line.answer.p_adjusted = adjusted;
        }

        let (a, b) = (&self.manifest.name, &after.manifest.name);
        let heading = if a == b {
            format!("{a}: B against A")
        } else {
            format!("{b} (B) against {a} (A)")
        };
        let findings = present(&listing, heading, remarks([self, after], &pooled)?)?;
        let headline = format!("A: {}; B: {}", self.headline()?, after.headline()?);
        Ok(Comparison {
            listing,
            findings,
            headline,
            sides: [self.clone(), after.clone()],
        })
    }
}

/// Whether both sides have some value of a swept parameter. If not, it is what they differ in.
fn is_shared(key: &Key, runs_of_a: usize) -> bool {
    let (a, b) = key.codes.split_at(runs_of_a);
    let levels: PlHashSet<_> = a.iter().collect();
    b.iter().any(|level| levels.contains(level))
}

fn remarks([a, b]: [&Results; 2], pooled: &[Key]) -> Result<Vec<String>> {
    let mut remarks = vec![format!("A has {}. B has {}.", a.headline()?, b.headline()?)];
    if !pooled.is_empty() {
        remarks.push(format!(
            "They have no value of {} in common.",
            listed(pooled.iter().map(Key::name))
        ));
    }
    remarks.extend(
        a.manifest
            .changes(&b.manifest)
            .map(|changes| format!("They differ in {changes}.")),
    );
    for (name, side) in [("A", a), ("B", b)] {
        remarks.extend(
            side.failure_remark()?
                .map(|remark| format!("{name}: {remark}")),
        );
    }
    let seeds: PlHashSet<_> = a.runs["seed"].u64()?.iter().flatten().collect();
    if b.runs["seed"]
        .u64()?
        .iter()
        .flatten()
        .any(|seed| seeds.contains(&seed))
    {
        remarks.push("They share seeds. The test ignores that pairing.".to_owned());
    }
    remarks.push(
        "P-values are corrected for the number of rows, and each interval is for its own row. \
         \"No clear change\" does not mean equal: see the interval."
            .to_owned(),
    );
    Ok(remarks)
}

fn present(listing: &Listing<Compared>, heading: String, remarks: Vec<String>) -> Result<Findings> {
    let mut columns = Vec::new();
    for (side, suffix) in ["a", "b"].into_iter().enumerate() {
        let count = |name: &str, value: fn(&Estimate) -> u64| {
            listing.column(&format!("{name}_{suffix}"), |row| {
                row.sides[side].as_ref().map(value)
            })
        };
        columns.extend([
            count("runs", |estimate| estimate.runs),
            count("failed_runs", |estimate| estimate.failed_runs),
            count("runs_with_hits", |estimate| estimate.runs_with_hits),
            listing.column(&format!("rate_{suffix}"), |row| row.rate(side)),
        ]);
    }
    columns.extend([
        listing.column("ratio", |row| row.ratio.ratio),
        listing.column("ratio_low", |row| Some(row.ratio.interval?.low)),
        listing.column("ratio_high", |row| Some(row.ratio.interval?.high)),
        listing.column("p_value", |row| row.p_value),
        listing.column("p_adjusted", |row| row.p_adjusted),
        listing.column("change", Compared::change),
        listing.column("status", |row| row.ratio.status.name()),
    ]);
    let rate_of = |row: &Compared, side: usize| {
        let is_event = row.sides[side]
            .as_ref()
            .is_some_and(|estimate| estimate.visits.is_none());
        or_blank(row.rate(side), |value| {
            rate(value) + if is_event { " a run" } else { "" }
        })
    };
    let overview = listing.overview(
        heading,
        &[
            ("rate in A", Right, &|row| rate_of(row, 0)),
            ("rate in B", Right, &|row| rate_of(row, 1)),
            ("B / A", Right, &|row| or_blank(row.ratio.ratio, ratio)),
            ("95% interval", Right, &|row| {
                or_blank(row.ratio.interval, |ends| between(ends, ratio))
            }),
            ("p-value", Right, &|row| {
                or_blank(row.p_adjusted, |p| row.show_p_value(p))
            }),
            ("reading", Left, &Compared::reading),
        ],
        remarks,
    );
    Ok(Findings {
        table: listing.table(columns)?,
        overview,
    })
}

fn ratio(ratio: f64) -> String {
    significant(ratio, 3)
}

impl Compared {
    /// For an event, the hits in a run.
    fn rate(&self, side: usize) -> Option<f64> {
        let estimate = self.sides[side].as_ref()?;
        if estimate.visits.is_some() {
            estimate.rate()
        } else {
            estimate.hits_per_run()
        }
    }

    pub fn is_flagged(&self) -> bool {
        self.p_adjusted.is_some_and(|p| p <= ALPHA)
    }

    fn change(&self) -> &'static str {
        match self.p_adjusted {
            None => "untested",
            Some(_) if !self.is_flagged() => "unclear",
            Some(_) if self.ratio.ratio < Some(1.0) => "lower",
            Some(_) => "higher",
        }
    }

    /// A p-value at the floor is still only a bound once it is corrected.
    fn show_p_value(&self, adjusted: f64) -> String {
        match self.p_value == Some(MIN_P_VALUE) {
            true => format!("< {}", significant(adjusted, 2)),
            false => p_value(adjusted),
        }
    }

    pub fn reading(&self) -> String {
        let factor = |factor: f64| {
            format!(
                "{} in B, by a factor of at least {}",
                self.change(),
                ratio(factor)
            )
        };
        let words = match (&self.sides, self.ratio.status, self.ratio.interval) {
            ([None, None], ..) => "in neither",
            ([None, _], ..) => "only in B",
            ([_, None], ..) => "only in A",
            _ if self.rate(0).or(self.rate(1)).is_none() => "never reached",
            _ if self.rate(0).is_none() => "never reached in A",
            _ if self.rate(1).is_none() => "never reached in B",
            (_, RatioStatus::TooFewRuns, _) => "too few runs to compare",
            (_, RatioStatus::NoHits, _) => "no hits in either",
            (_, RatioStatus::IdenticalRuns, _) => "no test: every run of a side is the same",
            (.., Some(ends)) if self.is_flagged() => return factor(ends.low.max(1.0 / ends.high)),
            _ => "no clear change",
        };
        words.to_owned()
    }
}
