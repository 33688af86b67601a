//! A comparison as tables, and in words.

use branchstat_base::error::listed;
use branchstat_base::format::{count, counted, or_blank, rate, significant};
use branchstat_stats::{Estimate, MIN_P_VALUE, RatioStatus};
use polars::prelude::*;

use super::pairing::Pairing;
use super::records::Recorded;
use super::row::{Change, Compared, Doubt, Pair};
use super::sides::Sides;
use crate::analysis::answers::{Answers, Field, Line};
use crate::report::text::format::{between, p_value};
use crate::report::text::overview::Align::{Left, Right};
use crate::report::text::overview::Findings;
use crate::report::text::reading::{proviso, unfinished};
use crate::{Result, Results};

/// The remarks name so many of the runs that got worse, for so many rows.
const MAX_RUNS_NAMED: usize = 3;
const MAX_ROWS_NAMED: usize = 10;

pub(super) fn findings(
    sides: &Sides,
    pairing: &Pairing,
    listing: &Answers<Compared>,
    records: &Answers<Recorded>,
) -> Result<Findings> {
    let heading = match sides.each.map(|side| &side.manifest.name) {
        [a, b] if a == b => format!("{a}: B against A"),
        [a, b] => format!("{b} (B) against {a} (A)"),
    };
    let frequency = |row: &Compared, side: usize| {
        let is_event = row.sides[side]
            .as_ref()
            .is_some_and(|side| side.visits.is_none());
        or_blank(row.frequency(side), |value| {
            rate(value) + if is_event { " a run" } else { "" }
        })
    };
    let signs = |[lower, higher]: [u64; 2]| format!("{}, {}", count(lower), count(higher));
    let of_sites: [Field<Compared>; _] = [
        ("rate in A", Right, &|row| frequency(row, 0)),
        ("rate in B", Right, &|row| frequency(row, 1)),
        ("B / A", Right, &|row| or_blank(row.ratio.ratio, ratio)),
        ("95% interval", Right, &|row| {
            or_blank(row.ratio.interval, |ends| between(ends, ratio))
        }),
        ("p-value", Right, &|row| {
            or_blank(row.p_adjusted, |p| row.show_p_value(p))
        }),
        ("runs lower, higher", Right, &|row| {
            or_blank(row.signs(), signs)
        }),
        ("reading", Left, &Compared::reading),
    ];
    let mean = |row: &Recorded, side: usize| {
        or_blank(row.means[side], |mean| {
            format!("mean {}", significant(mean, 4))
        })
    };
    let of_records: [Field<Recorded>; _] = [
        ("", Right, &|row| mean(row, 0)),
        ("", Right, &|row| mean(row, 1)),
        ("", Right, &|_| String::new()),
        ("", Right, &|_| String::new()),
        ("", Right, &|row| or_blank(row.p_adjusted, p_value)),
        ("", Right, &|row| or_blank(row.signs, signs)),
        ("", Left, &Recorded::reading),
    ];
    let mut overview = listing.overview(heading, &of_sites, remarks(sides, pairing, listing)?);
    overview.rows.extend(
        records
            .overview(String::new(), &of_records, Vec::new())
            .rows,
    );
    let column_of_signs = overview.columns.len() - 2;
    if overview
        .rows
        .iter()
        .all(|row| row[column_of_signs].is_empty())
    {
        overview.columns.remove(column_of_signs);
        overview
            .rows
            .iter_mut()
            .for_each(|row| drop(row.remove(column_of_signs)));
    }
    Ok(Findings {
        table: table(listing)?,
        overview,
    })
}

fn table(listing: &Answers<Compared>) -> Result<DataFrame> {
    let count = |name: &str, side: usize, value: fn(&Estimate) -> u64| {
        let name = format!("{name}_{}", ["a", "b"][side]);
        listing.column(&name, |row| row.sides[side].as_ref().map(value))
    };
    let mut columns = Vec::new();
    for (side, rate) in ["rate_a", "rate_b"].into_iter().enumerate() {
        columns.extend([
            count("runs", side, |estimate| estimate.runs),
            count("failed_runs", side, |estimate| estimate.failed_runs),
            count("runs_with_hits", side, |estimate| estimate.runs_with_hits),
            listing.column(rate, |row| row.frequency(side)),
        ]);
    }
    columns.extend([
        listing.column("ratio", |row| row.ratio.ratio),
        listing.column("ratio_low", |row| Some(row.ratio.interval?.low)),
        listing.column("ratio_high", |row| Some(row.ratio.interval?.high)),
        listing.column("p_value", |row| row.p_value),
        listing.column("p_adjusted", |row| row.p_adjusted),
        listing.column("change", |row| row.change.name()),
        listing.column("status", Compared::status),
        listing.column("pairs", |row| row.pairs),
        listing.column("runs_lower", |row| Some(row.signs()?[0])),
        listing.column("runs_higher", |row| Some(row.signs()?[1])),
    ]);
    listing.table(columns)
}

