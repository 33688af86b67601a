//! Warps and their splitting, seen as ordinary counts.

use polars::prelude::*;

use super::Results;
use super::format::counted;
use crate::Result;
use crate::error::invalid;

impl Results {
    /// Whether the experiment counted the warps that split.
    pub fn has_divergence(&self) -> bool {
        let column = self.counts.column("warp_visits");
        column.is_ok_and(|warps| warps.null_count() < warps.len())
    }

    /// The same results with warps in place of threads: a visit is a warp reaching a site, and a hit
    /// one whose lanes went both ways. Every summary, plot and comparison works on them.
    pub fn divergence(&self) -> Result<Self> {
        if !self.has_divergence() {
            return Err(invalid!(
                "these results have no divergence; run with `--divergence` or `Experiment::divergence`"
            ));
        }
        let mut counts = self
            .counts
            .filter(&self.counts["divergent_warps"].is_not_null())?;
        for (from, to) in [("divergent_warps", "hits"), ("warp_visits", "visits")] {
            let column = counts.drop_in_place(from)?;
            counts.with_column(column.with_name(to.into()))?;
        }
        let named: PlHashSet<_> = counts["site"].str()?.iter().collect();
        let is_counted = self.sites["site"]
            .str()?
            .iter()
            .map(|site| named.contains(&site));
        let sites = self.sites.filter(&is_counted.collect())?;
        drop(named);
        let warps = Self {
            sites,
            witnesses: self.witnesses.clear(),
            counts,
            ..self.clone()
        };
        // After a merge some runs may have counted no warps, which is not to say that none split.
        let ids = |table: &DataFrame| {
            Ok::<_, PolarsError>(PlHashSet::from_iter(table["run"].u64()?.iter()))
        };
        let (with_counts, with_warps) = (ids(&self.counts)?, ids(&warps.counts)?);
        let is_known = self.runs["run"]
            .u64()?
            .iter()
            .map(|run| with_warps.contains(&run) || !with_counts.contains(&run));
        let mut warps = warps.with_runs(self.runs.filter(&is_known.collect())?)?;
        let left_out = self.runs.height() - warps.runs.height();
        if left_out > 0 {
            let runs = counted(left_out as u64, "run");
            warps
                .manifest
                .notes
                .push(format!("Left out {runs} that counted no warps."));
        }
        warps.manifest.name += " (split warps)";
        Ok(warps)
    }
}
