//! What was run: the JSON file of a results folder.

use std::path::{Path, PathBuf};

use indexmap::{IndexMap, IndexSet};
use serde::{Deserialize, Serialize};

use crate::error::listed;
use crate::files::content_hash;
use crate::source::{Candidate, Program};
use crate::stats::Precision;
use crate::{Auto, DeviceInfo};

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
    /// The values of each swept parameter.
    pub swept: IndexMap<String, Vec<serde_json::Value>>,
    /// The table of sampled parameters, whose values are in `runs`.
    pub samples: Option<Samples>,
    /// The program that was repeated and its arguments, with their placeholders.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub command: Vec<String>,
    /// Each module that was launched.
    pub sources: Vec<Compiled>,
    /// The BLAKE3 hash of each input file.
    pub inputs: IndexMap<String, String>,
    /// The device and its compiler. Counts from elsewhere have none.
    pub device: Option<DeviceInfo>,
    /// The precision to stop at, in which case `repeats` was the most allowed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until: Option<Precision>,
    /// Whether that precision was reached.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_precise: bool,
    /// The conditions that [`Results::filter`](crate::Results::filter) chose these runs by.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub filters: Vec<String>,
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
    /// Its macros, each as `NAME=value`.
    pub defines: Vec<String>,
    /// Whether a GPU was kept from fusing multiplies and adds.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unfused: bool,
    /// The automatic probes that were asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub auto: Option<Auto>,
    /// Each place that automatic probes were asked for. Those in `sites` have one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) candidates: Vec<Candidate>,
}

impl Compiled {
    pub(crate) fn of(program: &Program) -> Self {
        let files = program.files.iter();
        Self {
            files: files
                .map(|file| (file.name.clone(), content_hash(file.text.as_bytes())))
                .collect(),
            defines: program.defines.clone(),
            unfused: !program.may_fuse,
            auto: program.automatic.as_ref().map(|all| all.choice.clone()),
            candidates: program
                .automatic
                .iter()
                .flat_map(|all| all.candidates())
                .collect(),
        }
    }
}

impl Manifest {
    /// The first way in which `other` was asked to do something else.
    pub(crate) fn difference(&self, other: &Self) -> Option<&'static str> {
        let differences = [
            (self.name != other.name, "name"),
            (self.seed != other.seed, "seed"),
            (self.repeats != other.repeats, "number of runs"),
            (self.until != other.until, "precision"),
            (self.fixed != other.fixed, "fixed parameter"),
            (!self.swept.iter().eq(&other.swept), "sweep"),
            (self.samples != other.samples, "table of samples"),
            (self.command != other.command, "command"),
            (self.inputs != other.inputs, "input file"),
            (self.file_hash != other.file_hash, "buffer or launch"),
        ];
        differences
            .into_iter()
            .find_map(|(differs, what)| differs.then_some(what))
    }

    /// The source files, macros and inputs that differ, in words. Counts from elsewhere record
    /// none, and so differ from nothing.
    pub(crate) fn changes(&self, other: &Self) -> Option<String> {
        let (own, others) = (self.ingredients(), other.ingredients());
        let changed = own.symmetric_difference(&others).map(|&(name, _)| name);
        let changed: IndexSet<_> = changed.collect();
        let are_known = self.device.is_some() && other.device.is_some();
        (are_known && !changed.is_empty()).then(|| listed(changed))
    }

    /// Its modules, and those of what it was merged from.
    pub(super) fn all_sources(&self) -> impl Iterator<Item = &Compiled> {
        let merged = self.origins.values().flat_map(|origin| &origin.sources);
        self.sources.iter().chain(merged)
    }

    /// Likewise for one run, which may use only some modules and may not know the inputs.
    pub(crate) fn changes_in_part(&self, run: &Self) -> Option<String> {
        let mut used = self.clone();
        if run.file_hash.is_none() {
            used.file_hash = None;
            used.inputs.clear();
        }
        if run
            .sources
            .iter()
            .all(|source| self.sources.contains(source))
        {
            used.sources.clone_from(&run.sources);
        }
        used.changes(run)
    }

    /// Changes the path of the experiment file, here and in every origin.
    pub(super) fn move_file(&mut self, to: &impl Fn(&Path) -> PathBuf) {
        self.file = self.file.as_deref().map(to);
        self.origins
            .values_mut()
            .for_each(|origin| origin.move_file(to));
    }

    /// Each name with its hash.
    fn ingredients(&self) -> IndexSet<(&str, &str)> {
        let files = self.sources.iter().flat_map(|source| &source.files);
        let hashed = files
            .chain(&self.inputs)
            .map(|(name, hash)| (name.as_str(), hash.as_str()));
        let defines = self.sources.iter().flat_map(|source| &source.defines);
        hashed
            .chain(
                self.file_hash
                    .as_deref()
                    .map(|hash| ("the experiment file", hash)),
            )
            .chain(defines.map(|define| (define.as_str(), "")))
            .chain(
                self.sources
                    .iter()
                    .any(|source| source.unfused)
                    .then_some(("unfused", "")),
            )
            .collect()
    }
}
