//! Two results against each other, site by site.

mod pairing;
pub(crate) mod records;
mod sides;
pub(crate) mod site;
mod tables;

use pairing::Pairing;
use polars::prelude::*;
use records::RecordComparison;
use sides::Sides;
use site::SiteComparison;

use super::answers::Answers;
use super::budget::Verdict;
use super::unfinished::Unfinished;
use crate::Result;
use crate::results::Results;
use crate::results::group::tallies::find_site;

/// How results B differ from results A. Printing it gives the answer in words.
#[derive(Clone)]
pub struct Comparison {
    table: DataFrame,
    pub(crate) sites: Answers<SiteComparison>,
    pub(crate) records: Answers<RecordComparison>,
    pub(crate) sides: [Results; 2],
    pub(crate) unfinished: [Unfinished; 2],
    /// See the fields of [`Sides`].
    pub(crate) unshared: Vec<String>,
    pub(crate) unbalanced: Vec<String>,
    /// The id of each run of B.
    pub(crate) ids_of_b: Vec<u64>,
    /// The ids of the runs of B that failed, and whose partner in A finished.
    pub(crate) newly_failed: Vec<u64>,
}

impl Comparison {
    /// A row for each group and site. `docs/results.md` lists the columns.
    pub fn table(&self) -> DataFrame {
        self.table.clone()
    }

    /// A row for each group and recorded number.
    pub fn records(&self) -> Result<DataFrame> {
        tables::of_records(&self.records)
    }

    /// A row for each site and pair of runs whose rate is higher in B, the greatest rise first.
    pub fn worse_runs(&self) -> Result<DataFrame> {
        tables::of_worse_runs(&self.sites, &self.sides)
    }

    /// For continuous integration: `Exceeded` if any rate is higher in B, `Undecided` if one could be
    /// and has no test, and otherwise `Held`.
    pub fn verdict(&self) -> Verdict {
        let verdicts = self.sites.answers().map(|row| row.verdict(false));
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
            if let Some(record) = recorded {
                verdicts.extend(self.records.at_site(record).map(RecordComparison::verdict));
            }
            let sites = match self.sides[0].sites_meant_by(name) {
                Ok(meant) => meant.into_iter().map(|it| it.site).collect(),
                Err(error) => match find_site(&self.sites.sites, name) {
                    Ok(only_in_b) => vec![only_in_b],
                    Err(_) if recorded.is_some() => continue,
                    Err(_) => return Err(error),
                },
            };
            let rows = sites.into_iter().flat_map(|site| self.sites.at_site(site));
            verdicts.extend(rows.map(|row| row.verdict(true)));
        }
        Ok(self.worst(verdicts.into_iter()))
    }

    /// The worst of these verdicts, or `Undecided` while newer runs are replacing either side.
    fn worst(&self, verdicts: impl Iterator<Item = Verdict>) -> Verdict {
        let is_current = !self.sides.iter().any(|side| side.is_being_replaced);
        verdicts
            .max()
            .filter(|_| is_current)
            .unwrap_or(Verdict::Undecided)
    }
}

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
        let all = sides.tallies.group_sites_in(&sides.spans);
        let compare = |stratum, site| SiteComparison::of(&sides, &pairing, stratum, site);
        let mut sites = Answers::new(&sides.strata, &sides.tallies.sites, all, compare);
        for (site, adjusted) in sites.with_adjusted_p_values(|row| row.p_value) {
            site.conclude(adjusted, &sides);
        }
        let (is_finished, ids_of_b) = (sides.both.outcomes()?.1, after.outcomes()?.0);
        let newly_failed = (pairing.all_runs())
            .filter(|&[a, b]| is_finished[a as usize] && !is_finished[b as usize])
            .map(|[_, b]| ids_of_b[b as usize - sides.start_of_b()]);
        Ok(Comparison {
            table: tables::of_sites(&sites)?,
            sites,
            records: records::compare(&sides, &pairing)?,
            sides: [self.clone(), after.clone()],
            newly_failed: newly_failed.collect(),
            ids_of_b,
            unfinished: sides.unfinished,
            unshared: sides.unshared,
            unbalanced: sides.unbalanced,
        })
    }
}
