//! From an experiment to its results: which shard it is, and where its runs go.

use std::sync::Arc;

use branchstat_base::files::{content_hash, file_hash};
use branchstat_base::format::counted;
use branchstat_base::invalid;
use branchstat_base::notebook::Kernel;
use branchstat_base::notice::inform;
use branchstat_base::settings::{CODE, IN_NOTEBOOK, SHARD};

use super::runner::Runner;
use super::stopped::{Attempt, StoppedRuns};
use super::{Experiment, Plan, RunSource};
use crate::results::tables::rows::Rows;
use crate::results::{
    BackgroundWriter, Compiled, IfStopped, Manifest, StoreWriter, WriteRequest, holds_runs,
};
use crate::{IfExists, Result, Results, Shard};

const OFFER: &str = "Add `.resume()` to the experiment to carry on from there";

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
        let folder = self.store.as_ref().map(|(folder, _)| folder.clone());
        let mut attempt = Attempt::new(&plan.manifest, loaded.as_deref(), folder, shard);
        let earlier = self.runs_to_resume(&mut attempt, &plan.manifest)?;
        let (mut rows, mut how_to_go_on) = (Rows::default(), "add `.resume()` and run it again");
        let outcome = match self.store.clone() {
            None => {
                let share = shard.unwrap_or(Shard::ALL);
                let mut runner = Runner::in_memory(self, start(plan)?, share, earlier.as_deref());
                let outcome = runner.run();
                rows = runner.into_rows();
                outcome
            }
            Some((folder, if_exists)) => {
                if let Some(earlier) = earlier {
                    earlier.results.save(&folder)?;
                    attempt.discard_earlier();
                }
                if if_exists == IfExists::Resume {
                    how_to_go_on = "run it again";
                }
                let request = WriteRequest {
                    folder,
                    if_exists,
                    if_stopped: self.if_stopped,
                    shard,
                    manifest: plan.manifest.clone(),
                    loaded,
                };
                self.run_into_folder(request, plan, start)
            }
        };
        if self.if_stopped == IfStopped::Resume {
            how_to_go_on = "run it again";
        }
        match outcome {
            Err(error) if error.is_stop() => Err(attempt.keep(error, rows, how_to_go_on)),
            outcome => outcome.inspect(|_| attempt.finish()),
        }
    }

    /// The runs in memory to go on from, if that is asked for. Otherwise the user is told of them.
    fn runs_to_resume(
        &self,
        attempt: &mut Attempt,
        manifest: &Manifest,
    ) -> Result<Option<Arc<StoppedRuns>>> {
        let Some(earlier) = attempt.earlier.clone() else {
            if self.if_stopped == IfStopped::Resume && self.store.is_none() {
                attempt.check_namesakes(manifest)?;
            }
            return Ok(None);
        };
        let is_taken = self.store.iter().any(|(folder, _)| holds_runs(folder));
        let why_unused = match (self.if_stopped, &attempt.obstacle) {
            (IfStopped::Discard, _) => {
                attempt.discard_earlier();
                return Ok(None);
            }
            _ if is_taken => "They cannot join the runs that the folder has".to_owned(),
            (IfStopped::Resume, None) => return Ok(Some(earlier)),
            (IfStopped::Resume, Some(obstacle)) => return Err(earlier.refusal(obstacle)),
            (IfStopped::Keep, None) => OFFER.to_owned(),
            (IfStopped::Keep, Some(obstacle)) => format!("They {obstacle}"),
        };
        inform(format_args!(
            "This notebook holds {}. {why_unused}. Running without them, which \
             discards them once this gets further.",
            earlier.words()
        ));
        Ok(None)
    }

    fn run_into_folder<S: RunSource>(
        &self,
        mut request: WriteRequest,
        plan: Plan,
        start: impl FnOnce(Plan) -> Result<S>,
    ) -> Result<Results> {
        let (if_exists, shard) = (request.if_exists, request.shard);
        let is_closure = self.file_hash.is_none() && request.loaded.is_some();
        if is_closure && shard.is_some() && if_exists == IfExists::Replace {
            request.manifest.code_hash = Some(code_hash()?);
        }
        let resumes = self.if_stopped == IfStopped::Resume;
        let is_in_notebook = IN_NOTEBOOK.is_set() || Kernel::of_process().is_some();
        if is_in_notebook && let Some(runs) = request.runs_to_offer() {
            let (runs, folder) = (counted(runs, "stopped run"), request.folder.display());
            inform(format_args!("{folder} holds {runs}. {OFFER}."));
        }
        // A Rust program that asks to resume expects stored runs, but the user of a command may not.
        let is_expected = is_closure && (resumes || if_exists == IfExists::Resume);
        let only_loads = if_exists == IfExists::Load && shard.is_none() && !self.retries_failed;
        if only_loads && holds_runs(&request.folder) && !(resumes && request.finds_stopped_runs()) {
            return request.load();
        }
        let (writer, stored) = StoreWriter::open(request)?;
        let writer = BackgroundWriter::start(writer, plan.varying.clone())?;
        let root = writer.root().display().to_string();
        let share = shard.unwrap_or(Shard::ALL);
        let mut runner = Runner::new(self, start(plan)?, share, stored, Some(writer));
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
