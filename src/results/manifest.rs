//! What was run: the JSON file of a results folder.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::DeviceInfo;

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
    /// Each module that was launched.
    pub sources: Vec<Compiled>,
    /// The BLAKE3 hash of each input file.
    pub inputs: IndexMap<String, String>,
    /// The device and its compiler. Counts from elsewhere have none.
    pub device: Option<DeviceInfo>,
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
}

impl Manifest {
    /// The first way in which `other` was asked to do something else.
    pub(crate) fn difference(&self, other: &Self) -> Option<&'static str> {
        let differences = [
            (self.name != other.name, "name"),
            (self.seed != other.seed, "seed"),
            (self.repeats != other.repeats, "number of runs"),
            (self.fixed != other.fixed, "fixed parameter"),
            (!self.swept.iter().eq(&other.swept), "sweep"),
            (self.samples != other.samples, "table of samples"),
            (self.inputs != other.inputs, "input file"),
        ];
        differences
            .into_iter()
            .find_map(|(differs, what)| differs.then_some(what))
    }
}
