//! The runs of experiments that the user has stopped, which this process keeps until they go on.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use branchstat_base::format::counted;
use branchstat_base::invalid;
use branchstat_base::notebook::Kernel;
use branchstat_base::notice::inform;

use super::FinishedRuns;
use crate::results::tables::rows::Rows;
use crate::results::{Compiled, Manifest};
use crate::{Error, Result, Results, Shard, Table};

struct Register {
    /// The latest is last.
    kept: Vec<Arc<StoppedRuns>>,
    /// The name of the latest stopped experiment, if none of its runs had finished.
    without_runs: Option<String>,
    /// The latest cell to run an experiment, and how many it has finished, by name and by [`identity`].
    cell: u64,
    finished: BTreeMap<String, BTreeMap<String, usize>>,
}

/// Where an experiment comes in its cell. The passes of a loop may differ only in what their closure
/// captures, so this is all that tells whose the stopped runs are.
#[derive(Clone, Copy)]
struct Turn {
    /// How many experiments with the same [`identity`] the cell had finished.
    after_alike: usize,
    is_first_of_name: bool,
}

impl Register {
    fn turn_of(&mut self, name: &str, identity: &str) -> Turn {
        let cell = Kernel::of_process().map_or(0, Kernel::cell);
        if std::mem::replace(&mut self.cell, cell) != cell {
            self.finished.clear();
        }
        let namesakes = self.finished.get(name);
        Turn {
            after_alike: namesakes
                .and_then(|it| it.get(identity))
                .map_or(0, |&it| it),
            is_first_of_name: namesakes.is_none(),
        }
    }
}

/// What decides an experiment's runs, of all that its manifest has. Only a notebook has use for it.
fn identity(it: &Manifest) -> Option<String> {
    let samples = it.samples.as_ref().map(|samples| &samples.hash);
    Kernel::of_process()
        .map(|_| format!("{:?}", (it.seed, &it.fixed, &it.swept, samples, &it.inputs)))
}

fn register() -> MutexGuard<'static, Register> {
    static REGISTER: Mutex<Register> = Mutex::new(Register {
        kept: Vec::new(),
        without_runs: None,
        cell: 0,
        finished: BTreeMap::new(),
    });
    REGISTER.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) struct StoppedRuns {
    pub results: Results,
    /// The same runs in the form that more can be added to. There are none if a folder has them.
    pub rows: Rows,
    folder: Option<PathBuf>,
    shard: Option<Shard>,
    turn: Turn,
}

impl StoppedRuns {
    /// Such as "120 stopped runs of `heston`".
    pub fn words(&self) -> String {
        let runs = counted(self.results.run_count(), "stopped run");
        format!("{runs} of `{}`", self.results.manifest.name)
    }

    /// Why an experiment that has their manifest cannot go on from these runs, if it cannot.
    pub fn obstacle(&self, now: &Manifest, loaded: Option<&[Compiled]>) -> Option<String> {
        let last_run = self.rows.runs.last().map_or(0, |run| run.id);
        match self.results.manifest.difference_with(now, loaded) {
            Some(what) => Some(format!("had a different {what}")),
            None => (last_run >= now.planned_runs())
                .then(|| "go beyond the runs that are asked for now".to_owned()),
        }
    }

    pub fn refusal(&self, obstacle: &str) -> Error {
        invalid!(
            "cannot resume: the {} {obstacle}. Undo that change, or leave out `.resume()` to start \
             afresh",
            self.words()
        )
    }

    /// Whether a later try has done only some of these runs again, and with the same results.
    fn contain(&self, later: &Results) -> bool {
        let begins_alike = |table| {
            let [own, later] = [&self.results, later].map(|it| it.stored_table(table).ok());
            (own.zip(later))
                .is_some_and(|(own, it)| own.head(Some(it.height())).equals_missing(&it))
        };
        later.run_count() < self.results.run_count()
            && [Table::Runs, Table::Counts, Table::Records]
                .into_iter()
                .all(begins_alike)
    }
}

/// One call of an experiment, and what an earlier one left.
pub(super) struct Attempt {
    name: String,
    folder: Option<PathBuf>,
    shard: Option<Shard>,
    identity: Option<String>,
    turn: Turn,
    /// The runs of this experiment that were stopped with no folder.
    pub earlier: Option<Arc<StoppedRuns>>,
    /// Why it cannot go on from them, if it cannot.
    pub obstacle: Option<String>,
}

impl Attempt {
    pub fn new(
        manifest: &Manifest,
        loaded: Option<&[Compiled]>,
        folder: Option<PathBuf>,
        shard: Option<Shard>,
    ) -> Self {
        let identity = identity(manifest);
        let turn = register().turn_of(&manifest.name, identity.as_deref().unwrap_or_default());
        let is_own = |it: &&Arc<StoppedRuns>| {
            it.folder.is_none()
                && it.turn.after_alike == turn.after_alike
                && it.shard == shard
                && it.results.manifest.difference(manifest).is_none()
        };
        let earlier = register().kept.iter().find(is_own).cloned();
        Self {
            name: manifest.name.clone(),
            obstacle: earlier
                .as_ref()
                .and_then(|it| it.obstacle(manifest, loaded)),
            earlier,
            identity,
            turn,
            folder,
            shard,
        }
    }

