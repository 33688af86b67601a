//! From an experiment to its results: which shard it is, and where its runs go.

use std::path::Path;

use branchstat_base::files::{content_hash, file_hash};
use branchstat_base::invalid;
use branchstat_base::notice::inform;

use super::runner::Runner;
use super::{Experiment, Plan, RunSource};
use crate::results::{BackgroundWriter, Compiled, Request, StoreWriter, StoredRuns, holds_runs};
use crate::{IfExists, Result, Results, Shard};

const SHARD_VARIABLE: &str = "BRANCHSTAT_SHARD";
/// Any text that changes when a notebook's code does.
const CODE_VARIABLE: &str = "BRANCHSTAT_CODE";

impl Experiment {
    /// Runs a plan and stores its results. `start` is not called if they can be loaded. `loaded` are
    /// the modules that its runs could launch, if they are known.
    pub(crate) fn conduct<S: RunSource>(
        &self,
        mut plan: Plan,
        loaded: Option<Vec<Compiled>>,
        start: impl FnOnce(Plan) -> Result<S>,
    ) -> Result<Results> {
        let shard = self.chosen_shard()?;
        plan.manifest.shards = shard.map(Shard::count);
        let share = shard.unwrap_or(Shard::ALL);
        let Some((folder, if_exists)) = self.store.clone() else {
            return Runner::new(self, start(plan)?, share, StoredRuns::default(), None).run();
        };
        let only_loads = if_exists == IfExists::Load && shard.is_none() && !self.retries_failed;
        if only_loads && holds_runs(&folder) {
            return load_same(&folder, &plan, &loaded.unwrap_or_default());
        }
        let is_closure = self.file_hash.is_none() && loaded.is_some();
        if is_closure && shard.is_some() && if_exists == IfExists::Replace {
            plan.manifest.code_hash = Some(code_hash()?);
        }
        // A program that asks to resume expects it, where a command's user may not.
        let is_expected = is_closure && if_exists == IfExists::Resume;
        let (campaign, earlier) = StoreWriter::open(Request {
            folder,
            if_exists,
            shard,
            manifest: plan.manifest.clone(),
            loaded,
        })?;
        let stream = BackgroundWriter::start(campaign, plan.varying.clone())?;
        let root = stream.root().display().to_string();
        let runner = Runner::new(self, start(plan)?, share, earlier, Some(stream));
        if let Some(standing) = runner.standing().filter(|_| !is_expected) {
            inform(format_args!("{root} already has {standing}"));
        }
        runner.run()
    }

    fn chosen_shard(&self) -> Result<Option<Shard>> {
        let variable = std::env::var(SHARD_VARIABLE).unwrap_or_default();
        let shard = match self.shard {
            Some((index, count)) => Shard::new(index, count)?,
            None if self.store.is_none() || variable.is_empty() => return Ok(None),
            None => variable
                .parse::<Shard>()
                .map_err(|error| error.within(SHARD_VARIABLE))?,
        };
        match self.until.is_some() && shard.count() > 1 {
            true => Err(invalid!(
                "shard {shard} cannot stop at a precision, which depends on the runs of all \
                 shards. Give the shards a number of runs, and extend it if need be"
            )),
            false => Ok(Some(shard)),
        }
    }
}

/// Tells a late shard, which must keep the runs of the others, from one whose closure has been edited.
fn code_hash() -> Result<String> {
    match std::env::var_os(CODE_VARIABLE) {
        Some(code) => Ok(content_hash(code.as_encoded_bytes())),
        None => file_hash(&std::env::current_exe()?),
    }
}

fn load_same(folder: &Path, plan: &Plan, loaded: &[Compiled]) -> Result<Results> {
    let stored = Results::load(folder)?;
    let (then, mut now) = (stored.manifest(), plan.manifest.clone());
    // Nothing is run, so results from a GPU load on a machine that has none.
    now.device.clone_from(&then.device);
    let is_partial = stored.run_count() != u64::from(plan.runs) && !then.is_precise;
    let refused = |what: &str, remedy: &str| {
        Err(invalid!(
            "the results in {} have a different {what}. Use `IfExists::{remedy}`, or another folder",
            folder.display()
        ))
    };
    match then.difference(&now).or_else(|| then.edit_among(loaded)) {
        Some(what) => refused(&what, "Replace"),
        None if then.until != now.until => refused("precision", "Replace"),
        None if then.repeats != now.repeats || is_partial => refused("number of runs", "Resume"),
        None => Ok(stored),
    }
}
