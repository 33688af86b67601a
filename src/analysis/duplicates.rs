//! Duplicate sites: automatic sites that have the same text in one function.
//!
//! Their names differ only by a number, which an edit can shift. So a name alone does not say which
//! of them is meant, and a comparison matches them by the code around them.

use std::collections::BTreeMap;

use branchstat_base::invalid;
use branchstat_source::Context;
use indexmap::IndexMap;

use crate::Result;
use crate::results::Results;
use crate::results::group::tallies::find_site;
use crate::results::tables::sites::SiteRow;

#[derive(Clone)]
pub(crate) struct Duplicate {
    /// A row of `sites`.
    pub site: usize,
    pub name: String,
    pub line: u32,
    /// Its number among the duplicates, from 1, in the order of the source.
    number: u32,
}

/// What an automatic site of B is in A.
pub(crate) enum Counterpart {
    Same(String),
    New,
    /// The site may be any of these.
    Ambiguous(Vec<String>),
}

/// The name without its number, and the number.
fn split_number(name: &str) -> (&str, u32) {
    let numbered = name.rsplit_once(" #");
    numbered
        .and_then(|(stem, number)| Some((stem, number.parse().ok()?)))
        .unwrap_or((name, 1))
}

impl Duplicate {
    /// A name for this site alone, which stops matching when its function gains or loses a duplicate.
    pub fn full_name(&self, duplicates: &[Self]) -> String {
        let last = duplicates.last().map_or(1, |duplicate| duplicate.number);
        format!("{} #{} of {last}", split_number(&self.name).0, self.number)
    }
}

impl Results {
    /// The automatic sites by the name that they share, each family in the order of the source.
    fn families(&self) -> Result<IndexMap<String, Vec<Duplicate>>> {
        let mut families = IndexMap::<String, Vec<Duplicate>>::new();
        let sites = self.site_rows()?.into_iter().enumerate();
        for (site, row) in sites.filter(|(_, row)| row.is_automatic()) {
            let (stem, number) = split_number(row.name);
            let (name, line) = (row.name.to_owned(), row.line);
            let duplicate = Duplicate {
                site,
                name,
                line,
                number,
            };
            families.entry(stem.to_owned()).or_default().push(duplicate);
        }
        families
            .values_mut()
            .for_each(|duplicates| duplicates.sort_by_key(|duplicate| duplicate.number));
        Ok(families)
    }

    /// The sites that a name may mean: one, unless it has duplicates and is not a full name.
    pub(crate) fn sites_meant_by(&self, name: &str) -> Result<Vec<Duplicate>> {
        let short = name
            .rsplit_once(" of ")
            .filter(|(_, count)| count.parse::<u32>().is_ok());
        let stem = split_number(short.map_or(name, |(short, _)| short)).0;
        let duplicates = self.families()?.swap_remove(stem).unwrap_or_default();
        if short.is_some() && !duplicates.is_empty() {
            let meant = duplicates
                .iter()
                .find(|duplicate| duplicate.full_name(&duplicates) == name);
            return meant.map(|duplicate| vec![duplicate.clone()]).ok_or_else(|| {
                let lines = Vec::from_iter(duplicates.iter().map(|duplicate| duplicate.line.to_string()));
                invalid!(
                    "`{name}` is ambiguous: the sites with that text have changed, and are now on \
                     line {}. The first is `{}`",
                    lines.join(", "),
                    duplicates[0].full_name(&duplicates)
                )
            });
        } else if duplicates.len() > 1 {
            return Ok(duplicates);
        }
        let site = find_site(&self.site_names()?, name)?;
        let name = name.to_owned();
        Ok(vec![Duplicate {
            site,
            name,
            line: 0,
            number: 1,
        }])
    }

    /// Each site of `after` that has a duplicate on either side, with its counterpart in these results.
    pub(crate) fn counterparts(&self, after: &Self) -> Result<Vec<(Duplicate, Counterpart)>> {
        let (own, mut found) = (self.families()?, Vec::new());
        let sources = [Surroundings::of(self)?, Surroundings::of(after)?];
        for (stem, b) in after.families()? {
            let Some(a) = own.get(&stem).filter(|a| a.len() + b.len() > 2) else {
                continue;
            };
            let links = link([a, &b], &sources);
            let unlinked = (0..a.len()).filter(|&duplicate| !links.contains(&Some(duplicate)));
            let unlinked = Vec::from_iter(unlinked.map(|duplicate| a[duplicate].name.clone()));
            found.extend(
                b.into_iter()
                    .zip(links)
                    .map(|(duplicate, link)| match link {
                        Some(link) => (duplicate, Counterpart::Same(a[link].name.clone())),
                        None if unlinked.is_empty() => (duplicate, Counterpart::New),
                        None => (duplicate, Counterpart::Ambiguous(unlinked.clone())),
                    }),
            );
        }
        Ok(found)
    }
}

