//! One writer's work on a folder: adding parts, keeping them few, and replacing older results.

use std::fs;
use std::path::{Path, PathBuf};

use branchstat_base::error::AtPath;
use branchstat_base::format::counted;
use branchstat_base::notice::warn;
use indexmap::{IndexMap, IndexSet};

use super::admission::{OpenMode, Request};
use super::claim::Claim;
use super::index::{Index, own_parts, remove_draft};
use super::part::Part;
use super::plan::Announcement;
use super::{MANIFEST, PARTS, REPLACEMENT, plan, retry, snapshot};
use crate::results::manifest::{MISSING, PRECISION};
use crate::results::{Compiled, Manifest, Results, RunSet, Shard};
use crate::{DeviceInfo, Result};

/// Parts with fewer rows than this are merged, so many of about one size at a time. A row is then
/// written a few times at most, and a writer has a few dozen small parts however long it works.
const SMALL_PART: u64 = 1 << 17;
const MERGED_AT_ONCE: usize = 8;
/// So many small parts of writers that have gone are left as they are.
const MAX_LEFTOVERS: usize = 64;

pub(crate) struct StoreWriter {
    request: Request,
    /// The folder itself, or the replacement within it.
    root: PathBuf,
    claim: Claim,
    /// The parts that no other writer will merge.
    small_parts: Vec<Part>,
    /// The points of the grid that had a run at the start, until the first commit.
    known_points: RunSet,
    /// The stored runs that had failed, which a new try takes the place of.
    failed: RunSet,
    provenance: Provenance,
    /// Whether the folder is to have more runs than this writer was asked for.
    keeps_plan: bool,
    /// The plan that it stored at the start, until the first commit makes that last.
    announcement: Option<Announcement>,
}

