//! Whether rates rise or fall along a parameter, a recorded number or the steps.

pub(crate) mod stratum;

use branchstat_base::invalid;
use polars::prelude::DataFrame;
use stratum::{SiteTrend, Stratum};

use super::answers::Answers;
use super::unfinished::Unfinished;
use crate::Result;
use crate::results::{Key, Results, Tallies};

pub(crate) struct Trends {
    /// The name of the key.
    pub along: String,
    /// Its groups are the strata: the combinations of the other keys.
    pub sites: Answers<SiteTrend>,
    pub unfinished: Unfinished,
}

impl Trends {
    pub fn of(results: &Results, along: &str) -> Result<Self> {
        let mut key = Key::of(results, along)?;
        let name = key.name().to_owned();
        if results.is_text(&name) {
            return Err(invalid!(
                "`{name}` is text, which has no order. Group by it instead"
            ));
        } else if key.is_of_run && results.parse_key(along)?.1.is_none() {
            // The test takes ranks, so bins would only lose power.
            key = Key::of(results, &format!("{name}:all"))?;
        }
        let positions = key.levels.positions()?;
        let mut keys = results.keys_without(&[&name])?;
        let level_of_run = match key.is_of_run {
            true => Some(key.codes),
            false => {
                keys.push(key);
                None
            }
        };

        let tallies = Tallies::of(results, &keys)?;
        let (strata, spans) = tallies.strata(level_of_run.is_none());
        let unfinished = Unfinished::of(results)?;
        let test = |stratum: usize, site| {
            let stratum = Stratum {
                tallies: &tallies,
                groups: spans[stratum].clone(),
                site,
                level_of_run: level_of_run.as_deref(),
                positions: &positions,
            };
            stratum.test(&unfinished)
        };
        let mut sites = Answers::new(
            &strata,
            &tallies.sites,
            tallies.group_sites_in(&spans),
            test,
        );
        for (site, adjusted) in sites.with_adjusted_p_values(SiteTrend::p_value) {
            site.conclude(adjusted);
        }
        Ok(Self {
            along: name,
            sites,
            unfinished,
        })
    }

    pub fn to_table(&self) -> Result<DataFrame> {
        let sites = &self.sites;
        sites.table(vec![
            sites.column("rate_first", |row| row.ends[0]),
            sites.column("rate_last", |row| row.ends[1]),
            sites.column("slope", |row| Some(row.trend?.slope)),
            sites.column("p_value", |row| row.p_adjusted.and(row.p_value())),
            sites.column("p_adjusted", |row| row.p_adjusted),
            sites.column("direction", |row| row.direction().name()),
        ])
    }
}
