//! Automatic probes make hundreds of sites. This puts the telling ones first, and folds the dull.

use branchstat_base::error::listed;
use branchstat_base::format::{counted, or_blank};
use branchstat_stats::Estimate;
use indexmap::{IndexMap, IndexSet};

use super::summary::Summary;
use crate::Result;
use crate::report::text::overview::{Align, Overview};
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
    pub fn of(place: &SiteRow, estimate: &Estimate) -> Self {
        let (hits, visits) = with_failed_runs(estimate);
        match (place.kind, hits, visits) {
            (_, _, Some(0)) => Self::Unreached,
            _ if place.is_guard => Self::Guard,
            ("nonfinite", 0, _) => Self::Finite,
            ("nonfinite", _, _) => Self::Nonfinite,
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
    /// With automatic sites, orders each group's sites by their standing and then their rarer side.
    pub(crate) fn ranked(mut self, results: &Results) -> Result<Self> {
        let places = results.site_rows()?;
        if places.iter().any(SiteRow::is_automatic) {
            self.lines.sort_by_cached_key(|line| {
                let estimate = &line.answer.estimate;
                // The bits of numbers from 0 up are in their order.
                let rarity = rarer_side(estimate).to_bits();
                (
                    line.group,
                    SiteRank::of(&places[line.site], estimate),
                    rarity,
                )
            });
        }
        Ok(self)
    }

    /// An automatic site's name has no line, so that it survives edits. A reader wants one.
    pub(crate) fn add_lines(&self, results: &Results, overview: &mut Overview) -> Result<()> {
        let (places, after_site) = (results.site_rows()?, self.groups.keys.len() + 1);
        if places.iter().any(SiteRow::is_automatic) {
            let columns = [
                ("line".to_owned(), Align::Right),
                ("kind".to_owned(), Align::Left),
            ];
            overview.columns.splice(after_site..after_site, columns);
            for (row, line) in overview.rows.iter_mut().zip(&self.lines) {
                let SiteRow { line, kind, .. } = places[line.site];
                let line = or_blank((line > 0).then_some(line), |line| line.to_string());
                row.splice(after_site..after_site, [line, kind.to_owned()]);
            }
        }
        Ok(())
    }

    /// Takes out the automatic sites that have nothing to show in any group, and says what they were.
    pub(crate) fn fold(&mut self, results: &Results) -> Result<Vec<String>> {
        let places = results.site_rows()?;
        let mut best = vec![SiteRank::Unreached; places.len()];
        for line in &self.lines {
            let standing = SiteRank::of(&places[line.site], &line.answer.estimate);
            best[line.site] = best[line.site].min(standing);
        }
        // With no finished run, nothing is known to be dull.
        let has_runs = self.answers().any(|row| row.estimate.runs > 0);
        let is_folded =
            |site: usize| has_runs && places[site].is_automatic() && best[site] >= SiteRank::Finite;
        self.lines.retain(|line| !is_folded(line.site));

        let folded = |standing| {
            let sites = (0..places.len()).filter(|&site| is_folded(site) && best[site] == standing);
            Some(Vec::from_iter(sites.map(|site| &places[site])))
                .filter(|places| !places.is_empty())
        };
        let so_many = |places: &[&SiteRow], noun| counted(places.len() as u64, noun);
        let unfinished = results.failures()?.0 + results.missing_runs();
        let doubt = (unfinished > 0).then(|| counted(unfinished, "failed or missing run"));
        let remarks = [
            folded(SiteRank::Finite).map(|places| {
                let operations = so_many(&places, "operation");
                match &doubt {
                    Some(runs) => format!("Not shown: {operations} with no hits so far; {runs} could hide a NaN there."),
                    None => format!("Not shown: {operations} where no NaN or infinity was born."),
                }
            }),
            folded(SiteRank::Guard).map(|places| {
                format!(
                    "Not shown: {}, such as `{}`.",
                    so_many(&places, "thread-index guard"),
                    places[0].text
                )
            }),
            folded(SiteRank::Unreached).map(|places| {
                let (sites, lines) = (so_many(&places, "site"), by_function(&places));
                match &doubt {
                    Some(runs) => format!("Not seen to be reached, though {runs} could have: {sites}, in {lines}."),
                    None => format!("Never reached: {sites}, in {lines}."),
                }
            }),
            results.unprobed_remark()?,
        ];
        Ok(remarks.into_iter().flatten().collect())
    }
}

impl Results {
    fn unprobed_remark(&self) -> Result<Option<String>> {
        let missed = self.missed()?;
        let blocked = missed
            .iter()
            .filter(|candidate| candidate.obstacle.is_some());
        let lines: IndexSet<_> = blocked
            .clone()
            .map(|c| format!("{}:{}", c.file, c.line))
            .collect();
        let (blocked, all) = (blocked.count() as u64, missed.len() as u64);
        let parts = [
            (blocked > 0).then(|| {
                format!(
                    "Could not be probed: {}, at {}.",
                    counted(blocked, "place"),
                    listed(lines)
                )
            }),
            (all > blocked).then(|| {
                format!(
                    "Not in the compiled kernels: {}.",
                    counted(all - blocked, "place")
                )
            }),
            (all > 0).then(|| "`unprobed` lists them, with reasons.".to_owned()),
        ];
        let parts: Vec<_> = parts.into_iter().flatten().collect();
        Ok((all > 0).then(|| parts.join(" ")))
    }
}

/// As in `heat.cu:step (12, 15)`.
fn by_function(places: &[&SiteRow]) -> String {
    let mut functions = IndexMap::<_, IndexSet<_>>::new();
    for place in places {
        let lines = functions.entry((place.file, place.function)).or_default();
        lines.insert(place.line.to_string());
    }
    listed(functions.into_iter().map(|((file, function), lines)| {
        format!("{file}:{function} ({})", Vec::from_iter(lines).join(", "))
    }))
}
