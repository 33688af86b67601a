//! Whether rates rise or fall along a parameter, a recorded number or the steps.

mod stratum;

use branchstat_base::format::{counted, or_blank, rate};
use branchstat_base::invalid;
use branchstat_stats::holm;
use stratum::{Stratum, Tested};

use super::answers::Answers;
use crate::Result;
use crate::report::text::format::p_value;
use crate::report::text::overview::Align::{Left, Right};
use crate::report::text::overview::Findings;
use crate::report::text::reading::proviso;
use crate::results::Results;
use crate::results::group::key::Key;
use crate::results::group::tallies::Tallies;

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
        let mut key = Key::of(self, along)?;
        let name = key.name().to_owned();
        if self.is_text(&name) {
            return Err(invalid!(
                "`{name}` is text, which has no order. Group by it instead"
            ));
        } else if key.is_of_run && self.parse_key(along)?.1.is_none() {
            // The test takes ranks, so bins would only lose power.
            key = Key::of(self, &format!("{name}:all"))?;
        }
        let positions = key.levels.positions()?;
        let mut keys = self.keys_without(&[&name])?;
        let level_of_run = match key.is_of_run {
            true => Some(key.codes),
            false => {
                keys.push(key);
                None
            }
        };

        let tallies = Tallies::of(self, &keys)?;
        let (strata, spans) = match level_of_run {
            Some(_) => (tallies.groups.clone(), tallies.each_group()),
            None => tallies.groups.strata(),
        };
        let failures = self.failure_rule(0)?;
        let has_few_unknown = self.has_few_unknown_runs(failures)?;
        let test = |stratum: usize, site| {
            let stratum = Stratum {
                tallies: &tallies,
                groups: spans[stratum].clone(),
                site,
                level_of_run: level_of_run.as_deref(),
                positions: &positions,
                has_few_unknown,
            };
            stratum.test(failures)
        };
        let mut listing = Answers::new(&strata, &tallies.sites, tallies.places_in(&spans), test);
        let p_values: Vec<_> = listing
            .answers()
            .map(|row| Some(row.trend?.p_value))
            .collect();
        for (line, adjusted) in listing.lines.iter_mut().zip(holm(&p_values)) {
            line.answer.conclude(adjusted);
        }
        self.present_trends(&listing, &name)
    }

    fn present_trends(&self, listing: &Answers<Tested>, along: &str) -> Result<Findings> {
        let table = listing.table(vec![
            listing.column("rate_first", |row| row.ends[0]),
            listing.column("rate_last", |row| row.ends[1]),
            listing.column("slope", |row| Some(row.trend?.slope)),
            listing.column("p_value", |row| {
                row.p_adjusted.and(Some(row.trend?.p_value))
            }),
            listing.column("p_adjusted", |row| row.p_adjusted),
            listing.column("direction", Tested::direction),
        ])?;
        let end = |row: &Tested, end: usize| {
            or_blank(row.ends[end], |value| {
                rate(value) + if row.is_event { " a run" } else { "" }
            })
        };
        let words = |row: &Tested| match (row.direction(), &row.unfinished) {
            ("untested", Some(unfinished)) => format!("no verdict: {}", unfinished.words),
            ("unclear", Some(unfinished)) => {
                format!(
                    "no clear trend, leaving out {}",
                    counted(unfinished.runs, "unfinished run")
                )
            }
            (direction, Some(unfinished)) => {
                format!("{direction} with {along}{}", proviso(unfinished.runs))
            }
            ("untested", None) => "too few runs or levels with visits to test".to_owned(),
            ("unclear", _) if row.has_no_hits => "no hits".to_owned(),
            ("unclear", _) => "no clear trend".to_owned(),
            (direction, _) => format!("{direction} with {along}"),
        };
        let caveat = "P-values are corrected for the number of rows. The test can miss a peak in the middle.";
        let overview = listing.overview(
            format!("{}: trends along {along}", self.manifest.name),
            &[
                ("at the low end", Right, &|row| end(row, 0)),
                ("at the high end", Right, &|row| end(row, 1)),
                ("p-value", Right, &|row| or_blank(row.p_adjusted, p_value)),
                ("reading", Left, &words),
            ],
            [caveat.to_owned()]
                .into_iter()
                .chain(self.failure_remark()?)
                .collect(),
        );
        Ok(Findings { table, overview })
    }
}
