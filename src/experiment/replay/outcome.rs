//! What a replay found: how it differs from the stored run, and how its repeats differ.

use std::collections::HashSet;
use std::fmt;

use branchstat_base::error::listed;
use branchstat_base::format::{count, counted};
use branchstat_base::invalid;
use branchstat_stats::Tally;
use indexmap::{IndexMap, IndexSet};
use polars::prelude::*;

use super::{Replay, Snapshot, Watch};
use crate::report::text::printout::{Align, Printout};
use crate::results::RunStatus;
use crate::{Result, Results};

pub(super) struct Repeat {
    pub results: Results,
    pub watch: Watch,
}

/// Something that a run leaves behind: its kind, its kernel if it has one, and its name.
type Trace = (&'static str, String, String);

/// What a replay found. It prints as a table and a few sentences.
#[derive(Clone)]
pub struct Replayed {
    results: Results,
    stored: Results,
    changes: Option<String>,
    other_device: Option<String>,
    differing_sites: Vec<String>,
    snapshot: Option<Snapshot>,
    wants_snapshot: bool,
    repeats: u32,
    /// The distinct hashes of each trace, and the repeats that left it at all.
    outcomes: IndexMap<Trace, (HashSet<blake3::Hash>, u32)>,
}

impl Replayed {
    pub(super) fn new(replay: &Replay, mut first: Repeat) -> Result<Self> {
        let (then, now) = (traces(&replay.stored)?, traces(&first.results)?);
        let differing = then
            .keys()
            .chain(now.keys())
            .filter(|&trace| then.get(trace) != now.get(trace));
        let differing: IndexSet<_> = differing
            .filter(|trace| trace.0 == "site")
            .map(|trace| trace.2.clone())
            .collect();
        let (device, manifest) = (&replay.manifest.device, first.results.manifest());
        let mut replayed = Self {
            changes: replay.manifest.changes_in_part(manifest),
            other_device: device
                .as_ref()
                .filter(|_| *device != manifest.device)
                .map(ToString::to_string),
            differing_sites: differing.into_iter().collect(),
            results: first.results.clone(),
            stored: replay.stored.clone(),
            snapshot: first.watch.snapshot.take(),
            wants_snapshot: replay.snapshot_at.is_some(),
            repeats: 0,
            outcomes: IndexMap::new(),
        };
        replayed.add(first).map(|()| replayed)
    }

    pub(super) fn add(&mut self, repeat: Repeat) -> Result<()> {
        let buffers = repeat.watch.written.into_iter().flatten();
        let buffers =
            buffers.map(|((kernel, name), hash)| (("buffer", kernel, name), hash.finalize()));
        for (trace, hash) in buffers.chain(traces(&repeat.results)?) {
            let (hashes, repeats) = self.outcomes.entry(trace).or_default();
            hashes.insert(hash);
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
        self.snapshot
            .as_ref()
            .ok_or_else(|| match self.wants_snapshot {
                true => invalid!("no launch hit, so no buffers were kept"),
                false => invalid!("no buffers were kept; ask with `keep_buffers`"),
            })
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
            "kind" => Vec::from_iter(rows().map(|trace| trace.0)),
            "kernel" => Vec::from_iter(rows().map(|trace| Some(trace.1.as_str()).filter(|name| !name.is_empty()))),
            "name" => Vec::from_iter(rows().map(|trace| trace.2.as_str())),
            "outcomes" => Vec::from_iter(self.varying().map(|(_, outcomes)| outcomes)),
        }?)
    }

    fn varying(&self) -> impl Iterator<Item = (&Trace, u32)> {
        let outcomes = self.outcomes.iter().map(|(trace, (hashes, repeats))| {
            (
                trace,
                hashes.len() as u32 + u32::from(*repeats < self.repeats),
            )
        });
        outcomes.filter(|&(_, outcomes)| outcomes > 1)
    }

    pub(crate) fn printout(&self) -> Result<Printout> {
        let (now, then) = (totals(&self.results)?, totals(&self.stored)?);
        let warps = self
            .results
            .divergence()
            .map_or(Ok(IndexMap::new()), |warps| totals(&warps))?;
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
        let run = self.stored.runs.whole()?["run"].u64()?.get(0).unwrap_or(0);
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
        let remarks = [
            self.changes
                .as_ref()
                .map(|names| format!("Changed since the run was stored: {names}.")),
            self.other_device
                .as_ref()
                .map(|device| format!("The stored run was on {device}.")),
            ending(&self.stored, "message")
                .map(|message| format!("The stored run failed: {message}")),
            ending(&self.results, "message").map(|message| format!("The replay failed: {message}")),
            Some(match self.counts_match() {
                true => "The counts are those that were stored.".to_owned(),
                false => format!(
                    "The counts differ from those stored at {}.",
                    listed(&self.differing_sites)
                ),
            }),
            self.wants_snapshot.then(|| match &self.snapshot {
                Some(snapshot) => format!("Kept {snapshot:?}."),
                None => "No launch hit, so no buffers were kept.".to_owned(),
            }),
            (self.repeats > 1).then(|| match self.is_repeatable() {
                true => format!(
                    "{} gave the same buffers, counts and records.",
                    counted(self.repeats.into(), "repeat")
                ),
                false => format!(
                    "Not repeatable. Over {}:",
                    counted(self.repeats.into(), "repeat")
                ),
            }),
        ];
        let differences = self.varying().map(|((kind, kernel, name), outcomes)| {
            let within = if kernel.is_empty() {
                String::new()
            } else {
                format!(" in `{kernel}`")
            };
            format!("- the {kind} `{name}`{within} had {outcomes} outcomes")
        });
        remarks.into_iter().flatten().chain(differences).collect()
    }
}

fn ending(results: &Results, column: &str) -> Option<String> {
    Some(
        results.runs.whole().ok()?[column]
            .str()
            .ok()?
            .get(0)?
            .to_owned(),
    )
}

/// A hash of the counts of each site, of each record, and of how the run ended.
fn traces(run: &Results) -> Result<IndexMap<Trace, blake3::Hash>> {
    let mut hashes = IndexMap::<Trace, blake3::Hasher>::new();
    let mut add = |kind, kernel: Option<&str>, name: Option<&str>, numbers: &[Option<u64>]| {
        let trace = (
            kind,
            kernel.unwrap_or_default().to_owned(),
            name.unwrap_or_default().to_owned(),
        );
        let numbers: Vec<u64> = numbers.iter().flatten().copied().collect();
        hashes
            .entry(trace)
            .or_default()
            .update(bytemuck::cast_slice(&numbers));
    };
    let (counts, records) = (run.counts.whole()?, run.records.whole()?);
    for row in 0..counts.height() {
        let (hits, visits) = (
            counts["hits"].u64()?.get(row),
            counts["visits"].u64()?.get(row),
        );
        let numbers = [counts["step"].u32()?.get(row).map(u64::from), hits, visits];
        add(
            "site",
            counts["kernel"].str()?.get(row),
            counts["site"].str()?.get(row),
            &numbers,
        );
    }
    for (name, value) in records["name"]
        .str()?
        .iter()
        .zip(records["value"].f64()?.iter())
    {
        add("record", None, name, &[value.map(f64::to_bits)]);
    }
    if let Some(status) = ending(run, "status").filter(|status| status != RunStatus::Ok.name()) {
        add("status", None, Some(&status), &[]);
    }
    Ok(hashes
        .into_iter()
        .map(|(trace, hash)| (trace, hash.finalize()))
        .collect())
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
