//! What an experiment repeats: a closure on a device, or a program of the user's.

use std::cell::{Cell, RefCell};

use super::{Ledger, Plan, Sim};
use crate::{Device, Error, Result};

/// Performs the runs that the runner asks for, and enters their counts in a ledger.
pub(crate) trait Subject {
    fn books(&mut self) -> (&mut Plan, &mut Ledger);

    /// Performs or queues a run, which is the last in the ledger.
    fn perform(&mut self, run: u32, seed: u64) -> Result<()>;

    /// Waits for the queued runs, and gives the last of them that failed.
    fn collect(&mut self) -> Result<Option<(u64, Error)>>;

    /// Completes the manifest, once there will be no more runs.
    fn finish(&mut self);
}

/// A closure that runs on a device.
pub(super) struct Simulation<'a> {
    sim: Sim,
    simulate: &'a mut dyn FnMut(&Sim) -> Result<()>,
}

impl<'a> Simulation<'a> {
    pub fn new(
        mut plan: Plan,
        device: &Device,
        simulate: &'a mut dyn FnMut(&Sim) -> Result<()>,
    ) -> Result<Self> {
        plan.manifest.device = Some(device.info().clone());
        let sim = Sim {
            client: RefCell::new(device.lease()?),
            ledger: RefCell::new(Ledger::default()),
            plan,
            run: 0,
            seed: 0,
            step: Cell::new(0),
            asked_identity: Cell::new(false),
        };
        Ok(Self { sim, simulate })
    }
}

impl Subject for Simulation<'_> {
    fn books(&mut self) -> (&mut Plan, &mut Ledger) {
        (&mut self.sim.plan, self.sim.ledger.get_mut())
    }

    fn perform(&mut self, run: u32, seed: u64) -> Result<()> {
        let sim = &mut self.sim;
        (sim.run, sim.seed) = (run, seed);
        sim.step.set(0);
        sim.client.get_mut().begin_run(run.into(), seed);
        let outcome = (self.simulate)(sim);
        sim.client.get_mut().end_run();
        outcome
    }

    fn collect(&mut self) -> Result<Option<(u64, Error)>> {
        self.sim.collect()
    }

    fn finish(&mut self) {
        let manifest = &mut self.sim.plan.manifest;
        if manifest.repeats > 1 && !self.sim.asked_identity.get() {
            let note = "Nothing used the seed, so the runs at each point cannot differ. Pass the \
                        seed to whatever draws the random input.";
            eprintln!("{note}");
            manifest.notes.push(note.to_owned());
        }
    }
}
