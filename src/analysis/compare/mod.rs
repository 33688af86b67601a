//! Two results against each other, site by site.

mod pairing;
mod present;
mod records;
mod row;
mod sides;

use branchstat_stats::holm;
use pairing::Pairing;
use polars::prelude::*;
use records::Recorded;
use row::Compared;
use sides::Sides;

use super::answers::Answers;
use super::budget::Verdict;
use crate::Result;
use crate::report::text::overview::{Findings, print_as};
use crate::results::Results;
use crate::results::group::tallies::find_site;

/// How results B differ from results A. Printing it gives the answer in words.
#[derive(Clone)]
pub struct Comparison {
    pub(crate) listing: Answers<Compared>,
    records: Answers<Recorded>,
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

    /// A row for each group and recorded number.
    pub fn records(&self) -> Result<DataFrame> {
        records::table(&self.records)
    }

    /// A row for each site and pair of runs whose rate is higher in B, the greatest rise first.
    pub fn worse_runs(&self) -> Result<DataFrame> {
        present::worse_runs(&self.listing, &self.sides)
    }

    /// For continuous integration: `Exceeded` if any rate is higher in B, `Undecided` if one could be
    /// and has no test, and otherwise `Held`.
    pub fn verdict(&self) -> Verdict {
        let verdicts = self.listing.answers().map(|row| row.verdict(false));
        self.worst(verdicts)
    }

    /// The same for these sites and recorded numbers alone, which both sides must then have.
    ///
    /// # Errors
    ///
    /// If neither side has one of the names.
    pub fn verdict_on(&self, names: &[impl AsRef<str>]) -> Result<Verdict> {
        let mut verdicts = Vec::new();
        for name in names.iter().map(AsRef::as_ref) {
            let recorded = find_site(&self.records.sites, name).ok();
            let lines = self
                .records
                .lines
                .iter()
                .filter(|line| Some(line.site) == recorded);
            verdicts.extend(lines.map(|line| line.answer.verdict()));
            let sites = match self.sides[0].sites_meant_by(name) {
                Ok(twins) => twins.into_iter().map(|twin| twin.site).collect(),
                Err(error) => match find_site(&self.listing.sites, name) {
                    Ok(only_in_b) => vec![only_in_b],
                    Err(_) if recorded.is_some() => continue,
                    Err(_) => return Err(error),
                },
            };
            let lines = self
                .listing
                .lines
                .iter()
                .filter(|line| sites.contains(&line.site));
            verdicts.extend(lines.map(|line| line.answer.verdict(true)));
        }
        Ok(self.worst(verdicts.into_iter()))
    }

    /// Results whose replacement is unfinished are not the ones that were meant.
    fn worst(&self, verdicts: impl Iterator<Item = Verdict>) -> Verdict {
        let is_current = !self.sides.iter().any(|side| side.is_being_replaced);
        verdicts
            .max()
            .filter(|_| is_current)
            .unwrap_or(Verdict::Undecided)
    }
}

print_as!(Comparison, |comparison| comparison.findings);

impl Results {
    /// The ratio of each rate in `after` (B) to the same rate here (A), with its interval and a
    /// test that is corrected for the number of sites and groups. Events compare hits in a run.
    /// Runs with the same seed and parameters are paired, and recorded numbers are compared too.
    ///
    /// ```
    /// # use branchstat::prelude::*;
    /// let version = |most: u64| Experiment::new("fit").runs(100).run(&Device::cpu()?, |sim| {
    ///     sim.add_counts("singular", sim.seed() % 1000 * most / 1000, 1_000_000)
    /// });
    /// let comparison = version(200)?.compare(&version(190)?)?;
    /// assert_eq!(comparison.table()["change"].str()?.get(0), Some("lower"));
    /// assert_eq!(comparison.verdict(), Verdict::Held);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If a side has no runs, or counts warps where the other counts threads.
    pub fn compare(&self, after: &Self) -> Result<Comparison> {
        let sides = Sides::of(self, after)?;
        let pairing = Pairing::of(&sides)?;
        let mut listing = Answers::new(
            &sides.strata,
            &sides.tallies.sites,
            sides.places(),
            |stratum, site| Compared::of(&sides, &pairing, stratum, site),
        );
        let p_values: Vec<_> = listing.answers().map(|row| row.p_value).collect();
        for (line, adjusted) in listing.lines.iter_mut().zip(holm(&p_values)) {
            line.answer.conclude(adjusted, &sides);
        }
        let records = records::compare(&sides, &pairing)?;
        Ok(Comparison {
            findings: present::findings(&sides, &pairing, &listing, &records)?,
            listing,
            records,
            headline: format!("A: {}; B: {}", self.headline()?, after.headline()?),
            sides: [self.clone(), after.clone()],
        })
    }
}
