//! Trends in words.

use branchstat_base::format::or_blank;

use super::printout::Align::{Left, Right};
use super::printout::{Findings, Printout};
use super::remarks::{self, frequency, p_value};
use crate::Result;
use crate::analysis::trend::{Direction, SiteTrend, Trends};
use crate::phrases::{leaving_out, proviso, unfinished_runs};
use crate::results::Results;

const CAVEAT: &str =
    "P-values are corrected for the number of rows. The test can miss a peak in the middle.";

impl Results {
    /// Tests each site for a rate that rises or falls along a parameter, a recorded number or
    /// `step`, in each group of the other keys, and corrects for the number of tests.
    ///
    /// ```
    /// # use branchstat::prelude::*;
    /// # let results = ExperimentFile::read("kernels/quadratic.toml")?.run(&Device::cpu()?)?;
    /// let trends = results.trend("b_max")?.table();
    /// assert_eq!(trends["direction"].str()?.get(0), Some("rising"));
    /// # Ok::<(), Error>(())
    /// ```
    pub fn trend(&self, along: &str) -> Result<Findings> {
        let trends = Trends::of(self, along)?;
        let heading = format!("{}: trends along {}", self.manifest.name, trends.along);
        let end = |end: usize| move |row: &SiteTrend| frequency(row.ends[end], row.is_event);
        let printout = Printout::of_answers(heading, &trends.sites)
            .with_columns(
                trends.sites.answers(),
                &[
                    ("at the low end", Right, &end(0)),
                    ("at the high end", Right, &end(1)),
                    ("p-value", Right, &|row| or_blank(row.p_adjusted, p_value)),
                    ("reading", Left, &|row| reading(row, &trends)),
                ],
            )
            .with_remarks([CAVEAT.to_owned()])
            .with_remarks(remarks::failures_left_out(&trends.unfinished));
        let table = trends.to_table()?;
        Ok(Findings { table, printout })
    }
}

fn reading(row: &SiteTrend, trends: &Trends) -> String {
    let unknown = row.unknown.as_ref().map_or(0, |unknown| unknown.runs);
    match (row.direction(), &row.unknown) {
        (Direction::Untested, Some(it)) => {
            let runs = unfinished_runs(it.failed, it.failed_hits, trends.unfinished.missing);
            format!("no verdict: {}", runs.unwrap_or_default())
        }
        (Direction::Untested, None) => "too few runs or levels with visits to test".to_owned(),
        (Direction::Unclear, None) if row.has_no_hits => "no hits".to_owned(),
        (Direction::Unclear, _) => format!("no clear trend{}", leaving_out(unknown)),
        (clear, _) => format!("{} with {}{}", clear.name(), trends.along, proviso(unknown)),
    }
}
