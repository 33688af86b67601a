//! What can be known of an experiment file with no device and no compiler.

use branchstat_base::invalid;
use branchstat_source::TranslationUnit;
use branchstat_stats::Precision;

use super::ExperimentFile;
use super::buffer::BufferSpec;
use super::launch::LaunchSpec;
use crate::results::holds_runs;
use crate::{IfExists, Result};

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

impl ExperimentFile {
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

    /// A note for each parameter that changes no run. Such a one may be meant as a label, but a
    /// setting that would be ignored is refused.
    pub(super) fn unused_parameters(&self) -> Result<Vec<String>> {
        let launches = self.launches.iter().flat_map(LaunchSpec::terms);
        let buffers = self.buffers.values().flat_map(BufferSpec::terms);
        let terms = Vec::from_iter(launches.chain(buffers).chain(self.variables.terms()));
        let fixed = self
            .experiment
            .fixed
            .iter()
            .map(|(name, _)| (name, "parameter"));
        let swept = self
            .experiment
            .swept
            .iter()
            .map(|(name, _)| (name, "swept parameter"));
        let unused =
            (fixed.chain(swept)).filter(|(name, _)| !terms.iter().any(|it| it.mentions(name)));
        let note = |(name, noun): (&String, &str)| match SETTINGS.contains(&name.as_str())
            && !self.resumes()
        {
            true => Err(invalid!(
                "{}: `{name}` is under [params], where it sets nothing. Move it above the first [table]",
                self.path.display()
            )),
            false => Ok(format!(
                "No launch, buffer or variable uses the {noun} `{name}`, so it changes nothing."
            )),
        };
        unused.map(note).collect()
    }

    /// Runs that are stored with a misplaced setting can be resumed only with the same parameters.
    fn resumes(&self) -> bool {
        let store = self.experiment.store.as_ref();
        store.is_some_and(|(folder, if_exists)| {
            *if_exists != IfExists::Replace && holds_runs(folder)
        })
    }
}
