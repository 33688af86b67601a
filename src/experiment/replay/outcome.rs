//! What a replay found: how it differs from the stored run, and how its repeats differ.

use std::collections::HashSet;
use std::fmt;

use branchstat_base::error::listed;
use branchstat_base::format::{count, counted};
use branchstat_base::invalid;
use branchstat_stats::Tally;
use indexmap::{IndexMap, IndexSet};
use polars::prelude::*;

use super::{Observer, Replay, Snapshot};
use crate::report::text::printout::{Align, Printout};
use crate::results::RunStatus;
use crate::{Result, Results};

/// Something that a run leaves behind, and that may differ between repeats.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Trace {
    /// The word for it in tables: `buffer`, `site`, `record` or `status`.
    kind: &'static str,
    kernel: Option<String>,
    name: String,
}

type Hashes = IndexMap<Trace, blake3::Hasher>;

impl Trace {
    fn new(kind: &'static str, kernel: Option<&str>, name: &str) -> Self {
        let (kernel, name) = (kernel.map(str::to_owned), name.to_owned());
        Self { kind, kernel, name }
    }
}

/// What a replay found. It prints as a table and a few sentences.
#[derive(Clone)]
pub struct Replayed {
    results: Results,
    replay: Replay,
    changes: Option<String>,
    differing_sites: IndexSet<String>,
    snapshot: Option<Snapshot>,
    repeats: u32,
    /// The distinct hashes of each trace, and the repeats that left it at all.
    outcomes: IndexMap<Trace, (HashSet<blake3::Hash>, u32)>,
}

impl Replayed {
    /// Begins with the first repeat.
    pub(super) fn new(replay: &Replay, results: Results, mut observer: Observer) -> Result<Self> {
        let (then, now) = (count_hashes(&replay.stored)?, count_hashes(&results)?);
        let hash = |hashes: &Hashes, site| hashes.get(site).map(blake3::Hasher::finalize);
        let sites = then.keys().chain(now.keys());
        let differing = sites.filter(|&site| hash(&then, site) != hash(&now, site));
        let mut replayed = Self {
            changes: replay.manifest.changes_in_part(results.manifest()),
            differing_sites: differing.map(|site| site.name.clone()).collect(),
            results: results.clone(),
            replay: replay.clone(),
            snapshot: observer.snapshot.take(),
            repeats: 0,
            outcomes: IndexMap::new(),
        };
        replayed.add(&results, observer).map(|()| replayed)
    }

    pub(super) fn add(&mut self, results: &Results, observer: Observer) -> Result<()> {
        let mut hashes = Hashes::new();
        for ((kernel, name), hash) in observer.written.into_iter().flatten() {
            hashes.insert(Trace::new("buffer", Some(&kernel), &name), hash);
        }
        if !is_cut_short(results) {
            hashes.extend(count_hashes(results)?);
        }
        let records = results.records.whole()?;
        let values = records["value"].f64()?.iter().flatten();
        for (name, value) in records["name"].str()?.iter().flatten().zip(values) {
            let hash = hashes.entry(Trace::new("record", None, name));
            hash.or_default().update(&value.to_le_bytes());
        }
        if let Some(status) = ending(results, "status").filter(|it| it != RunStatus::Ok.name()) {
            hashes.insert(Trace::new("status", None, &status), blake3::Hasher::new());
        }
        for (trace, hash) in hashes {
            let (distinct, repeats) = self.outcomes.entry(trace).or_default();
            distinct.insert(hash.finalize());
            *repeats += 1;
        }
        self.repeats += 1;
        Ok(())
    }

    /// The first repeat as results of one run, with its witnesses and divergence.
    pub fn results(&self) -> &Results {
        &self.results
    }

    /// Whether every count of the first repeat is as it was stored.
    pub fn counts_match(&self) -> bool {
        self.differing_sites.is_empty()
    }

    /// The source files, macros and inputs that have changed since the run was stored, if any have.
    pub fn changes(&self) -> Option<&str> {
        self.changes.as_deref()
    }

    /// The buffers that [`Replay::keep_buffers`] asked for.
    pub fn snapshot(&self) -> Result<&Snapshot> {
        match &self.snapshot {
            Some(snapshot) => Ok(snapshot),
            None if self.replay.snapshot_at.is_some() => {
                Err(invalid!("no launch hit, so no buffers were kept"))
            }
            None => Err(invalid!("no buffers were kept; ask with `keep_buffers`")),
        }
    }

    /// Whether all repeats wrote the same buffers, counts and records.
    pub fn is_repeatable(&self) -> bool {
        self.varying().next().is_none()
    }

    /// A row for each thing that differs between repeats: `kind`, `kernel`, `name`, and how many
    /// `outcomes` it had. Buffers come in the order written, so the first is nearest the cause.
    pub fn differences(&self) -> Result<DataFrame> {
        let rows = || self.varying().map(|(trace, _)| trace);
        Ok(df! {
            "kind" => Vec::from_iter(rows().map(|trace| trace.kind)),
            "kernel" => Vec::from_iter(rows().map(|trace| trace.kernel.as_deref())),
            "name" => Vec::from_iter(rows().map(|trace| trace.name.as_str())),
            "outcomes" => Vec::from_iter(self.varying().map(|(_, outcomes)| outcomes)),
        }?)
    }

    fn varying(&self) -> impl Iterator<Item = (&Trace, u32)> {
        let outcomes = self.outcomes.iter().map(|(trace, (hashes, repeats))| {
            let is_absent_in_some = *repeats < self.repeats;
            (trace, hashes.len() as u32 + u32::from(is_absent_in_some))
        });
        outcomes.filter(|&(_, outcomes)| outcomes > 1)
    }

