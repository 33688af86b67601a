//! An experiment with no host logic, as a TOML file.

mod buffer;
mod launch;
mod ready;
mod term;

use std::path::{Path, PathBuf};

use branchstat_base::files::{check_size, content_hash, folder_of, read_text};
use branchstat_base::invalid;
use branchstat_base::seconds::time_limit;
use branchstat_source::TranslationUnit;
use branchstat_stats::Precision;
use buffer::BufferSpec;
use indexmap::IndexMap;
use launch::LaunchSpec;
use serde::Deserialize;
use term::Term;

use super::{Experiment, Value};
use crate::results::holds_runs;
use crate::{Auto, Error, IfExists, Result, Source, input};

const MAX_FILE_BYTES: u64 = 16 << 20;

/// The optional keys at the top of a file. Written below `[params]`, TOML makes parameters of them.
const SETTINGS: [&str; 8] = [
    "timeout_s",
    "witnesses",
    "divergence",
    "auto",
    "unfused",
    "stack_bytes",
    "heap_bytes",
    "include_dirs",
];

/// An experiment read from a TOML file. `docs/experiments.md` describes the form.
///
/// ```
/// # use branchstat::prelude::*;
/// let mut file = ExperimentFile::read("kernels/quadratic.toml")?;
/// file.experiment = file.experiment.runs(2);
/// let results = file.run(&Device::cpu()?)?;
/// assert_eq!(results.manifest().name, "quadratic");
/// # Ok::<(), Error>(())
/// ```
#[derive(Debug)]
pub struct ExperimentFile {
    /// The file's runs, seed and parameters, to change or add to before running.
    pub experiment: Experiment,
    /// The kernels' source, likewise.
    pub source: Source,
    path: PathBuf,
    variables: IndexMap<String, Term>,
    buffers: IndexMap<String, BufferSpec>,
    launches: Vec<LaunchSpec>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct FileToml {
    source: PathBuf,
    runs: u64,
    seed: Option<u64>,
    timeout_s: Option<f64>,
    until: Option<Precision>,
    witnesses: Option<u32>,
    #[serde(default)]
    divergence: bool,
    auto: Option<toml::Value>,
    #[serde(default)]
    unfused: bool,
    stack_bytes: Option<usize>,
    heap_bytes: Option<usize>,
    #[serde(default)]
    include_dirs: Vec<PathBuf>,
    #[serde(default)]
    defines: IndexMap<String, toml::Value>,
    #[serde(default)]
    params: IndexMap<String, Term>,
    #[serde(default)]
    buffers: IndexMap<String, BufferSpec>,
    #[serde(default)]
    variables: IndexMap<String, Term>,
    launch: Vec<LaunchSpec>,
}

impl ExperimentFile {
    /// Reads a file. The experiment takes the file's name, and paths are relative to its folder.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        check_size(path, MAX_FILE_BYTES, "an experiment file")?;
        let text = read_text(path)?;
        if text.contains('\0') {
            return Err(invalid!(
                "{} is not an experiment file, which is TOML text. Give a program to `exec`, or to \
                 `measure` after `--`",
                path.display()
            ));
        }
        let form = toml::from_str(&text).map_err(|cause| invalid!("{cause}"));
        let file = form.and_then(|form| Self::of(form, path));
        let mut file = file.map_err(|error| error.within(path.display()))?;
        // Only these parts decide what a run does. Unlike `toml::Value`, JSON holds any `u64`.
        let all: serde_json::Value = toml::from_str(&text).map_err(Error::other)?;
        let mut simulation = serde_json::json!([all["buffers"], all["variables"], all["launch"]]);
        simulation.sort_all_objects();
        file.experiment.file_hash = Some(content_hash(simulation.to_string().as_bytes()));
        Ok(file)
    }

    /// Fails now if running would for a source or input that cannot be read, or for the number of
    /// runs or a parameter. It compiles nothing, so it suits a machine that will not do the runs.
    pub fn check(&self) -> Result<()> {
        self.experiment.plan()?;
        self.unused_parameters()?;
        TranslationUnit::read(&self.source).map(drop)
    }

    /// The precision that the experiment stops at, if it has one.
    pub fn precision(&self) -> Option<&Precision> {
        self.experiment.until.as_ref()
    }

    /// Whether the experiment has a parameter of this name, or a launch, buffer or variable asks for one.
    pub fn has_param(&self, name: &str) -> bool {
        let Experiment { fixed, swept, .. } = &self.experiment;
        fixed.iter().any(|(own, _)| own == name)
            || swept.iter().any(|(own, _)| own == name)
            || self.uses(name)
    }

    fn uses(&self, parameter: &str) -> bool {
        let launches = self.launches.iter().flat_map(LaunchSpec::terms);
        let buffers = self.buffers.values().flat_map(BufferSpec::terms);
        let mut terms = launches.chain(buffers).chain(self.variables.values());
        terms.any(|term| term.mentions(parameter))
    }

