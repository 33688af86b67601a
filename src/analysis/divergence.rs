//! Warps and their splitting, seen as ordinary counts.

use branchstat_base::format::counted;
use branchstat_base::invalid;
use polars::prelude::*;

use crate::Result;
use crate::results::Results;

impl Results {
    /// Whether the experiment counted the warps that split.
    pub fn has_divergence(&self) -> bool {
        let has_warps = |piece: Result<DataFrame>| {
            piece.is_ok_and(|piece| piece["warp_visits"].null_count() < piece.height())
        };
        self.counts.layout().column("warp_visits").is_ok()
            && self.counts.pieces(&["warp_visits"]).any(has_warps)
    }

    /// The same results with warps in place of threads: a visit is a warp reaching a site, and a hit
    /// one whose lanes went both ways. Every summary, plot and comparison works on them.
    pub fn divergence(&self) -> Result<Self> {
        if !self.has_divergence() {
            return Err(invalid!(
                "these results have no divergence; run with `--divergence` or `Experiment::divergence`"
            ));
        }
        // After a merge some runs may have counted no warps, which is not to say that none split.
        let mut has_warps = PlHashMap::<u64, bool>::default();
        for piece in self.counts.pieces(&["run", "divergent_warps"]) {
            let piece = piece?;
            let warps = piece["divergent_warps"].u64()?.iter();
            for (run, warps) in piece["run"].u64()?.into_no_null_iter().zip(warps) {
                *has_warps.entry(run).or_default() |= warps.is_some();
            }
        }
        let is_known = |table: &DataFrame| {
            let runs = table["run"].u64()?.into_no_null_iter();
            Ok(runs
                .map(|run| has_warps.get(&run) != Some(&false))
                .collect())
        };
        let (runs, records) = (
            self.runs.filtered(is_known)?,
            self.records.filtered(is_known)?,
        );
        let left_out = self.runs.height() - runs.height();

        let mut counts = self
            .counts
            .filtered(|piece| Ok(piece["divergent_warps"].is_not_null()))?
            .whole()?
            .clone();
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
        let mut warps = Self {
            sites,
            witnesses: self.witnesses.layout().clear().into(),
            counts: counts.into(),
            runs,
            records,
            ..self.clone()
        };
        if left_out > 0 {
            let runs = counted(left_out as u64, "run");
            warps
                .manifest
                .notes
                .push(format!("Left out {runs} that counted no warps."));
        }
        warps.manifest.count_warps();
        Ok(warps)
    }
}
