//! What was run: the JSON file of a results folder.

pub(crate) mod difference;
pub(crate) mod missing;
mod notes;
pub(crate) mod origins;
pub(crate) mod values;

use std::borrow::Cow;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

use branchstat_base::error::AtPath;
use branchstat_base::files::content_hash;
use branchstat_source::{Candidate, Environment, TranslationUnit, former_hashes, relative_name};
use branchstat_stats::Precision;
use indexmap::IndexMap;
use missing::Completion;
pub(crate) use notes::StatusNote;
use serde::{Deserialize, Serialize};
use values::SiteValues;

use super::RunSet;
use crate::{Auto, DeviceInfo, Fallback, Result};

/// What was run, with what and on what.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Manifest {
    /// The experiment's name.
    pub name: String,
    /// The seed from which every run's seed follows.
    pub seed: u64,
    /// The repeats asked for at each point.
    pub repeats: u64,
    /// The parameters that have one value.
    pub fixed: IndexMap<String, serde_json::Value>,
    /// The fixed parameters that are the text "inf", "-inf" or "NaN", which otherwise stands for a number.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) fixed_as_text: Vec<String>,
    /// The values of each swept parameter.
    pub swept: IndexMap<String, Vec<serde_json::Value>>,
    /// The table of sampled parameters, whose values are in `runs`.
    pub samples: Option<Samples>,
    /// The program that was repeated and its arguments, with their placeholders.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub command: Vec<String>,
    /// The file that the program had as its standard input.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stdin: Option<String>,
    /// The kernel whose launches began the program's steps.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step_kernel: Option<String>,
    /// The automatic probes that were asked for in what the program compiles at run time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub auto: Option<Auto>,
    /// Each module that was launched.
    pub sources: Vec<Compiled>,
    /// The BLAKE3 hash of each input file.
    pub inputs: IndexMap<String, String>,
    /// The hash of each file that the program's arguments name, and that its runs left as it was.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub named_files: IndexMap<String, String>,
    /// The time that the first runs were allowed, in seconds. See [`timeout_of`](Self::timeout_of).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeout_s: Option<f64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) other_timeouts: Vec<OtherTimeout>,
    /// The device and its compiler. Counts from elsewhere have none.
    pub device: Option<DeviceInfo>,
    /// Whether divergent warps were counted.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub divergence: bool,
    /// What the hits and visits count.
    #[serde(default)]
    pub(crate) unit: Unit,
    /// Whether no run asked for its seed or its id, so that the repeats at a point are copies.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub ignores_seed: bool,
    /// The number of shards that the runs were last split into, if they were.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shards: Option<u32>,
    /// A hash of the code of shards that replace results, by which they know each other.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) code_hash: Option<String>,
    /// The precision to stop at, in which case `repeats` was the most allowed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until: Option<Precision>,
    /// Whether that precision was reached.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_precise: bool,
    /// The conditions that [`Results::filter`](crate::Results::filter) chose these runs by.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub filters: Vec<String>,
    /// The names that were recorded before those filters, which remain keys to group by.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) record_names: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) completion: Option<Completion>,
    /// For counts from elsewhere, a hash of their file's path and time of writing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) file_id: Option<String>,
    /// For merged results, what was run in each origin.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub origins: IndexMap<String, Manifest>,
    /// The experiment file, if there was one. It is stored relative to the results folder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<PathBuf>,
    /// The BLAKE3 hash of that file's buffers, variables and launches.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file_hash: Option<String>,
    /// What a reader of the results should know.
    pub notes: Vec<String>,
    /// Which of those notes later work outdates. The key is stored even if it is empty, since a
    /// folder without it is an older one.
    #[serde(default)]
    pub(crate) status_notes: IndexMap<StatusNote, String>,
}

/// What hits and visits count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Unit {
    #[default]
    Threads,
    /// As [`Results::divergence`](crate::Results::divergence) gives them.
    Warps,
}