pub(super) fn worse_runs(listing: &Answers<Compared>, sides: &[Results; 2]) -> Result<DataFrame> {
    let lines = listing.lines.iter().flat_map(
        |&Line {
             group,
             site,
             ref answer,
         }| {
            let is_event = listing.sites[site].is_event;
            answer.worse().iter().map(move |&pair| Line {
                group,
                site,
                answer: (pair, is_event),
            })
        },
    );
    let worse = Answers {
        groups: listing.groups.clone(),
        sites: listing.sites.clone(),
        lines: lines.collect(),
    };
    let described = |side: usize, name: &str| {
        let rows = Vec::from_iter(worse.answers().map(|(pair, _)| pair[side].0 as IdxSize));
        Ok::<_, crate::Error>(sides[side].runs.whole()?.column(name)?.take_slice(&rows)?)
    };
    let mut columns = vec![
        described(0, "run")?.with_name("run_a".into()),
        described(1, "run")?.with_name("run_b".into()),
        described(1, "seed")?,
    ];
    for (side, suffix) in ["a", "b"].into_iter().enumerate() {
        columns.extend([
            worse.column(&format!("hits_{suffix}"), |(pair, _)| pair[side].1.hits),
            worse.column(&format!("visits_{suffix}"), |(pair, is_event)| {
                (!is_event).then_some(pair[side].1.visits)
            }),
        ]);
    }
    let mut table = worse.table(columns)?;
    for name in sides[1].parameters() {
        if table.column(name).is_err() {
            table.with_column(described(1, name)?)?;
        }
    }
    Ok(table)
}

