//! One writer's work on a folder: adding parts, keeping them few, and replacing older results.

use std::fs;
use std::path::{Path, PathBuf};

use indexmap::{IndexMap, IndexSet};

use super::admission::{Admission, Request};
use super::claim::Claim;
use super::index::{Index, remove};
use super::part::{self, Part};
use super::{MANIFEST, PARTS, REPLACEMENT, snapshot};
use crate::error::{AtPath, remark};
use crate::results::format::counted;
use crate::results::manifest::MISSING;
use crate::results::missing::RunSet;
use crate::results::{Compiled, Manifest, Results, Shard};
use crate::{DeviceInfo, Result};

/// Parts with fewer rows than this are merged, so many of about one size at a time. A row is then
/// written a few times at most, and a writer has a few dozen small parts however long it works.
const SMALL_PART: u64 = 1 << 17;
const MERGED_AT_ONCE: usize = 8;
/// So many small parts of writers that have gone are left as they are.
const MAX_LEFTOVERS: usize = 64;

pub(crate) struct Campaign {
    request: Request,
    /// The folder itself, or the replacement within it.
    root: PathBuf,
    claim: Claim,
    /// The parts that no other writer will merge.
    small_parts: Vec<Part>,
    /// The points of the grid that had a run at the start, until the first commit.
    known_points: RunSet,
    provenance: Provenance,
}

/// The runs that a folder had when a writer came to it.
#[derive(Default)]
pub(crate) struct Earlier {
    pub runs: RunSet,
    /// One that did not fail.
    pub good_run: Option<u32>,
}

/// What is learnt about an experiment only by running it.
#[derive(Clone, Default)]
pub(crate) struct Provenance {
    pub sources: Vec<Compiled>,
    pub device: Option<DeviceInfo>,
    pub named_files: IndexMap<String, String>,
    pub notes: Vec<String>,
    pub is_precise: bool,
    pub ignores_seed: bool,
}

impl Campaign {
    pub fn open(mut request: Request) -> Result<(Self, Earlier)> {
        // First with no lock, so that a refusal touches nothing and waits for no one.
        request.admit(true)?;
        let shard = request.shard.unwrap_or(Shard::ALL);
        let claim = Claim::take(&request.folder, shard, request.manifest.repeats)?;
        let lock = claim.lock()?;
        request.manifest = request.manifest.located_from(&request.folder)?;
        let Admission { root, earlier } = request.admit(lock.is_alone())?;
        let mut small_parts = Vec::new();
        match earlier {
            Some(index) => small_parts = forget_missing_parts(index, &root)?.parts,
            None => {
                if root != request.folder {
                    // Its list goes first, so that a kill leaves no results with parts missing.
                    _ = fs::remove_file(root.join(MANIFEST));
                    remove(&root)?;
                    fs::create_dir(&root).at("create", &root)?;
                }
                // Only a run can tell which of the named files are its outputs.
                let mut manifest = request.manifest.clone();
                manifest.named_files.clear();
                Index::new(manifest).write(&root)?;
            }
        }
        small_parts.retain(|part| part.size() < SMALL_PART);
        if !lock.is_alone() || small_parts.len() <= MAX_LEFTOVERS {
            small_parts.clear();
        }
        drop(lock);

        let earlier = Earlier::of(&snapshot::peek(&root)?)?;
        let grid_points = request.manifest.grid_points();
        let campaign = Self {
            known_points: earlier.runs.iter().map(|run| run % grid_points).collect(),
            provenance: Provenance::default(),
            request,
            root,
            claim,
            small_parts,
        };
        Ok((campaign, earlier))
    }

    pub(super) fn learn(&mut self, provenance: Provenance) {
        self.provenance = provenance;
    }

    pub(super) fn add(&mut self, runs: &Results) -> Result<()> {
        self.commit(Some(runs), &[])?;
        let level = |part: &Part| part.size().max(1).ilog(MERGED_AT_ONCE as u64);
        loop {
            self.small_parts.sort_by_key(level);
            let mut alike = self.small_parts.windows(MERGED_AT_ONCE);
            match alike.position(|parts| level(&parts[0]) == level(&parts[MERGED_AT_ONCE - 1])) {
                Some(first) => self.merge(first..first + MERGED_AT_ONCE)?,
                None => return Ok(()),
            }
        }
    }

    /// Stores what was learnt last, and gives all the runs in the folder, other writers' included.
    /// The last writer to leave a replacement that is whole puts it in place.
    pub fn finish(mut self) -> Result<Results> {
        while self.small_parts.len() >= MERGED_AT_ONCE {
            self.small_parts.sort_by_key(Part::size);
            self.merge(0..MERGED_AT_ONCE)?;
        }
        self.commit(None, &[])?;
        let (folder, lock) = (&self.request.folder, self.claim.lock()?);
        let index = Index::read(&self.root)?;
        let is_empty = index.parts.is_empty();
        if self.root != *folder && lock.is_alone() && index.manifest.lacks(index.runs()) == 0 {
            index.commit(folder, &self.root, part::names_in(folder)?)?;
            self.root.clone_from(folder);
        }
        // Results with no runs go when their last writer does.
        let empty = is_empty.then(|| snapshot::load(&self.root));
        self.claim.release(lock)?;
        empty.unwrap_or_else(|| self.so_far())
    }