    /// A note for each parameter that changes no run. It may be meant as a label, but a setting
    /// that would be ignored is refused.
    fn unused_parameters(&self) -> Result<Vec<String>> {
        let Experiment { fixed, swept, .. } = &self.experiment;
        let names = fixed.iter().map(|(name, _)| (name, "parameter"));
        let names = names.chain(swept.iter().map(|(name, _)| (name, "swept parameter")));
        let mut notes = Vec::new();
        for (name, noun) in names.filter(|(name, _)| !self.uses(name)) {
            if SETTINGS.contains(&name.as_str()) && !self.resumes() {
                return Err(invalid!(
                    "{}: `{name}` is under [params], where it sets nothing. Move it above the \
                     first [table]",
                    self.path.display()
                ));
            }
            notes.push(format!(
                "No launch, buffer or variable uses the {noun} `{name}`, so it changes nothing."
            ));
        }
        Ok(notes)
    }

    /// Runs that are stored with a misplaced setting can be resumed only with the same parameters.
    fn resumes(&self) -> bool {
        let store = self.experiment.store.as_ref();
        store.is_some_and(|(folder, if_exists)| {
            *if_exists != IfExists::Replace && holds_runs(folder)
        })
    }

    fn of(form: FileToml, path: &Path) -> Result<Self> {
        if form.launch.is_empty() {
            return Err(invalid!("there is no [[launch]]"));
        }
        let folder = folder_of(path);
        let mut source = Source::file(folder.join(&form.source));
        source = match form.auto {
            None | Some(toml::Value::Boolean(false)) => source,
            Some(toml::Value::Boolean(true)) => source.auto(Auto::all()),
            Some(choice) => source.auto(choice.try_into().map_err(|cause: toml::de::Error| {
                invalid!(
                    "`auto` must be a bool, or a table of `kinds`, `files` and `functions`: {}",
                    cause.message()
                )
            })?),
        };
        if form.unfused {
            source = source.unfused();
        }
        if let Some(bytes) = form.stack_bytes {
            source = source.stack_bytes(bytes);
        }
        if let Some(bytes) = form.heap_bytes {
            source = source.heap_bytes(bytes);
        }
        for include in &form.include_dirs {
            source = source.include_dir(folder.join(include));
        }
        for (name, value) in &form.defines {
            source = match value {
                toml::Value::String(text) => source.define(name, text),
                other => source.define(name, other),
            };
        }

        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        let mut experiment = Experiment::new(name).runs(form.runs);
        experiment.seed = form.seed;
        experiment.until = form.until;
        experiment.file = path.canonicalize().ok();
        experiment.probe_options.witnesses =
            form.witnesses.unwrap_or(experiment.probe_options.witnesses);
        experiment.probe_options.divergence = form.divergence;
        let limit = form.timeout_s.map(time_limit).transpose();
        experiment.timeout = limit.map_err(|error| error.within("`timeout_s`"))?;
        for (name, given) in &form.params {
            experiment = match given {
                Term::List(list) => {
                    let values: Result<Vec<_>> =
                        list.iter().map(|item| value(name, item)).collect();
                    experiment.sweep(name, values?)
                }
                _ => experiment.param(name, value(name, given)?),
            };
        }
        for (name, buffer) in &form.buffers {
            in_buffer(name, buffer.check_size(folder))?;
        }
        for file in form.buffers.values().filter_map(BufferSpec::file) {
            experiment = with_input(experiment, &folder.join(file))?;
        }
        Ok(Self {
            experiment,
            path: path.to_owned(),
            source,
            variables: form.variables,
            buffers: form.buffers,
            launches: form.launch,
        })
    }
}

/// The files of a folder are named by their paths in it, which hold the values of its partitions.
fn with_input(mut experiment: Experiment, path: &Path) -> Result<Experiment> {
    if !path.is_dir() {
        return Ok(experiment.input(path));
    }
    for file in input::files_in(path)? {
        let name = file.strip_prefix(folder_of(path)).unwrap_or(&file);
        experiment.inputs.push((name.display().to_string(), file));
    }
    Ok(experiment)
}

fn value(name: &str, given: &Term) -> Result<Value> {
    match given {
        Term::Integer(integer) => Ok(integer.into()),
        Term::Large(integer) => Ok(integer.into()),
        Term::Real(real) => Ok(real.into()),
        Term::Flag(flag) => Ok(flag.into()),
        Term::Name(text) => Ok(text.into()),
        _ => Err(invalid!(
            "the parameter `{name}` must be a number, a bool, text or a list of those"
        )),
    }
}

/// Names the buffer in an error.
fn in_buffer<T>(name: &str, outcome: Result<T>) -> Result<T> {
    outcome.map_err(|error| error.within(format_args!("the buffer `{name}`")))
}