/// The runs that a folder had when a writer came to it.
#[derive(Default)]
pub(crate) struct StoredRuns {
    pub runs: RunSet,
    pub failed: RunSet,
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

impl StoreWriter {
    pub fn open(mut request: Request) -> Result<(Self, StoredRuns)> {
        request.check_early()?;
        let shard = request.shard.unwrap_or(Shard::ALL);
        let claim = Claim::take(&request.folder, shard, request.manifest.repeats)?;
        let lock = claim.lock()?;
        request.manifest = request.manifest.located_from(&request.folder)?;
        let OpenMode { root, earlier } = request.admit(lock.is_alone())?;
        let (mut small_parts, mut keeps_plan, mut announcement) = (Vec::new(), false, None);
        match earlier {
            Some(index) => {
                let index = forget_missing_parts(index, &root)?;
                small_parts.clone_from(&index.parts);
                // A replacement is of what was asked for last.
                keeps_plan = root == request.folder && plan::outlasts(&index, &request.manifest);
                if !keeps_plan {
                    announcement = Announcement::make(index, &request.manifest, &root)?;
                }
            }
            None => {
                fs::create_dir_all(&root).at("create", &root)?;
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

        let mut campaign = Self {
            known_points: RunSet::default(),
            failed: RunSet::default(),
            provenance: Provenance::default(),
            request,
            root,
            claim,
            small_parts,
            keeps_plan,
            announcement,
        };
        let earlier = StoredRuns::of(&snapshot::peek(&campaign.root)?)?;
        let grid_points = campaign.request.manifest.grid_points();
        campaign.known_points = earlier.runs.iter().map(|run| run % grid_points).collect();
        campaign.failed.clone_from(&earlier.failed);
        Ok((campaign, earlier))
    }

    pub(super) fn learn(&mut self, provenance: Provenance) {
        self.provenance = provenance;
    }

    pub(super) fn add(&mut self, runs: &Results) -> Result<()> {
        self.commit(Some(runs))?;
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
        self.commit(None)?;
        let (folder, lock) = (&self.request.folder, self.claim.lock()?);
        let index = Index::read(&self.root)?;
        let is_empty = index.parts.is_empty();
        if self.root != *folder && lock.is_alone() && index.manifest.lacks(index.runs()) == 0 {
            index.commit(folder, &self.root, own_parts(folder)?)?;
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
            Err(_) if !self.root.join(MANIFEST).exists() => snapshot::load(folder),
            loaded => loaded,
        }
    }

    /// Where the runs go.
    pub fn root(&self) -> &Path {
        &self.root
    }

    fn merge(&mut self, which: std::ops::Range<usize>) -> Result<()> {
        let (parts, draft) = (
            Vec::from_iter(self.small_parts.drain(which)),
            self.claim.draft(&self.root),
        );
        let merged =
            snapshot::of_parts(&self.root, &parts).and_then(|runs| Part::write(&runs, &draft));
        let _lock = self.claim.lock_briefly()?;
        let index = Index::read(&self.root)?;
        // A shard that tries its failed runs again may have rewritten a part that was left over.
        if !parts.iter().all(|part| index.parts.contains(part)) {
            return remove_draft(&draft);
        }
        let merged = merged?;
        index.exchange(&self.root, &draft, &parts, vec![merged.clone()])?;
        self.keep_for_merging(merged);
        Ok(())
    }

    /// Stores what has been learnt, with any new runs.
    fn commit(&mut self, runs: Option<&Results>) -> Result<()> {
        let draft = self.claim.draft(&self.root);
        let added = runs.map(|runs| Part::write(runs, &draft)).transpose()?;
        let _lock = self.claim.lock_briefly()?;
        let index = Index::read(&self.root)?;
        // Another shard may have stored its sources since the last look.
        self.request.check(&index.manifest)?;
        let mut manifest = self.manifest_after(&index);
        if let Some((runs, added)) = runs.zip(added) {
            self.check_launched(runs, &index.manifest)?;
            let ids = Vec::from_iter(runs.runs.whole()?["run"].u64()?.into_no_null_iter());
            manifest.record_timeout(&ids, self.request.manifest.timeout_s);
            let retried = Vec::from_iter(ids.into_iter().filter(|&id| self.failed.has(id)));
            let (retired, mut new) = retry::rewrite_without(&retried, &index, &self.root, &draft)?;
            new.push(added.clone());
            index
                .with(manifest)
                .exchange(&self.root, &draft, &retired, new)?;
            self.small_parts.retain(|part| !retired.contains(part));
            self.keep_for_merging(added);
        } else if manifest != index.manifest {
            index.with(manifest).write(&self.root)?;
        }
        self.announcement = None;
        Ok(())
    }

    fn keep_for_merging(&mut self, part: Part) {
        if part.size() < SMALL_PART {
            self.small_parts.push(part);
        }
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

    fn manifest_after(&self, index: &Index) -> Manifest {
        let (stored, learnt) = (&index.manifest, &self.provenance);
        let had_runs = !index.parts.is_empty();
        let mut manifest = self.request.manifest.clone();
        manifest.is_precise = learnt.is_precise;
        let mut notes = IndexSet::<_>::from_iter(stored.lasting_notes());
        let mut new_notes = learnt.notes.clone();
        if self.keeps_plan {
            plan::copy(stored, &mut manifest);
            let is_of_plan = |note: &String| note.starts_with(PRECISION);
            new_notes.retain(|note| !is_of_plan(note));
            new_notes.extend(stored.notes.iter().filter(|it| is_of_plan(it)).cloned());
        }
        if had_runs {
            manifest.timeout_s = stored.timeout_s;
            manifest.other_timeouts.clone_from(&stored.other_timeouts);
        }
        manifest.ignores_seed = match learnt.device {
            Some(_) => learnt.ignores_seed && (stored.ignores_seed || !had_runs),
            None => stored.ignores_seed,
        };
        manifest.named_files = match learnt.device {
            Some(_) => learnt.named_files.clone(),
            None => stored.named_files.clone(),
        };
        manifest.sources.clone_from(&stored.sources);
        // Older results learn here what else went into a module, so that a later change is noticed.
        for source in manifest
            .sources
            .iter_mut()
            .filter(|it| it.environment.is_none())
        {
            let is_same = |new: &&Compiled| source.difference(std::slice::from_ref(new)).is_none();
            if let Some(new) = learnt.sources.iter().find(is_same) {
                *source = source.completed_from(new).into_owned();
            }
        }
        for source in &mut manifest.sources {
            let is_same = |new: &&Compiled| source.difference(std::slice::from_ref(new)).is_none();
            if let Some(new) = learnt.sources.iter().find(is_same) {
                source.add_fallbacks(new.fallbacks.clone());
            }
        }
        let is_new = |source: &&Compiled| source.difference(&stored.sources).is_some();
        let new_sources = learnt.sources.iter().filter(is_new);
        manifest.sources.extend(new_sources.cloned());

        manifest.device = match (&stored.device, &learnt.device) {
            (Some(first), Some(own)) if had_runs && first != own => {
                let how = match first.to_string() == own.to_string() {
                    true => {
                        ", with other compiler options or another version of branchstat's headers"
                    }
                    false => "",
                };
                notes.insert(format!("Some runs were on {own}{how}."));
                Some(first.clone())
            }
            (first, own) => own.clone().or(first.clone()),
        };
        notes.extend(new_notes);
        manifest.notes = notes.into_iter().collect();
        manifest
    }
}

impl Drop for StoreWriter {
    fn drop(&mut self) {
        // An experiment that is refused, or whose runs all fail, leaves the folder as it was.
        if let Some(announcement) = self.announcement.take()
            && let Ok(lock) = self.claim.lock()
            && lock.is_alone()
        {
            _ = announcement.withdraw(&self.root);
        }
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
        warn(format_args!(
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

impl StoredRuns {
    fn of(stored: &Results) -> Result<Self> {
        let mut earlier = Self::default();
        for piece in stored.runs.pieces(&["run", "status"]) {
            let piece = piece?;
            let statuses = piece["status"].str()?.iter();
            for (id, status) in piece["run"].u64()?.into_no_null_iter().zip(statuses) {
                let run = u32::try_from(id).map_err(|_| "the stored runs have ids too large")?;
                earlier.runs.insert(id);
                match status {
                    Some("ok") => _ = earlier.good_run.get_or_insert(run),
                    _ => earlier.failed.insert(id),
                }
            }
        }
        Ok(earlier)
    }
}