fn remarks(sides: &Sides, pairing: &Pairing, listing: &Answers<Compared>) -> Result<Vec<String>> {
    let [a, b] = sides.each;
    let mut remarks = vec![format!("A has {}. B has {}.", a.headline()?, b.headline()?)];
    if !sides.unshared.is_empty() {
        remarks.push(format!(
            "They have no value of {} in common.",
            listed(&sides.unshared)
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
    if listing
        .answers()
        .any(|row| row.doubt == Some(Doubt::FailedRuns))
    {
        remarks.push("To accept the failed runs as they are, use `--allow-failed`, or `allow_failed` in Rust.".to_owned());
    }
    match sides.unbalanced.is_empty() {
        true => remarks.extend(a.grouping_remark().or(b.grouping_remark()).filter(|_| sides.both.grouping.is_none())),
        false => remarks.push(format!(
            "One side has values of {} that the other lacks. To compare like with like, use `--by`, or `by` in Rust.",
            listed(&sides.unbalanced)
        )),
    }
    if listing.answers().any(|row| row.pairs.is_some()) {
        let is_partial = |row: &Compared| {
            row.pairs
                .is_some_and(|pairs| row.sides.iter().flatten().any(|side| side.draws > pairs))
        };
        let rest = if listing.answers().any(is_partial) {
            ", and leave out the runs with no partner"
        } else {
            ""
        };
        remarks.push(format!("They share seeds or samples, so ratios and tests are of the pairs with the same input{rest}."));
    }

    let ((_, is_finished), (ids_of_b, _)) = (sides.both.outcomes()?, b.outcomes()?);
    let broken = pairing
        .all_runs()
        .filter(|&[a, b]| is_finished[a as usize] && !is_finished[b as usize]);
    let broken = Vec::from_iter(broken.map(|[_, b]| ids_of_b[b as usize - sides.start_of_b()]));
    if !broken.is_empty() {
        let runs = first_few(broken.iter().map(|run| format!("run {run}")));
        remarks.push(format!(
            "{} finished in A and failed in B: {runs}.",
            counted(broken.len() as u64, "run")
        ));
    }
    let mut worse = Vec::from_iter(
        listing
            .lines
            .iter()
            .filter(|line| !line.answer.worse().is_empty()),
    );
    worse.sort_by_key(|line| line.answer.change != Change::Higher);
    remarks.extend(worse.iter().take(MAX_ROWS_NAMED).map(|line| {
        let pair = |&[(_, a), (run, b)]: &Pair| {
            format!(
                "run {} ({} to {} hits)",
                ids_of_b[run as usize],
                count(a.hits),
                count(b.hits)
            )
        };
        let group = Some(listing.groups.describe(line.group)).filter(|group| !group.is_empty());
        format!(
            "Worse in B at `{}`{}: {}.",
            listing.sites[line.site].name,
            or_blank(group, |group| format!(" with {group}")),
            first_few(line.answer.worse().iter().map(pair))
        )
    }));
    if worse.len() > MAX_ROWS_NAMED
        || worse
            .iter()
            .any(|line| line.answer.worse().len() > MAX_RUNS_NAMED)
    {
        remarks.push(
            "`--worse FILE`, or `worse_runs` in Rust, lists every run that got worse.".to_owned(),
        );
    }
    remarks.push(
        "P-values are corrected for the number of rows, and each interval is for its own row. \
         \"No clear change\" does not mean equal: see the interval."
            .to_owned(),
    );
    Ok(remarks)
}

fn first_few(items: impl ExactSizeIterator<Item = String>) -> String {
    let more = items.len().saturating_sub(MAX_RUNS_NAMED) as u64;
    let more = (more > 0).then(|| format!("and {} more", count(more)));
    Vec::from_iter(items.take(MAX_RUNS_NAMED).chain(more)).join(", ")
}

fn ratio(ratio: f64) -> String {
    significant(ratio, 3)
}

impl Compared {
    fn worse(&self) -> &[Pair] {
        self.paired_runs.as_ref().map_or(&[], |(_, worse)| worse)
    }

    fn signs(&self) -> Option<[u64; 2]> {
        let (lower, worse) = self.paired_runs.as_ref()?;
        Some([*lower, worse.len() as u64])
    }

    fn status(&self) -> &'static str {
        match self.doubt {
            Some(Doubt::FailedRuns) => "failed_runs",
            Some(Doubt::MissingRuns) => "missing_runs",
            Some(Doubt::UnlikeInputs) => "unlike_inputs",
            Some(Doubt::Ambiguous) => "ambiguous",
            None => self.ratio.status.name(),
        }
    }

    /// A p-value at the floor is still only a bound once it is corrected.
    fn show_p_value(&self, adjusted: f64) -> String {
        match self.p_value == Some(MIN_P_VALUE) {
            true => format!("< {}", significant(adjusted, 2)),
            false => p_value(adjusted),
        }
    }

    /// Whether the ratio is that of the finished runs only, and could be far from that of all.
    pub fn is_in_doubt(&self) -> bool {
        self.doubt.is_some()
    }

    pub fn reading(&self) -> String {
        let is_exact = self.ratio.status == RatioStatus::Exact;
        let words = match (&self.sides, self.ratio.status, self.ratio.interval) {
            _ if self.doubt == Some(Doubt::Ambiguous) => {
                "ambiguous: its function has the same text several times, and an edit hides which is which"
            }
            _ if self.doubt == Some(Doubt::UnlikeInputs) => {
                "no verdict: one side has inputs that the other lacks"
            }
            (sides, ..) if self.doubt.is_some() => {
                let named = sides.iter().zip(["A", "B"]);
                let causes = named.filter_map(|(side, name)| {
                    Some(format!("in {name} {}", unfinished(side.as_ref()?)?))
                });
                return format!("no verdict: {}", Vec::from_iter(causes).join("; "));
            }
            ([None, None], ..) => "in neither",
            ([None, _], ..) => "only in B",
            ([_, None], ..) => "only in A",
            _ if self.frequency(0).or(self.frequency(1)).is_none() => "never reached",
            _ if self.frequency(0).is_none() => "never reached in A",
            _ if self.frequency(1).is_none() => "never reached in B",
            (_, RatioStatus::TooFewRuns, _) => "too few runs to compare",
            (_, RatioStatus::NoHits, _) => "no hits in either",
            (_, RatioStatus::IdenticalRuns, _) => "no test: every run of a side is the same",
            (.., Some(ends)) if self.change.is_flagged() => {
                let factor = ratio(ends.low.max(1.0 / ends.high));
                let bound = if is_exact { "exactly" } else { "at least" };
                let proviso = or_blank(
                    (self.unknown_runs > 0).then_some(self.unknown_runs),
                    proviso,
                );
                return format!(
                    "{} in B, by a factor of {bound} {factor}{proviso}",
                    self.change.name()
                );
            }
            _ if self.unknown_runs > 0 => {
                return format!(
                    "no clear change, leaving out {}",
                    counted(self.unknown_runs, "unfinished run")
                );
            }
            _ if is_exact => "exactly the same",
            _ => "no clear change",
        };
        words.to_owned()
    }
}

impl Recorded {
    fn reading(&self) -> String {
        let words = match (self.means, self.change) {
            ([None, _], _) => "only in B",
            ([_, None], _) => "only in A",
            (_, Change::Untested) => "no verdict, as runs failed or are missing",
            (_, Change::Unclear) => "no clear change",
            (_, Change::Lower) => "lower in B",
            (_, Change::Higher) => "higher in B",
        };
        format!("a recorded number: {words}")
    }
}