impl Unit {
    /// What is added to an experiment's name, for its readers.
    pub fn suffix(self) -> &'static str {
        match self {
            Self::Threads => "",
            Self::Warps => " (split warps)",
        }
    }

    /// The unit of old results or an old figure, which recorded it only in the name.
    pub fn of_old_name(name: &str) -> Self {
        match name.contains(" (split warps)") {
            true => Self::Warps,
            false => Self::Threads,
        }
    }
}

/// Runs whose limit was not [`Manifest::timeout_s`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct OtherTimeout {
    timeout_s: Option<f64>,
    runs: RunSet,
}

/// A table of sampled parameters.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Samples {
    /// The parameters' names.
    pub columns: Vec<String>,
    /// The number of samples.
    pub rows: usize,
    /// A BLAKE3 hash of their values.
    pub hash: String,
}

/// What went into one module.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Compiled {
    /// The BLAKE3 hash of the text of the main file, then of each local header.
    pub files: IndexMap<String, String>,
    /// The user's other headers, and the user's options for the compiler. Older results do not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub environment: Option<Environment>,
    /// Its macros, each as `NAME=value`.
    pub defines: Vec<String>,
    /// Whether a GPU was kept from fusing multiplies and adds.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unfused: bool,
    /// The stack that was asked for each thread, unless that was left to the source or to CUDA.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stack_bytes: Option<usize>,
    /// The heap that was asked for, unless that was left to the source or to CUDA.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub heap_bytes: Option<usize>,
    /// The automatic probes that were asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub auto: Option<Auto>,
    /// The code that automatic probes were asked for. `sites` has the part that got a probe.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) candidates: Vec<Candidate>,
    /// The slower paths that its launched kernels took on a GPU. They change no count.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fallbacks: Vec<Fallback>,
    #[serde(default, skip_serializing_if = "SiteValues::is_empty")]
    pub(crate) values: SiteValues,
    #[serde(skip)]
    former_hashes: FormerHashes,
}

/// For each hash that older results may have for a file with other line ends, the hash of today.
#[derive(Clone, Debug, Default)]
struct FormerHashes(HashMap<String, String>);

/// Former hashes are not stored, and follow from the text, so they never tell modules apart.
impl PartialEq for FormerHashes {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Compiled {
    pub(crate) fn of(unit: &TranslationUnit) -> Self {
        let (mut files, mut former) = (IndexMap::new(), HashMap::new());
        for file in unit.files.iter().filter(|file| !file.is_external) {
            let hash = content_hash(file.text.as_bytes());
            let others = former_hashes(&file.text).chain(file.raw_hash.clone());
            former.extend(others.map(|other| (other, hash.clone())));
            files.insert(file.name.clone(), hash);
        }
        Self {
            files,
            former_hashes: FormerHashes(former),
            fallbacks: Vec::new(),
            values: SiteValues::default(),
            environment: Some(unit.environment()),
            defines: unit.defines.clone(),
            unfused: !unit.may_fuse,
            stack_bytes: unit.limits.stack_bytes,
            heap_bytes: unit.limits.heap_bytes,
            auto: unit.automatic.as_ref().map(|all| all.choice.clone()),
            candidates: unit
                .automatic
                .iter()
                .flat_map(|all| all.candidates())
                .collect(),
        }
    }

    /// Adds this module to a list, and tells whether it is new there. A module that differs only
    /// in what its launches have shown is the same module, and gains that.
    pub(crate) fn add_to(self, all: &mut Vec<Self>) -> bool {
        let mut alike = self.clone();
        let known = all.iter().position(|other| {
            alike.fallbacks.clone_from(&other.fallbacks);
            alike.values.clone_from(&other.values);
            alike == *other
        });
        match known {
            Some(known) => all[known].learn_from(&self),
            None => all.push(self),
        }
        known.is_none()
    }

    /// Adds the fallbacks and the values that other launches of this module have shown.
    pub(crate) fn learn_from(&mut self, other: &Self) {
        let mut more = other.fallbacks.clone();
        more.retain(|new| !self.fallbacks.contains(new));
        self.fallbacks.extend(more);
        self.values.extend(&other.values);
    }

