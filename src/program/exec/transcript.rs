//! What the recorders of one started program have said, turned into counts for each step.
//!
//! Each line has the recorder's id, a verb and its operands. `branchstat/program/recorder.h` writes
//! them, and [`Transcript::add`] says what each verb means.

use std::collections::{BTreeMap, HashMap};

use branchstat_stats::Tally;
use indexmap::IndexSet;

use crate::{Error, ErrorKind};

/// The counts of each step in which the GPU worked, by position in [`Transcript::symbols`].
pub(super) type Steps = BTreeMap<u32, HashMap<usize, Tally>>;

/// What a line asks of whoever follows the program.
pub(super) enum Request<'line> {
    Nothing,
    /// Read a unit's table of sites from this file, which is beside the pipes.
    Table(&'line str),
    /// Answer `next_run`, in which the program now waits.
    NextRun,
}

/// A program has one recorder for each of its processes that uses CUDA.
#[derive(Default)]
pub(super) struct Transcript {
    pub symbols: IndexSet<String>,
    pub device: Option<String>,
    /// The first reason why the counts are not whole.
    pub problem: Option<Error>,
    recorders: HashMap<String, Recorder>,
    step: u32,
    steps: Steps,
}

#[derive(Default)]
struct Recorder {
    /// What each counter has been credited with.
    totals: HashMap<String, Tally>,
    has_launched: bool,
    is_collected: bool,
    has_ended: bool,
}

impl Transcript {
    /// Takes in a line, or gives `None` if it is malformed.
    pub fn add<'line>(&mut self, line: &'line str) -> Option<Request<'line>> {
        let (id, said) = line.split_once(' ')?;
        let (verb, operands) = said.split_once(' ').unwrap_or((said, ""));
        let recorder = self.recorders.entry(id.to_owned()).or_default();
        match verb {
            "table" => return Some(Request::Table(operands)),
            // The symbol of a probe's counters, whether or not it is ever reached.
            "probe" => _ = self.symbols.insert(operands.to_owned()),
            // The GPU that the next counts are from.
            "device" => self.device = Some(operands.to_owned()),
            // A kernel was launched in a context that had nothing left to read.
            "launch" => {
                recorder.has_launched = true;
                (recorder.is_collected, recorder.has_ended) = (false, false);
            }
            // The running totals of a counter, which is named by its context and address.
            "count" => {
                let [counter, hits, visits, symbol] = Vec::from_iter(operands.split(' '))[..]
                else {
                    return None;
                };
                let (hits, visits): (u64, u64) = (hits.parse().ok()?, visits.parse().ok()?);
                let credited = recorder.totals.entry(counter.to_owned()).or_default();
                // A kernel of another thread may be midway. Its hits then wait for their visits.
                let visits = visits.saturating_sub(credited.visits);
                let hits = hits.saturating_sub(credited.hits).min(visits);
                *credited += Tally { hits, visits };
                if visits > 0 {
                    let (probe, _) = self.symbols.insert_full(symbol.to_owned());
                    let step = self.steps.entry(self.step).or_default();
                    *step.entry(probe).or_default() += Tally { hits, visits };
                }
            }
            // Everything counted so far has been reported.
            "collected" => {
                recorder.is_collected = true;
                if std::mem::take(&mut recorder.has_launched) && self.problem.is_none() {
                    self.steps.entry(self.step).or_default();
                }
            }
            "end" => recorder.has_ended = true,
            "step" => {
                self.check_alone(id);
                self.step += 1;
            }
            "run" => {
                self.check_alone(id);
                return Some(Request::NextRun);
            }
            "fault" => self.fail(ErrorKind::Fault, &format!("the GPU failed: {operands}")),
            "lost" => self.fail(
                ErrorKind::Other,
                "a CUDA context was destroyed or set aside before its counts were read; \
                 call `branchstat::next_step()` just before that",
            ),
            "unavailable" => self.fail(
                ErrorKind::Unavailable,
                "the program launched a kernel, but CUDA did not start; \
                 it needs a GPU, and a driver for CUDA 12 or later",
            ),
            _ => return None,
        }
        Some(Request::Nothing)
    }

    fn check_alone(&mut self, id: &str) {
        let mut others = self.recorders.iter().filter(|(other, _)| *other != id);
        if others.any(|(_, other)| !other.has_ended) {
            self.fail(
                ErrorKind::Other,
                "steps and runs can be marked only while one process uses CUDA; \
                 remove the calls of `next_step` and `next_run`",
            );
        }
    }

    fn fail(&mut self, kind: ErrorKind, message: &str) {
        self.problem.get_or_insert(Error::new(kind, message));
    }

    /// The counts since the last call. Steps then start again from 0.
    pub fn take_steps(&mut self) -> Steps {
        self.step = 0;
        std::mem::take(&mut self.steps)
    }

    pub fn has_recorder(&self) -> bool {
        !self.recorders.is_empty()
    }

    /// Whether every recorder has reported all that it counted.
    pub fn is_whole(&self) -> bool {
        self.recorders.values().all(|own| own.is_collected)
    }
}