    /// The runs in the folder now.
    pub fn so_far(&self) -> Result<Results> {
        let folder = &self.request.folder;
        match snapshot::load(&self.root) {
            Ok(mut results) if self.root != *folder => {
                results.manifest.notes.push(format!(
                    "{MISSING} these runs wait in `{REPLACEMENT}`, and replace the folder's results once all are done."
                ));
                Ok(results)
            }
            // Another shard has just put the replacement in place.
            Err(_) if !self.root.exists() => snapshot::load(folder),
            loaded => loaded,
        }
    }

    /// Where the runs go.
    pub fn root(&self) -> &Path {
        &self.root
    }

    fn merge(&mut self, which: std::ops::Range<usize>) -> Result<()> {
        let parts: Vec<_> = self.small_parts.drain(which).collect();
        self.commit(Some(&snapshot::of_parts(&self.root, &parts)?), &parts)
    }

    fn commit(&mut self, runs: Option<&Results>, retired: &[Part]) -> Result<()> {
        let draft = self.claim.draft(&self.root);
        let added = runs.map(|runs| Part::write(runs, &draft)).transpose()?;
        let _lock = self.claim.lock_briefly()?;
        let mut index = Index::read(&self.root)?;
        // Another shard may have stored its sources since the last look.
        self.request.check(&index.manifest)?;
        if let Some(runs) = runs {
            self.check_launched(runs, &index.manifest)?;
        }
        let had_runs = !index.parts.is_empty();
        index.parts.retain(|part| !retired.contains(part));
        index.parts.extend(added.clone());
        let manifest = self.manifest_after(&index, had_runs);
        let Some(added) = added else {
            return match manifest == index.manifest {
                true => Ok(()),
                false => index.with(manifest).write(&self.root),
            };
        };
        let retired = retired.iter().map(|part| part.name.clone()).collect();
        index.with(manifest).commit(&self.root, &draft, retired)?;
        self.small_parts
            .extend(Some(added).filter(|part| part.size() < SMALL_PART));
        Ok(())
    }

    /// A closure or a script may have turned to another build of a source, which nothing else shows.
    /// It is seen if the first run is at a point that has been run before.
    fn check_launched(&mut self, runs: &Results, stored: &Manifest) -> Result<()> {
        let known_points = std::mem::take(&mut self.known_points);
        let first = runs.runs.whole()?["run"].u64()?.get(0).unwrap_or(0);
        if !known_points.has(first % stored.grid_points()) {
            return Ok(());
        }
        let launched = &self.provenance.sources;
        let is_new = |new: &&Compiled| new.difference(&stored.sources).is_some();
        let new: Vec<_> = launched.iter().filter(is_new).collect();
        let mut namesakes = stored.sources.iter();
        let change = namesakes.find_map(|old| {
            let is_replaced = new.iter().any(|new| new.name() == old.name());
            old.difference(launched).filter(|_| is_replaced)
        });
        change.map_or(Ok(()), |what| Err(self.request.refusal(&what)))
    }

    fn manifest_after(&self, index: &Index, had_runs: bool) -> Manifest {
        let (stored, learnt) = (&index.manifest, &self.provenance);
        let mut manifest = self.request.manifest.clone();
        let last_run = index.parts.iter().map(Part::last_run).max().unwrap_or(0);
        manifest.repeats = manifest.repeats.max(last_run / manifest.points() + 1);
        manifest.is_precise = learnt.is_precise;
        manifest.ignores_seed = match learnt.device {
            Some(_) => learnt.ignores_seed && (stored.ignores_seed || !had_runs),
            None => stored.ignores_seed,
        };
        manifest.named_files = match learnt.device {
            Some(_) => learnt.named_files.clone(),
            None => stored.named_files.clone(),
        };
        manifest.sources.clone_from(&stored.sources);
        let is_new = |source: &&Compiled| source.difference(&stored.sources).is_some();
        let new_sources = learnt.sources.iter().filter(is_new);
        manifest.sources.extend(new_sources.cloned());

        let mut notes = IndexSet::<_>::from_iter(stored.lasting_notes());
        manifest.device = match (&stored.device, &learnt.device) {
            (Some(first), Some(own)) if had_runs && first != own => {
                notes.insert(format!("Some runs were on {own}."));
                Some(first.clone())
            }
            (first, own) => own.clone().or(first.clone()),
        };
        notes.extend(learnt.notes.iter().cloned());
        manifest.notes = notes.into_iter().collect();
        manifest
    }
}

/// Removing a damaged part is how its runs are asked for again.
fn forget_missing_parts(mut index: Index, root: &Path) -> Result<Index> {
    let place = |part: &Part| root.join(PARTS).join(&part.name);
    let missing: Vec<_> = index
        .parts
        .extract_if(.., |part| matches!(place(part).try_exists(), Ok(false)))
        .collect();
    for part in &missing {
        let (place, runs) = (place(part), counted(part.runs(), "run"));
        remark(format_args!(
            "{} is missing, with {runs} that will be done again",
            place.display()
        ));
    }
    if !missing.is_empty() {
        index.manifest.is_precise = false;
        index.write(root)?;
    }
    Ok(index)
}

impl Earlier {
    fn of(stored: &Results) -> Result<Self> {
        let mut earlier = Self::default();
        for piece in stored.runs.pieces(&["run", "status"]) {
            let piece = piece?;
            let statuses = piece["status"].str()?.iter();
            for (id, status) in piece["run"].u64()?.into_no_null_iter().zip(statuses) {
                let run = u32::try_from(id).map_err(|_| "the stored runs have ids too large")?;
                earlier.runs.insert(id);
                earlier.good_run = earlier.good_run.or((status == Some("ok")).then_some(run));
            }
        }
        Ok(earlier)
    }
}
