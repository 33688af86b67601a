//! The two sides of a comparison as one table, so that both get the same groups and bins.

use std::ops::Range;

use branchstat_base::invalid;
use branchstat_stats::Estimate;
use polars::prelude::*;

use crate::analysis::duplicates::Counterpart;
use crate::analysis::unfinished::Unfinished;
use crate::results::group::draws::Design;
use crate::results::group::groups::Groups;
use crate::results::group::key::{Key, MAX_UNBINNED};
use crate::results::group::tallies::Tallies;
use crate::results::manifest::origins::ORIGIN;
use crate::results::merge::stack::{align, stack, text};
use crate::{Result, Results};

/// The key that tells the sides apart. No user's parameter can have this name.
pub(super) const SIDE: &str = "\0side";

pub(super) struct Sides<'a> {
    pub each: [&'a Results; 2],
    /// The runs of A, and then those of B.
    pub both: Results,
    /// The last key of these tallies is the side.
    pub tallies: Tallies,
    /// The groups that are compared like with like.
    pub strata: Groups,
    /// The groups of `tallies` in each stratum.
    pub spans: Vec<Range<usize>>,
    /// The swept parameters of which the sides have no value in common.
    pub unshared: Vec<String>,
    /// The parameters that are pooled over, although one side has values that the other lacks.
    pub unbalanced: Vec<String>,
    pub unfinished: [Unfinished; 2],
    /// The sites that each side has.
    probed: [PlHashSet<PlSmallStr>; 2],
    /// The automatic sites that cannot be told from others with the same text.
    ambiguous: PlHashSet<String>,
}

impl<'a> Sides<'a> {
    pub fn of(a: &'a Results, b: &'a Results) -> Result<Self> {
        if a.manifest.unit != b.manifest.unit {
            return Err(invalid!(
                "one side counts warps and the other threads; call `divergence` on both or neither"
            ));
        }
        let mut sides = [a.clone(), b.clone()];
        for (side, name) in sides.iter_mut().zip(["A", "B"]) {
            if side.runs.height() == 0 {
                return Err(invalid!("side {name} of the comparison has no runs"));
            }
            side.label(SIDE, text(name))?;
        }
        let ambiguous = name_duplicates_as_in(a, &mut sides[1])?;
        let names = |side: &Results| {
            let sites = side.site_names();
            sites.map(|sites| sites.into_iter().map(|site| site.name).collect())
        };
        let probed = [names(&sides[0])?, names(&sides[1])?];
        align(&mut sides)?;
        let mut both = stack(&sides)?;
        both.grouping = a.grouping.clone().or(b.grouping.clone());
        let (mut keys, mut unshared) = (both.keys_without(&[])?, Vec::new());
        if both.grouping.is_none() {
            let apart = keys.extract_if(.., |key| !is_shared(&key.codes, a.runs.height()));
            unshared.extend(apart.map(|key| key.name().to_owned()));
        }
        let unbalanced = unbalanced_parameters(&both, &keys, a.runs.height())?;
        keys.push(Key::of(&both, SIDE)?);

        let tallies = Tallies::of_sites(&both, &keys, 0..usize::MAX, &Design::of_both(a, b)?)?;
        let (strata, spans) = tallies.strata(true);
        let allowed = a.failures_allowed.max(b.failures_allowed);
        let unfinished = [Unfinished::of(a)?, Unfinished::of(b)?].map(|it| it.allowing(allowed));
        Ok(Self {
            each: [a, b],
            both,
            tallies,
            strata,
            spans,
            unshared,
            unbalanced,
            unfinished,
            probed,
            ambiguous,
        })
    }

    /// Each side's group in a stratum, if it has one.
    pub fn groups(&self, stratum: usize) -> [Option<usize>; 2] {
        let is_of = |side| move |&group: &usize| self.tallies.groups.last_level(group) == side;
        [0, 1].map(|side| self.spans[stratum].clone().find(is_of(side)))
    }

    /// `None` if the side lacks the site.
    pub fn estimate(&self, side: usize, group: usize, site: usize) -> Option<Estimate> {
        self.probed[side]
            .contains(&self.tallies.sites[site].name)
            .then(|| {
                let mut estimate = self.tallies.estimate(group, site);
                estimate.missing_runs = self.unfinished[side].missing;
                estimate
            })
    }

    /// The runs of a side's group that could have had any outcome.
    pub fn unknown_runs(&self, side: usize, group: usize) -> u64 {
        self.unfinished[side].unknown_runs(self.tallies.failed(group).len() as u64)
    }

    pub fn is_ambiguous(&self, site: usize) -> bool {
        self.ambiguous
            .contains(self.tallies.sites[site].name.as_str())
    }

    /// The row in `both` of B's first run.
    pub fn start_of_b(&self) -> usize {
        self.each[0].runs.height()
    }
}

/// Whether both sides have some value of a parameter. If not, it is what they differ in.
pub(super) fn is_shared(codes: &[u32], start_of_b: usize) -> bool {
    let (a, b) = codes.split_at(start_of_b);
    let levels: PlHashSet<_> = a.iter().collect();
    b.iter().any(|level| levels.contains(level))
}

/// The pooled parameters of which one side has values that the other lacks, which alone would make
/// the rates differ. A further column of a file counts as a sweep if it has few values, unless the
/// user has chosen the groups.
fn unbalanced_parameters(both: &Results, keys: &[Key], start_of_b: usize) -> Result<Vec<String>> {
    let may_hide_a_sweep = both.grouping.is_none() && !both.manifest.says_what_was_run();
    let mut unbalanced = Vec::new();
    for name in both.parameters() {
        let is_swept = both.manifest.swept.contains_key(name);
        let is_pooled =
            ![SIDE, ORIGIN].contains(&name) && keys.iter().all(|key| key.name() != name);
        if is_pooled && (is_swept || may_hide_a_sweep && !both.sampled_parameters().contains(&name))
        {
            let key = Key::unbinned(both, name)?;
            let (a, b) = key.codes.split_at(start_of_b);
            let [a, b] = [a, b].map(PlHashSet::from_iter);
            if (is_swept || key.levels.len() <= MAX_UNBINNED) && a != b && !a.is_disjoint(&b) {
                unbalanced.push(name.to_owned());
            }
        }
    }
    Ok(unbalanced)
}

/// Gives each duplicate site of B the name that it has in A, or else one that A lacks. Returns the
/// names of the sites that could not be matched.
fn name_duplicates_as_in(a: &Results, b: &mut Results) -> Result<PlHashSet<String>> {
    let (mut renamed, mut ambiguous) = (PlHashMap::default(), PlHashSet::default());
    for (duplicate, counterpart) in a.counterparts(b)? {
        let own = format!("{} (line {} of B)", duplicate.name, duplicate.line);
        let name = match counterpart {
            Counterpart::Same(name) => name,
            Counterpart::New => own,
            Counterpart::Ambiguous(candidates) => {
                ambiguous.extend(candidates.into_iter().chain([own.clone()]));
                own
            }
        };
        if name != duplicate.name {
            renamed.insert(duplicate.name, name);
        }
    }
    if !renamed.is_empty() {
        for table in [b.counts.whole_mut()?, &mut b.sites] {
            let names = table["site"].str()?.iter().flatten();
            let names = names.map(|name| renamed.get(name).map_or(name, String::as_str));
            let column = StringChunked::from_iter_values("site".into(), names).into_column();
            table.with_column(column)?;
        }
    }
    Ok(ambiguous)
}
