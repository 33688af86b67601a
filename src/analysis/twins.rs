//! Automatic sites that have the same text in one function. Their names differ only by a number,
//! which an edit can shift, so a name alone does not say which of them is meant.

use std::collections::BTreeMap;

use branchstat_base::invalid;
use branchstat_source::Context;
use indexmap::IndexMap;

use crate::Result;
use crate::results::Results;
use crate::results::group::tallies::find_site;
use crate::results::tables::sites::SiteRow;

#[derive(Clone)]
pub(crate) struct Twin {
    /// A row of `sites`.
    pub site: usize,
    pub name: String,
    pub line: u32,
    /// From 1, in the order of the source.
    number: u32,
}

/// What an automatic site of B is in A.
pub(crate) enum Counterpart {
    Same(String),
    New,
    /// It may be any of these.
    Ambiguous(Vec<String>),
}

/// The name without its number, and the number.
fn split_number(name: &str) -> (&str, u32) {
    let numbered = name.rsplit_once(" #");
    numbered
        .and_then(|(stem, number)| Some((stem, number.parse().ok()?)))
        .unwrap_or((name, 1))
}

impl Twin {
    /// A name for it alone, which stops matching when its function gains or loses a twin.
    pub fn full_name(&self, twins: &[Self]) -> String {
        let last = twins.last().map_or(1, |twin| twin.number);
        format!("{} #{} of {last}", split_number(&self.name).0, self.number)
    }
}

impl Results {
    /// The automatic sites by the name that they share, each family in the order of the source.
    fn families(&self) -> Result<IndexMap<String, Vec<Twin>>> {
        let mut families = IndexMap::<String, Vec<Twin>>::new();
        let sites = self.site_names()?.into_iter().zip(self.site_rows()?);
        for (site, (named, place)) in sites.enumerate().filter(|(_, (_, it))| it.is_automatic()) {
            let (stem, number) = split_number(&named.name);
            let (name, line) = (named.name.to_string(), place.line);
            let twin = Twin {
                site,
                name,
                line,
                number,
            };
            families.entry(stem.to_owned()).or_default().push(twin);
        }
        families
            .values_mut()
            .for_each(|twins| twins.sort_by_key(|twin| twin.number));
        Ok(families)
    }

    /// The sites that a name may mean: one, unless it has twins and is not a full name.
    pub(crate) fn sites_meant_by(&self, name: &str) -> Result<Vec<Twin>> {
        let short = name
            .rsplit_once(" of ")
            .filter(|(_, count)| count.parse::<u32>().is_ok());
        let stem = split_number(short.map_or(name, |(short, _)| short)).0;
        let twins = self.families()?.swap_remove(stem).unwrap_or_default();
        if short.is_some() && !twins.is_empty() {
            let meant = twins.iter().find(|twin| twin.full_name(&twins) == name);
            return meant.map(|twin| vec![twin.clone()]).ok_or_else(|| {
                let lines = Vec::from_iter(twins.iter().map(|twin| twin.line.to_string()));
                invalid!(
                    "`{name}` is ambiguous: the sites with that text have changed, and are now on \
                     line {}. The first is `{}`",
                    lines.join(", "),
                    twins[0].full_name(&twins)
                )
            });
        } else if twins.len() > 1 {
            return Ok(twins);
        }
        let site = find_site(&self.site_names()?, name)?;
        let name = name.to_owned();
        Ok(vec![Twin {
            site,
            name,
            line: 0,
            number: 1,
        }])
    }

    /// For each site of `after` that has a twin on either side, what it is here.
    pub(crate) fn counterparts(&self, after: &Self) -> Result<Vec<(Twin, Counterpart)>> {
        let (own, mut found) = (self.families()?, Vec::new());
        let sources = [Surroundings::of(self)?, Surroundings::of(after)?];
        for (stem, b) in after.families()? {
            let Some(a) = own.get(&stem).filter(|a| a.len() + b.len() > 2) else {
                continue;
            };
            let links = link([a, &b], &sources);
            let unlinked = (0..a.len()).filter(|&twin| !links.contains(&Some(twin)));
            let unlinked = Vec::from_iter(unlinked.map(|twin| a[twin].name.clone()));
            found.extend(b.into_iter().zip(links).map(|(twin, link)| match link {
                Some(link) => (twin, Counterpart::Same(a[link].name.clone())),
                None if unlinked.is_empty() => (twin, Counterpart::New),
                None => (twin, Counterpart::Ambiguous(unlinked.clone())),
            }));
        }
        Ok(found)
    }
}

/// What results record of the source around their sites.
struct Surroundings<'a> {
    places: Vec<SiteRow<'a>>,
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
            places: results.site_rows()?,
            contexts: agreed(
                candidates.filter_map(|it| Some(((it.file.as_str(), it.line), it.context?))),
            ),
            hashes: agreed(files.map(|(name, hash)| (name.as_str(), hash.as_str()))),
        })
    }

    fn context(&self, twin: &Twin) -> Option<Context> {
        *self
            .contexts
            .get(&(self.places[twin.site].file, twin.line))?
    }

    fn file_hash(&self, twin: &Twin) -> Option<&'a str> {
        *self.hashes.get(self.places[twin.site].file)?
    }
}

/// For each twin of B, the position of the same one among A's, where there is proof of it.
fn link([a, b]: [&[Twin]; 2], [in_a, in_b]: &[Surroundings; 2]) -> Vec<Option<usize>> {
    let contexts = |twins: &[Twin], source: &Surroundings| {
        twins
            .iter()
            .map(|twin| source.context(twin))
            .collect::<Option<Vec<_>>>()
    };
    let functions = |twins: &[Context]| Vec::from_iter(twins.iter().map(|twin| twin.function));
    let is_unedited = in_a
        .file_hash(&a[0])
        .is_some_and(|hash| in_b.file_hash(&b[0]) == Some(hash));
    match contexts(a, in_a).zip(contexts(b, in_b)) {
        _ if is_unedited => {
            let namesake = |twin: &Twin| a.iter().position(|own| own.number == twin.number);
            b.iter().map(namesake).collect()
        }
        Some((a, b)) if functions(&a) == functions(&b) => (0..b.len()).map(Some).collect(),
        Some((a, b)) => link_by_context(&a, &b),
        None => vec![None; b.len()],
    }
}

/// Links two twins if each is the other's clear match.
fn link_by_context(a: &[Context], b: &[Context]) -> Vec<Option<usize>> {
    let mutual =
        |twin| clear_match(&b[twin], a).filter(|&own| clear_match(&a[own], b) == Some(twin));
    (0..b.len()).map(mutual).collect()
}

/// The one among `others` whose code agrees best with that of `twin`. The lines before a site decide
/// its counts, so they lead, and the lines after it must not point to another.
fn clear_match(twin: &Context, others: &[Context]) -> Option<usize> {
    let mut candidates = Vec::from_iter((0..others.len()).filter(|&it| others[it].own == twin.own));
    let is_own_line_edited = candidates.is_empty();
    if is_own_line_edited {
        candidates.extend(0..others.len());
    }
    let best_on = |side: usize| {
        let agreement = |&other: &usize| twin.agreement(&others[other])[side];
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
