//! What the recorders of one started program have said, turned into counts for each step.

use std::collections::{BTreeMap, HashMap};

use branchstat_stats::Tally;
use indexmap::IndexSet;

use super::message::Message;
use crate::{Error, ErrorKind};

/// The counts of each step in which the GPU worked, by position in [`Transcript::symbols`].
pub(super) type Steps = BTreeMap<u32, HashMap<usize, Tally>>;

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
    pub fn add(&mut self, id: &str, message: &Message) {
        let recorder = self.recorders.entry(id.to_owned()).or_default();
        match *message {
            Message::Unit(_) => {}
            Message::Place(symbol) => _ = self.symbols.insert(symbol.to_owned()),
            Message::Device(name) => self.device = Some(name.to_owned()),
            Message::Launch => {
                recorder.has_launched = true;
                (recorder.is_collected, recorder.has_ended) = (false, false);
            }
            Message::Count {
                counter,
                total,
                symbol,
            } => {
                let credited = recorder.totals.entry(counter.to_owned()).or_default();
                // A kernel of another thread may be midway. Its hits then wait for their visits.
                let visits = total.visits.saturating_sub(credited.visits);
                let hits = total.hits.saturating_sub(credited.hits).min(visits);
                *credited += Tally { hits, visits };
                if visits > 0 {
                    let (place, _) = self.symbols.insert_full(symbol.to_owned());
                    let step = self.steps.entry(self.step).or_default();
                    *step.entry(place).or_default() += Tally { hits, visits };
                }
            }
            Message::Collected => {
                recorder.is_collected = true;
                if std::mem::take(&mut recorder.has_launched) && self.problem.is_none() {
                    self.steps.entry(self.step).or_default();
                }
            }
            Message::End => recorder.has_ended = true,
            Message::Step | Message::Run => {
                self.step += u32::from(*message == Message::Step);
                let mut others = self.recorders.iter().filter(|(other, _)| *other != id);
                if others.any(|(_, other)| !other.has_ended) {
                    self.fail(
                        ErrorKind::Other,
                        "steps and runs can be marked only while one process uses CUDA; \
                         remove the calls of `next_step` and `next_run`",
                    );
                }
            }
            Message::Fault(cause) => {
                self.fail(ErrorKind::Fault, &format!("the GPU failed: {cause}"));
            }
            Message::Lost => self.fail(
                ErrorKind::Other,
                "a CUDA context was destroyed or set aside before its counts were read; \
                 call `branchstat::next_step()` just before that",
            ),
            Message::Unavailable => self.fail(
                ErrorKind::Unavailable,
                "the program launched a kernel, but CUDA did not start; \
                 it needs a GPU, and a driver for CUDA 12 or later",
            ),
        }
    }

    pub fn fail(&mut self, kind: ErrorKind, message: &str) {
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
