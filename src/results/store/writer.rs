//! One writer's work on a folder: adding parts, keeping them few, and replacing older results.

use std::fs;
use std::path::{Path, PathBuf};

use branchstat_base::error::AtPath;
use branchstat_base::format::counted;
use branchstat_base::notice::warn;
use indexmap::{IndexMap, IndexSet};

use super::admission::{OpenMode, WriteRequest};
use super::claim::WriterClaim;
use super::index::{Index, own_parts};
use super::part::Part;
use super::plan::Announcement;
use super::{MANIFEST, REPLACEMENT, plan, reader, remove_draft, replacement};
use crate::results::tables::rows::Rows;
use crate::results::{Compiled, Manifest, Results, RunSet, RunStatus, Shard, StatusNote, Table};
use crate::{DeviceInfo, Result};

/// Parts with fewer rows than this are merged with others of about their size. A row is then
/// written a few times at most, and a writer has a few dozen small parts however long it works.
const SMALL_PART: u64 = 1 << 17;
const MERGED_AT_ONCE: usize = 8;
/// A new writer merges the small parts of earlier writers only if there are more than this.
const MAX_LEFTOVERS: usize = 64;

pub(crate) struct StoreWriter {
    request: WriteRequest,
    /// The folder itself, or the replacement within it.
    root: PathBuf,
    claim: WriterClaim,
    /// The parts that no other writer will merge.
    small_parts: Vec<Part>,
    /// The points of the grid that had a run at the start. The first commit checks and clears them.
    known_points: RunSet,
    /// The stored runs that had failed, which a new try takes the place of.
    failed: RunSet,
    provenance: Provenance,
    /// Whether the folder is to have more runs than this writer was asked for.
    keeps_plan: bool,
    /// The plan that this writer stored at the start. It can be withdrawn until the first commit.
    announcement: Option<Announcement>,
}

/// The runs that a folder had when a writer came to it.
#[derive(Default)]
pub(crate) struct StoredRuns {
    pub runs: RunSet,
    pub failed: RunSet,
    /// A run that did not fail.
    pub good_run: Option<u32>,
}

/// What is learnt about an experiment only by running it.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Provenance {
    pub sources: Vec<Compiled>,
    pub device: Option<DeviceInfo>,
    pub named_files: IndexMap<String, String>,
    pub notes: Vec<String>,
    pub status_notes: IndexMap<StatusNote, String>,
    pub is_precise: bool,
    pub ignores_seed: bool,
}