    pub(crate) fn printout(&self) -> Result<Printout> {
        let (now, then) = (totals(&self.results)?, totals(&self.replay.stored)?);
        let warps = self.results.divergence();
        let warps = warps.map_or(Ok(IndexMap::new()), |warps| totals(&warps))?;
        let sites: IndexSet<_> = now.keys().chain(then.keys()).collect();
        let row = |site: &String| {
            let cells = [&now, &then, &warps].map(|totals| match totals.get(site) {
                Some(&(Tally { hits, visits }, true)) => {
                    format!("{} of {}", count(hits), count(visits))
                }
                Some((tally, false)) => count(tally.hits),
                None => String::new(),
            });
            [site.clone()].into_iter().chain(cells).collect()
        };
        let run = self.replay.stored.runs.whole()?["run"]
            .u64()?
            .get(0)
            .unwrap_or(0);
        let header =
            ["hits", "stored hits", "split warps"].map(|name| (name.to_owned(), Align::Right));
        Ok(Printout {
            heading: format!("{}: run {run} again", self.results.manifest().name),
            columns: [("site".to_owned(), Align::Left)]
                .into_iter()
                .chain(header)
                .collect(),
            rows: sites.into_iter().map(row).collect(),
            remarks: self.remarks(),
        })
    }

    fn remarks(&self) -> Vec<String> {
        let (replay, mut remarks) = (&self.replay, Vec::new());
        if let Some(names) = &self.changes {
            remarks.push(format!("Changed since the run was stored: {names}."));
        }
        if let Some(device) = &replay.manifest.device
            && self.results.manifest().device.as_ref() != Some(device)
        {
            remarks.push(format!("The stored run was on {device}."));
        }
        for (noun, run) in [("stored run", &replay.stored), ("replay", &self.results)] {
            remarks.extend(ending(run, "message").map(|it| format!("The {noun} failed: {it}")));
        }
        let sites = listed(&self.differing_sites);
        remarks.push(match self.counts_match() {
            true => "The counts are those that were stored.".to_owned(),
            false if is_cut_short(&replay.stored) || is_cut_short(&self.results) => format!(
                "The counts differ at {sites}, as they may when a fault or a time-out cuts a launch short."
            ),
            false => format!("The counts differ from those stored at {sites}."),
        });
        if replay.snapshot_at.is_some() {
            remarks.push(match &self.snapshot {
                Some(snapshot) => format!("Kept {snapshot:?}."),
                None => "No launch hit, so no buffers were kept.".to_owned(),
            });
        }
        if self.repeats > 1 {
            let repeats = counted(self.repeats.into(), "repeat");
            remarks.push(match self.is_repeatable() {
                true if is_cut_short(&self.results) => format!("{repeats} failed in the same way."),
                true if !replay.manifest.command.is_empty() => {
                    format!("{repeats} gave the same counts and records.")
                }
                true => format!("{repeats} gave the same buffers, counts and records."),
                false => format!("Not repeatable. Over {repeats}:"),
            });
        }
        for (Trace { kind, kernel, name }, outcomes) in self.varying() {
            let within = kernel
                .as_ref()
                .map_or(String::new(), |it| format!(" in `{it}`"));
            remarks.push(format!(
                "- the {kind} `{name}`{within} had {outcomes} outcomes"
            ));
        }
        remarks
    }
}

/// The `status` or the `message` of the only run.
fn ending(results: &Results, column: &str) -> Option<String> {
    let runs = results.runs.whole().ok()?;
    Some(runs[column].str().ok()?.get(0)?.to_owned())
}

/// Whether the only run ended in the middle of a launch. Its counts then depend on which blocks
/// had started, which is no sign of a race.
fn is_cut_short(run: &Results) -> bool {
    let status = ending(run, "status").and_then(|name| RunStatus::of_name(&name));
    matches!(status, Some(RunStatus::Fault | RunStatus::Timeout))
}

/// A hash of the counts of each kernel and site, step by step.
fn count_hashes(run: &Results) -> Result<Hashes> {
    let (counts, mut hashes) = (run.counts.whole()?, Hashes::new());
    let (kernels, sites) = (counts["kernel"].str()?, counts["site"].str()?);
    let (hits, visits) = (counts["hits"].u64()?, counts["visits"].u64()?);
    for (row, step) in counts["step"].u32()?.iter().enumerate() {
        let trace = Trace::new("site", kernels.get(row), sites.get(row).unwrap_or_default());
        let hash = hashes.entry(trace).or_default();
        for number in [step.map(u64::from), hits.get(row), visits.get(row)] {
            hash.update(&number.unwrap_or_default().to_le_bytes());
        }
    }
    Ok(hashes)
}

/// Each site's sum over steps and kernels, and whether it has visits.
fn totals(run: &Results) -> Result<IndexMap<String, (Tally, bool)>> {
    let (counts, mut totals) = (run.counts.whole()?, IndexMap::<_, (Tally, bool)>::new());
    let tallies = counts["hits"]
        .u64()?
        .iter()
        .zip(counts["visits"].u64()?.iter());
    for (site, (hits, visits)) in counts["site"].str()?.iter().flatten().zip(tallies) {
        let (sum, has_visits) = totals.entry(site.to_owned()).or_default();
        *sum += Tally {
            hits: hits.unwrap_or(0),
            visits: visits.unwrap_or(0),
        };
        *has_visits |= visits.is_some();
    }
    Ok(totals)
}

impl fmt::Display for Replayed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.printout() {
            Ok(printout) => printout.fmt(f),
            Err(error) => write!(f, "a replay that cannot be shown: {error}"),
        }
    }
}

impl fmt::Debug for Replayed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