    /// Refuses to resume if the stopped runs of this name are another experiment's, or elsewhere.
    pub fn check_namesakes(&self, manifest: &Manifest) -> Result<()> {
        let Some(other) = latest_named(&self.name) else {
            return Ok(());
        };
        let obstacle = match (other.results.manifest.difference(manifest), &other.folder) {
            _ if !(self.turn.is_first_of_name && other.turn.is_first_of_name) => {
                inform(format_args!(
                    "The {} are from another place in a loop or cell, so this experiment starts afresh.",
                    other.words()
                ));
                return Ok(());
            }
            (Some(what), _) => format!("had a different {what}"),
            (None, Some(folder)) => format!("were saved to {}", folder.display()),
            (None, None) => "had a different shard".to_owned(),
        };
        Err(other.refusal(&obstacle))
    }

    pub fn discard_earlier(&mut self) {
        if let Some(earlier) = self.earlier.take() {
            register().kept.retain(|it| !Arc::ptr_eq(it, &earlier));
        }
    }

    pub fn finish(mut self) {
        if let Some(identity) = self.identity.take() {
            let finished = &mut register().finished;
            *finished
                .entry(self.name.clone())
                .or_default()
                .entry(identity)
                .or_default() += 1;
        }
        self.forget_outdated();
    }

    /// Forgets what this attempt has outdated. A folder still has any runs that were stopped there.
    fn forget_outdated(mut self) {
        self.discard_earlier();
        let mut register = register();
        register.without_runs.take_if(|name| *name == self.name);
        if self.folder.is_some() {
            let is_here = |it: &StoppedRuns| it.folder == self.folder && it.shard == self.shard;
            register.kept.retain(|it| !is_here(it));
        }
    }

    /// Keeps the runs that a stop has left, and adds to its error how to get them and to go on.
    pub fn keep(mut self, mut error: Error, rows: Rows, how_to_go_on: &str) -> Error {
        let own = error.finished_runs().cloned();
        let own_count = own.as_ref().map_or(0, Results::run_count);
        let further = self.earlier.clone();
        let further = further.filter(|earlier| earlier.results.run_count() > own_count);
        // Someone who has forgotten to resume, and stops again at once, loses nothing.
        let outlasting = further.clone().filter(|earlier| {
            let agrees = own.iter().all(|own| earlier.contain(own));
            self.folder.is_none() && self.obstacle.is_none() && agrees
        });
        let latest = match (outlasting, own) {
            (Some(earlier), _) => {
                let words = earlier.words();
                error = error.with_hint(&format!("The {words} from before are kept instead."));
                earlier
            }
            (None, Some(results)) => {
                match further {
                    Some(_) if self.folder.is_some() => self.earlier = None,
                    Some(earlier) => {
                        let words = earlier.words();
                        let hint = format!("These replace the {words} from before, which differ.");
                        error = error.with_hint(&hint);
                    }
                    None => {}
                }
                let (folder, shard) = (self.folder.clone(), self.shard);
                Arc::new(StoppedRuns {
                    results,
                    rows,
                    folder,
                    shard,
                    turn: self.turn,
                })
            }
            (None, None) => {
                register().without_runs = Some(self.name);
                return error;
            }
        };
        self.forget_outdated();
        let mut register = register();
        register.kept.push(latest);
        register.without_runs = None;
        error.with_hint(&format!(
            "`Results::stopped()?` gives the finished runs. To carry on, {how_to_go_on}."
        ))
    }
}

/// The latest stopped runs of an experiment with this name.
pub(super) fn latest_named(name: &str) -> Option<Arc<StoppedRuns>> {
    let is_named = |it: &&Arc<StoppedRuns>| it.results.manifest.name == name;
    register().kept.iter().rfind(is_named).cloned()
}

impl Results {
    /// The finished runs of the experiment that was last stopped in this notebook, with or without
    /// a folder. They say how many runs are [missing](Self::missing_runs).
    ///
    /// They are kept until that experiment finishes. [`Experiment::resume`](crate::Experiment::resume)
    /// carries on from them.
    ///
    /// # Errors
    ///
    /// If no experiment is stopped, or if none of the latest one's runs had finished.
    ///
    /// ```
    /// # use branchstat::prelude::*;
    /// assert!(Results::stopped().is_err());
    /// ```
    pub fn stopped() -> Result<Self> {
        let register = register();
        match (&register.without_runs, register.kept.last()) {
            (Some(name), _) => Err(invalid!("`{name}` was stopped before any run had finished")),
            (None, Some(latest)) => Ok(latest.results.clone()),
            (None, None) => Err(invalid!(
                "no experiment has been stopped, or each has been finished since. \
                 `Results::load` opens the runs in a folder"
            )),
        }
    }
}