impl StoreWriter {
    pub fn open(mut request: WriteRequest) -> Result<(Self, StoredRuns)> {
        request.check_early()?;
        let shard = request.shard.unwrap_or(Shard::ALL);
        let claim = WriterClaim::take(&request.folder, shard, request.manifest.repeats)?;
        let lock = claim.lock()?;
        request.manifest = request.manifest.located_from(&request.folder)?;
        let OpenMode { root, earlier } = request.admit(lock.is_alone())?;
        if request.discards_replacement(lock.is_alone()) {
            replacement::discard(&request.folder.join(REPLACEMENT))?;
        }
        let (mut small_parts, mut keeps_plan, mut announcement) = (Vec::new(), false, None);
        match earlier {
            Some(index) => {
                let mut index = forget_missing_parts(index, &root)?;
                small_parts.clone_from(&index.parts);
                if std::mem::take(&mut index.is_set_aside) {
                    index.write(&root)?;
                }
                // A replacement always takes the latest plan.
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

        let mut writer = Self {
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
        let earlier = StoredRuns::of(&reader::tables_in(&writer.root)?)?;
        let grid_points = writer.request.manifest.grid_points();
        writer.known_points = earlier.runs.iter().map(|run| run % grid_points).collect();
        writer.failed.clone_from(&earlier.failed);
        Ok((writer, earlier))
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
        } else if self.root == *folder && lock.is_alone() {
            replacement::set_aside(folder)?;
        }
        // Results with no runs go when their last writer does.
        let empty = is_empty.then(|| reader::load(&self.root));
        self.claim.release(lock)?;
        empty.unwrap_or_else(|| self.so_far())
    }

    /// The runs in the folder now.
    pub fn so_far(&self) -> Result<Results> {
        let folder = &self.request.folder;
        match reader::load(&self.root) {
            Ok(mut results) if self.root != *folder => {
                results.manifest.set_note(StatusNote::Replacing, format!(
                    "Unfinished: these runs wait in `{REPLACEMENT}`, and replace the folder's results once all are done."
                ));
                Ok(results)
            }
            // Another shard has just put the replacement in place.
            Err(_) if !self.root.join(MANIFEST).exists() => reader::load(folder),
            loaded => loaded,
        }
    }

    /// The folder that the runs go to.
    pub fn root(&self) -> &Path {
        &self.root
    }

    fn merge(&mut self, which: std::ops::Range<usize>) -> Result<()> {
        let (parts, draft) = (
            Vec::from_iter(self.small_parts.drain(which)),
            self.claim.draft(&self.root),
        );
        let merged =
            reader::of_parts(&self.root, &parts).and_then(|runs| Part::write(&runs, &draft));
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
            let (retired, mut new) = rewrite_without(&retried, &index, &self.root, &draft)?;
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

    /// Refuses runs that launched another build of a stored source, as an edited closure or script
    /// may. That can be told only if the first run is at a point that has been run before.
    fn check_launched(&mut self, runs: &Results, stored: &Manifest) -> Result<()> {
        let known_points = std::mem::take(&mut self.known_points);
        let first = runs.runs.whole()?["run"].u64()?.get(0).unwrap_or(0);
        if !known_points.has(first % stored.grid_points()) {
            return Ok(());
        }
        let change = stored.source_replaced_by(&self.provenance.sources);
        change.map_or(Ok(()), |what| Err(self.request.refusal(&what)))
    }

    fn manifest_after(&self, index: &Index) -> Manifest {
        let (stored, learnt) = (&index.manifest, &self.provenance);
        let had_runs = !index.parts.is_empty();
        let mut manifest = self.request.manifest.clone();
        manifest.is_precise = learnt.is_precise;
        let mut notes = IndexSet::<_>::from_iter(stored.lasting_notes().cloned());
        if had_runs {
            manifest.keep_timeouts_of(stored);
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
        for source in &mut manifest.sources {
            let is_same = |new: &&Compiled| source.difference(std::slice::from_ref(new)).is_none();
            if let Some(new) = learnt.sources.iter().find(is_same) {
                // Older results learn what else went into a module, so that a later change is noticed.
                *source = source.completed_from(new).into_owned();
                source.learn_from(new);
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
        notes.extend(learnt.notes.iter().cloned());
        manifest.notes = notes.into_iter().collect();
        manifest.status_notes.clone_from(&learnt.status_notes);
        if self.keeps_plan {
            plan::copy(stored, &mut manifest);
            let note = stored.status_notes.get(&StatusNote::Precision);
            manifest.set_note(StatusNote::Precision, note.cloned());
        }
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

/// Makes room for new tries of these runs, which are in order. Gives the parts that hold any of
/// them, and the new parts in `draft` that have their other runs.
///
/// A failure leaves in the commit that brings its new try, so after a kill the run is stored once.
/// The caller must hold the lock, since shards may share a part.
fn rewrite_without(
    runs: &[u64],
    index: &Index,
    root: &Path,
    draft: &Path,
) -> Result<(Vec<Part>, Vec<Part>)> {
    let (mut retired, mut rewritten) = (Vec::new(), Vec::new());
    let may_hold_one = |part: &&Part| {
        let next = runs.get(runs.partition_point(|run| run < part.span().start()));
        next.is_some_and(|run| part.span().contains(run))
    };
    for part in index.parts.iter().filter(may_hold_one) {
        let stored = reader::of_parts(root, std::slice::from_ref(part))?;
        let table = stored.runs.whole()?;
        let ids = table["run"].u64()?.into_no_null_iter();
        let others = table.filter(&ids.map(|id| runs.binary_search(&id).is_err()).collect())?;
        if others.height() < table.height() {
            retired.push(part.clone());
            if others.height() > 0 {
                rewritten.push(Part::write(&stored.with_runs(others)?, draft)?);
            }
        }
    }
    Ok((retired, rewritten))
}

/// Drops the parts whose folders are gone. A user removes a damaged part to have its runs done again.
fn forget_missing_parts(mut index: Index, root: &Path) -> Result<Index> {
    let missing: Vec<_> = index
        .parts
        .extract_if(.., |part| {
            matches!(part.folder_in(root).try_exists(), Ok(false))
        })
        .collect();
    for part in &missing {
        let runs = counted(part.rows(Table::Runs), "run");
        warn(format_args!(
            "{} is missing, with {runs} that will be done again",
            part.folder_in(root).display()
        ));
    }
    if !missing.is_empty() {
        index.manifest.is_precise = false;
        index.write(root)?;
    }
    Ok(index)
}

impl StoredRuns {
    pub fn in_rows(rows: &Rows) -> Self {
        let mut earlier = Self::default();
        for run in &rows.runs {
            earlier.add(run.id as u32, run.failure.is_none());
        }
        earlier
    }

    fn add(&mut self, run: u32, is_ok: bool) {
        self.runs.insert(run.into());
        match is_ok {
            true => _ = self.good_run.get_or_insert(run),
            false => self.failed.insert(run.into()),
        }
    }

    fn of(stored: &Results) -> Result<Self> {
        let mut earlier = Self::default();
        for piece in stored.runs.pieces(&["run", "status"]) {
            let piece = piece?;
            let statuses = piece["status"].str()?.iter();
            for (id, status) in piece["run"].u64()?.into_no_null_iter().zip(statuses) {
                let run = u32::try_from(id).map_err(|_| "the stored runs have ids too large")?;
                earlier.add(run, status == Some(RunStatus::Ok.name()));
            }
        }
        Ok(earlier)
    }
}