/// What results record of the source around their sites.
struct Surroundings<'a> {
    sites: Vec<SiteRow<'a>>,
    /// By file and line. `None` where modules disagree.
    contexts: BTreeMap<(&'a str, u32), Option<Context>>,
    /// The hash of each file, likewise.
    hashes: BTreeMap<&'a str, Option<&'a str>>,
}

impl<'a> Surroundings<'a> {
    fn of(results: &'a Results) -> Result<Self> {
        fn agreed<K: Ord, V: PartialEq + Copy>(
            all: impl Iterator<Item = (K, V)>,
        ) -> BTreeMap<K, Option<V>> {
            let mut agreed = BTreeMap::new();
            for (key, value) in all {
                agreed
                    .entry(key)
                    .or_insert(Some(value))
                    .take_if(|known| *known != value);
            }
            agreed
        }
        let sources = || results.manifest.all_sources();
        let candidates = sources().flat_map(|source| &source.candidates);
        let files = sources().flat_map(|source| &source.files);
        Ok(Self {
            sites: results.site_rows()?,
            contexts: agreed(
                candidates.filter_map(|it| Some(((it.file.as_str(), it.line), it.context?))),
            ),
            hashes: agreed(files.map(|(name, hash)| (name.as_str(), hash.as_str()))),
        })
    }

    fn context(&self, duplicate: &Duplicate) -> Option<Context> {
        *self
            .contexts
            .get(&(self.sites[duplicate.site].file, duplicate.line))?
    }

    fn file_hash(&self, duplicate: &Duplicate) -> Option<&'a str> {
        *self.hashes.get(self.sites[duplicate.site].file)?
    }
}

/// For each duplicate of B, the position of the same site among those of A, if there is proof of it.
fn link([a, b]: [&[Duplicate]; 2], [in_a, in_b]: &[Surroundings; 2]) -> Vec<Option<usize>> {
    let contexts = |duplicates: &[Duplicate], source: &Surroundings| {
        duplicates
            .iter()
            .map(|duplicate| source.context(duplicate))
            .collect::<Option<Vec<_>>>()
    };
    let functions = |duplicates: &[Context]| {
        Vec::from_iter(duplicates.iter().map(|duplicate| duplicate.function))
    };
    let is_unedited = in_a
        .file_hash(&a[0])
        .is_some_and(|hash| in_b.file_hash(&b[0]) == Some(hash));
    match contexts(a, in_a).zip(contexts(b, in_b)) {
        _ if is_unedited => {
            let namesake =
                |duplicate: &Duplicate| a.iter().position(|own| own.number == duplicate.number);
            b.iter().map(namesake).collect()
        }
        Some((a, b)) if functions(&a) == functions(&b) => (0..b.len()).map(Some).collect(),
        Some((a, b)) => link_by_context(&a, &b),
        None => vec![None; b.len()],
    }
}

/// Links two duplicates if each is the other's clear match.
fn link_by_context(a: &[Context], b: &[Context]) -> Vec<Option<usize>> {
    let mutual = |duplicate| {
        clear_match(&b[duplicate], a).filter(|&own| clear_match(&a[own], b) == Some(duplicate))
    };
    (0..b.len()).map(mutual).collect()
}

/// The one among `others` whose code agrees best with that of `duplicate`. The lines before a site decide
/// its counts, so they lead, and the lines after it must not point to another.
fn clear_match(duplicate: &Context, others: &[Context]) -> Option<usize> {
    let mut candidates =
        Vec::from_iter((0..others.len()).filter(|&it| others[it].own == duplicate.own));
    let is_own_line_edited = candidates.is_empty();
    if is_own_line_edited {
        candidates.extend(0..others.len());
    }
    let best_on = |side: usize| {
        let agreement = |&other: &usize| duplicate.agreement(&others[other])[side];
        let most = candidates.iter().map(agreement).max().unwrap_or(0);
        (
            Vec::from_iter(
                candidates
                    .iter()
                    .copied()
                    .filter(|it| agreement(it) == most),
            ),
            most,
        )
    };
    let [(before, lines_before), (after, lines_after)] = [0, 1].map(best_on);
    let best = match (&before[..], &after[..]) {
        (&[only], _) => Some(only).filter(|only| after.contains(only)),
        (_, &[only]) if lines_before == 0 => Some(only),
        _ => None,
    };
    let sides_that_agree = usize::from(lines_before > 0) + usize::from(lines_after > 0);
    best.filter(|_| sides_that_agree > usize::from(is_own_line_edited))
}
