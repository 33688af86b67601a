//! What can be known of an experiment file with no device and no compiler.

use branchstat_source::TranslationUnit;
use branchstat_stats::Precision;

use super::ExperimentFile;
use crate::Result;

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
}