    /// This module, with what older results leave unsaid or hash otherwise filled in from `other`.
    pub(crate) fn completed_from(&self, other: &Self) -> Cow<'_, Self> {
        let mut completed = Cow::Borrowed(self);
        if self.environment.is_none() {
            let own = completed.to_mut();
            own.environment.clone_from(&other.environment);
            for hash in own.files.values_mut() {
                *hash = other.former_hashes.0.get(hash).unwrap_or(hash).clone();
            }
        }
        completed
    }
}

impl Manifest {
    /// Whether the runs are an experiment's own, and not merged, filtered or from elsewhere.
    pub(crate) fn is_as_run(&self) -> bool {
        self.device.is_some() && self.origins.is_empty() && self.filters.is_empty()
    }

    pub(crate) fn grid_points(&self) -> u64 {
        let sizes = self.swept.values().map(|values| values.len() as u64);
        sizes.fold(1, u64::saturating_mul).max(1)
    }

    pub(crate) fn points(&self) -> u64 {
        let samples = self.samples.as_ref().map_or(1, |samples| samples.rows);
        self.grid_points().saturating_mul(samples.max(1) as u64)
    }

    pub(crate) fn planned_runs(&self) -> u64 {
        self.points().saturating_mul(self.repeats)
    }

    /// How many runs are missing if `runs` have been done.
    pub(crate) fn lacks(&self, runs: u64) -> u64 {
        match self.is_as_run() && !self.is_precise {
            true => self.planned_runs().saturating_sub(runs),
            false => 0,
        }
    }

    /// The time that a run was allowed, in seconds, if it had a limit.
    pub fn timeout_of(&self, run: u64) -> Option<f64> {
        let other = self.other_timeouts.iter().find(|it| it.runs.has(run));
        other.map_or(self.timeout_s, |other| other.timeout_s)
    }

    /// Takes over the limits that earlier runs had.
    pub(crate) fn keep_timeouts_of(&mut self, earlier: &Self) {
        self.timeout_s = earlier.timeout_s;
        self.other_timeouts.clone_from(&earlier.other_timeouts);
    }

    /// Records the limit of runs that are being stored, in place of that of any earlier try.
    pub(crate) fn record_timeout(&mut self, runs: &[u64], timeout_s: Option<f64>) {
        let others = &mut self.other_timeouts;
        if timeout_s != self.timeout_s && others.iter().all(|it| it.timeout_s != timeout_s) {
            let runs = RunSet::default();
            others.push(OtherTimeout { timeout_s, runs });
        }
        for other in others.iter_mut() {
            match other.timeout_s == timeout_s {
                true => other.runs.extend(runs.iter().copied()),
                false => runs.iter().for_each(|&run| other.runs.remove(run)),
            }
        }
        others.retain(|other| !other.runs.is_empty());
    }

    /// Its modules, and those of what it was merged from.
    pub(crate) fn all_sources(&self) -> impl Iterator<Item = &Compiled> {
        let merged = self.origins.values().flat_map(|origin| &origin.sources);
        self.sources.iter().chain(merged)
    }

    /// The manifest as a folder stores it, with the path of the experiment file made relative.
    pub(crate) fn located_from(mut self, folder: &Path) -> Result<Self> {
        let root = folder.canonicalize().at("open", folder)?;
        self.move_file(&|file| relative_name(file, &root).into());
        Ok(self)
    }

    /// Undoes [`located_from`](Self::located_from).
    pub(crate) fn located_in(mut self, folder: &Path) -> Result<Self> {
        let root = folder.canonicalize().at("open", folder)?;
        self.move_file(&|file| {
            root.join(file)
                .canonicalize()
                .unwrap_or_else(|_| root.join(file))
        });
        Ok(self)
    }

    /// Changes the path of the experiment file, here and in every origin.
    fn move_file(&mut self, to: &impl Fn(&Path) -> PathBuf) {
        self.file = self.file.as_deref().map(to);
        self.origins
            .values_mut()
            .for_each(|origin| origin.move_file(to));
    }
}
