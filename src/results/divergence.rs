//! Warps and their splitting, seen as ordinary counts.

use polars::prelude::*;

use super::Results;
use crate::Result;
use crate::error::invalid;

impl Results {
    /// Whether the experiment counted the warps that split.
    pub fn has_divergence(&self) -> bool {
        self.counts.column("warp_visits").is_ok()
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
        let counted: PlHashSet<_> = counts["site"].str()?.iter().collect();
        let is_counted = self.sites["site"]
            .str()?
            .iter()
            .map(|site| counted.contains(&site));
        let sites = self.sites.filter(&is_counted.collect())?;
        drop(counted);
        let mut warps = Self {
            sites,
            witnesses: self.witnesses.clear(),
            counts,
            ..self.clone()
        };
        warps.manifest.name += " (split warps)";
        Ok(warps)
    }
}
