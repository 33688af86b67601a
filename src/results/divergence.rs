//! Divergent warps, seen as ordinary counts.

use branchstat_base::format::counted;
use branchstat_base::invalid;
use polars::prelude::*;

use crate::Result;
use crate::results::{Results, Unit};

impl Results {
    /// Whether the experiment counted divergent warps.
    pub fn has_divergence(&self) -> bool {
        // A piece that cannot be read may have them, and `divergence` then gives the error.
        let may_have_warps = |piece: Result<DataFrame>| {
            piece.map_or(true, |it| it["warp_visits"].null_count() < it.height())
        };
        self.counts.layout().column("warp_visits").is_ok()
            && (self.counts.height() == 0
                || self.counts.pieces(&["warp_visits"]).any(may_have_warps))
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
        let mut warps = self.clone();
        warps.runs = self.runs.filtered(is_known)?;
        warps.records = self.records.filtered(is_known)?;
        warps.witnesses = self.witnesses.layout().clear().into();
        warps.counts = (self.counts).filtered(|it| Ok(it["divergent_warps"].is_not_null()))?;

        let counts = warps.counts.whole_mut()?;
        for (from, to) in [("divergent_warps", "hits"), ("warp_visits", "visits")] {
            let column = counts.drop_in_place(from)?;
            counts.with_column(column.with_name(to.into()))?;
        }
        let named: PlHashSet<_> = counts["site"].str()?.iter().collect();
        let sites = self.sites["site"].str()?.iter();
        warps.sites = (self.sites).filter(&sites.map(|site| named.contains(&site)).collect())?;
        drop(named);

        let (left_out, manifest) = (self.run_count() - warps.run_count(), &mut warps.manifest);
        if left_out > 0 {
            let note = format!(
                "Left out {} that counted no warps.",
                counted(left_out, "run")
            );
            manifest.notes.push(note);
        }
        manifest.unit = Unit::Warps;
        manifest.name += Unit::Warps.suffix();
        Ok(warps)
    }
}
