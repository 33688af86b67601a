//! From an experiment to its results: which shard it is, and where its runs go.

use branchstat_base::files::{content_hash, file_hash};
use branchstat_base::invalid;
use branchstat_base::notice::inform;
use branchstat_base::settings::{CODE, SHARD};

use super::runner::Runner;
use super::{Experiment, Plan, RunSource};
use crate::results::{
    BackgroundWriter, Compiled, StoreWriter, StoredRuns, WriteRequest, holds_runs,
};
use crate::{IfExists, Result, Results, Shard};

impl Experiment {
    /// Runs a plan and stores its results. `start` is not called if they can be loaded. `loaded` are
    /// the modules that its runs could launch, if they are known.
    pub(crate) fn execute<S: RunSource>(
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
        let is_closure = self.file_hash.is_none() && loaded.is_some();
        if is_closure && shard.is_some() && if_exists == IfExists::Replace {
            plan.manifest.code_hash = Some(code_hash()?);
        }
        // A Rust program that asks to resume expects stored runs, but the user of a command may not.
        let is_expected = is_closure && if_exists == IfExists::Resume;
        let only_loads = if_exists == IfExists::Load && shard.is_none() && !self.retries_failed;
        let request = WriteRequest {
            folder,
            if_exists,
            shard,
            manifest: plan.manifest.clone(),
            loaded,
        };
        if only_loads && holds_runs(&request.folder) {
            return request.load();
        }
        let (writer, stored) = StoreWriter::open(request)?;
        let writer = BackgroundWriter::start(writer, plan.varying.clone())?;
        let root = writer.root().display().to_string();
        let runner = Runner::new(self, start(plan)?, share, stored, Some(writer));
        if let Some(runs) = runner.stored_so_far().filter(|_| !is_expected) {
            inform(format_args!("{root} already has {runs}"));
        }
        runner.run()
    }

    fn chosen_shard(&self) -> Result<Option<Shard>> {
        let shard = match self.shard {
            Some((index, count)) => Some(Shard::new(index, count)?),
            None if self.store.is_some() => SHARD.parse()?,
            None => None,
        };
        match shard {
            Some(shard) if self.until.is_some() && shard.count() > 1 => Err(invalid!(
                "shard {shard} cannot stop at a precision, which depends on the runs of all \
                 shards. Give the shards a number of runs, and extend it if need be"
            )),
            _ => Ok(shard),
        }
    }
}

/// A hash of the running code. It tells a late shard, which must keep the runs of the others, from
/// a shard whose closure has been edited.
fn code_hash() -> Result<String> {
    match CODE.value() {
        Some(code) => Ok(content_hash(code.as_encoded_bytes())),
        None => file_hash(&std::env::current_exe()?),
    }
}
