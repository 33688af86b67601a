//! A comparison in words.

use branchstat_base::error::listed;
use branchstat_base::format::{count, counted, or_blank, significant};
use branchstat_stats::MIN_P_VALUE;

use super::printout::Align::{Left, Right};
use super::printout::{Printout, TextColumn, print_as};
use super::remarks::{self, frequency, p_value};
use crate::analysis::compare::Comparison;
use crate::analysis::compare::records::RecordComparison;
use crate::analysis::compare::site::{Change, Pair, SiteComparison, Withheld};
use crate::phrases::between;

/// The remarks name up to this many runs that got worse, for each of up to this many rows.
const MAX_RUNS_NAMED: usize = 3;
const MAX_ROWS_NAMED: usize = 10;

const CAVEAT: &str = "P-values are corrected for the number of rows, and each interval is for its \
    own row. \"No clear change\" does not mean equal: see the interval.";

print_as!(Comparison, |comparison| comparison.printout());

impl Comparison {
    /// A row for each group and site, and then for each group and recorded number.
    pub(crate) fn printout(&self) -> Printout {
        let ratio = |ratio| significant(ratio, 3);
        let signs = |[lower, higher]: [u64; 2]| format!("{}, {}", count(lower), count(higher));
        let rate_in = |side: usize| {
            move |row: &SiteComparison| {
                let is_event = row.sides[side]
                    .as_ref()
                    .is_some_and(|it| it.visits.is_none());
                frequency(row.frequency(side), is_event)
            }
        };
        let interval =
            |row: &SiteComparison| or_blank(row.ratio.interval, |ends| between(ends, ratio));
        let of_sites: [TextColumn<SiteComparison>; _] = [
            ("rate in A", Right, &rate_in(0)),
            ("rate in B", Right, &rate_in(1)),
            ("B / A", Right, &|row| or_blank(row.ratio.ratio, ratio)),
            ("95% interval", Right, &interval),
            ("p-value", Right, &adjusted_p_value),
            ("runs lower, higher", Right, &|row| {
                or_blank(row.signs(), signs)
            }),
            ("reading", Left, &SiteComparison::reading),
        ];
        let mean = |mean| format!("mean {}", significant(mean, 4));
        let of_records: [TextColumn<RecordComparison>; _] = [
            ("", Right, &|row| or_blank(row.means[0], mean)),
            ("", Right, &|row| or_blank(row.means[1], mean)),
            ("", Right, &|_| String::new()),
            ("", Right, &|_| String::new()),
            ("", Right, &|row| or_blank(row.p_adjusted, p_value)),
            ("", Right, &|row| or_blank(row.signs, signs)),
            ("", Left, &RecordComparison::reading),
        ];
        let records = Printout::of_answers(String::new(), &self.records)
            .with_columns(self.records.answers(), &of_records);
        let mut printout = Printout::of_answers(self.title(), &self.sites)
            .with_columns(self.sites.answers(), &of_sites)
            .with_remarks(self.remarks_on_sides())
            .with_remarks(self.remarks_on_pairs())
            .with_remarks([CAVEAT.to_owned()]);
        printout.rows.extend(records.rows);
        let of_signs = printout.columns.len() - 2;
        if printout.rows.iter().all(|row| row[of_signs].is_empty()) {
            printout.columns.remove(of_signs);
            for row in &mut printout.rows {
                row.remove(of_signs);
            }
        }
        printout
    }

    /// Says what each side ran, and where the two are not alike.
    fn remarks_on_sides(&self) -> Vec<String> {
        let ([a, b], [runs_a, runs_b]) = (&self.sides, self.headlines());
        let mut all = vec![format!("A has {runs_a}. B has {runs_b}.")];
        if !self.unshared.is_empty() {
            let unshared = listed(&self.unshared);
            all.push(format!("They have no value of {unshared} in common."));
        }
        let changes = a.manifest.changes(&b.manifest);
        all.extend(changes.map(|changes| format!("They differ in {changes}.")));
        for (name, unfinished) in ["A", "B"].iter().zip(&self.unfinished) {
            let failures = remarks::failures_left_out(unfinished);
            all.extend(failures.map(|remark| format!("{name}: {remark}")));
        }
        let mut sites = self.sites.answers();
        if sites.any(|row| row.withheld == Some(Withheld::FailedRuns)) {
            let remedy = "use `--allow-failed`, or `allow_failed` in Rust";
            all.push(format!("To accept the failed runs as they are, {remedy}."));
        }
        if !self.unbalanced.is_empty() {
            all.push(format!(
                "One side has values of {} that the other lacks. To compare like with like, use \
                 `--by`, or `by` in Rust.",
                listed(&self.unbalanced)
            ));
        } else if a.grouping.is_none() && b.grouping.is_none() {
            all.extend(remarks::grouping(a).or(remarks::grouping(b)));
        }
        all
    }

    /// Says whether runs were paired, and which of them got worse.
    fn remarks_on_pairs(&self) -> Vec<String> {
        let (sites, mut all) = (&self.sites, Vec::new());
        if sites.answers().any(|row| row.pairs.is_some()) {
            let rest = match sites.answers().any(SiteComparison::leaves_out_unpaired) {
                true => ", and leave out the runs with no partner",
                false => "",
            };
            all.push(format!(
                "They share seeds or samples, so ratios and tests are of the pairs with the same \
                 input{rest}."
            ));
        }
        if !self.newly_failed.is_empty() {
            let number = counted(self.newly_failed.len() as u64, "run");
            let runs = first_few(self.newly_failed.iter().map(|run| format!("run {run}")));
            all.push(format!("{number} finished in A and failed in B: {runs}."));
        }

        let mut worse = Vec::from_iter(&sites.rows);
        worse.retain(|row| !row.answer.worse().is_empty());
        worse.sort_by_key(|row| row.answer.change != Change::Higher);
        let pair = |&[(_, a), (run, b)]: &Pair| {
            let id = self.ids_of_b[run as usize];
            format!("run {id} ({} to {} hits)", count(a.hits), count(b.hits))
        };
        for row in worse.iter().take(MAX_ROWS_NAMED) {
            let (site, group) = (
                &sites.sites[row.site].name,
                sites.groups.describe(row.group),
            );
            let with = if group.is_empty() { "" } else { " with " };
            let runs = first_few(row.answer.worse().iter().map(pair));
            all.push(format!("Worse in B at `{site}`{with}{group}: {runs}."));
        }
        let most_runs = worse.iter().map(|row| row.answer.worse().len()).max();
        if worse.len() > MAX_ROWS_NAMED || most_runs > Some(MAX_RUNS_NAMED) {
            let remedy = "`--worse FILE`, or `worse_runs` in Rust";
            all.push(format!("{remedy}, lists every run that got worse."));
        }
        all
    }
}

/// A p-value at the floor is still only a bound once it is corrected.
fn adjusted_p_value(row: &SiteComparison) -> String {
    or_blank(row.p_adjusted, |adjusted| match row.p_value {
        Some(MIN_P_VALUE) => format!("< {}", significant(adjusted, 2)),
        _ => p_value(adjusted),
    })
}

fn first_few(items: impl ExactSizeIterator<Item = String>) -> String {
    let more = items.len().saturating_sub(MAX_RUNS_NAMED) as u64;
    let more = (more > 0).then(|| format!("and {} more", count(more)));
    Vec::from_iter(items.take(MAX_RUNS_NAMED).chain(more)).join(", ")
}

impl RecordComparison {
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
