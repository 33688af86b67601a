//! Ranks the hundreds of sites that automatic probes make, so that the telling ones come first.

use branchstat_source::SiteKind;
use branchstat_stats::Estimate;

use super::summary::Summary;
use crate::Result;
use crate::results::Results;
use crate::results::tables::sites::SiteRow;

/// What a site's counts say, the most telling first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum SiteRank {
    /// A NaN or an infinity was born, however often.
    Nonfinite,
    BothSides,
    OneSide,
    Finite,
    Guard,
    Unreached,
}

impl SiteRank {
    pub fn of(site: &SiteRow, estimate: &Estimate) -> Self {
        let (hits, visits) = with_failed_runs(estimate);
        match (site.kind, hits, visits) {
            (_, _, Some(0)) => Self::Unreached,
            _ if site.is_guard => Self::Guard,
            (SiteKind::Nonfinite, 0, _) => Self::Finite,
            (SiteKind::Nonfinite, _, _) => Self::Nonfinite,
            (_, hits, visits) if hits == 0 || visits == Some(hits) => Self::OneSide,
            _ => Self::BothSides,
        }
    }
}

/// The share of visits that went the less usual way.
pub(crate) fn rarer_side(estimate: &Estimate) -> f64 {
    match with_failed_runs(estimate) {
        (hits, Some(visits @ 1..)) => hits.min(visits - hits) as f64 / visits as f64,
        _ => 0.0,
    }
}

/// The hits and visits of all runs. The hit that matters most is often the last of its run.
pub(crate) fn with_failed_runs(estimate: &Estimate) -> (u128, Option<u128>) {
    let visits = estimate
        .visits
        .map(|visits| visits + estimate.failed_visits);
    (estimate.hits + estimate.failed_hits, visits)
}

impl Summary {
    /// If there are automatic sites, orders each group's sites by rank and then by their rarer side.
    pub fn ranked(mut self, results: &Results) -> Result<Self> {
        let sites = results.site_rows()?;
        if sites.iter().any(SiteRow::is_automatic) {
            self.rows.sort_by_cached_key(|row| {
                let estimate = &row.answer.estimate;
                // Floats that are not negative have the same order as their bits.
                let rarity = rarer_side(estimate).to_bits();
                (row.group, SiteRank::of(&sites[row.site], estimate), rarity)
            });
        }
        Ok(self)
    }

    /// Removes the automatic sites that have nothing to show in any group, and returns each of them
    /// with its best rank.
    pub fn fold<'a>(&mut self, sites: &'a [SiteRow<'a>]) -> Vec<(&'a SiteRow<'a>, SiteRank)> {
        let mut best = vec![SiteRank::Unreached; sites.len()];
        for row in &self.rows {
            let rank = SiteRank::of(&sites[row.site], &row.answer.estimate);
            best[row.site] = best[row.site].min(rank);
        }
        // With no finished run, nothing is known to be dull.
        let has_runs = self.answers().any(|row| row.estimate.runs > 0);
        let is_dull =
            |site: usize| has_runs && sites[site].is_automatic() && best[site] >= SiteRank::Finite;
        self.rows.retain(|row| !is_dull(row.site));
        let dull = (0..sites.len()).filter(|&site| is_dull(site));
        dull.map(|site| (&sites[site], best[site])).collect()
    }
}
