//! What an experiment repeats: a closure on a device, or an executable of the user's.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use super::{Experiment, Plan, RowCollector, Sim};
use crate::{Device, Error, Result};

const MAX_BATCH: u64 = 16_384;

/// Performs the runs that the runner asks for, and enters their counts in a collector.
pub(crate) trait RunSource {
    fn parts_mut(&mut self) -> (&mut Plan, &mut RowCollector);

    /// Performs or queues the run at this position, which is the last in the collector.
    fn perform(&mut self, run: u32, seed: u64) -> Result<()>;

    /// Waits for the queued runs, and gives the last of them that failed.
    fn collect(&mut self) -> Result<Option<(u64, Error)>>;

    /// The fewest runs between collections that keep every device busy.
    fn width(&self) -> u64 {
        1
    }

    /// The most runs that are worth queuing before a collection.
    fn longest_batch(&self) -> u64 {
        1
    }

    /// The time that has gone into compiling, which says nothing of the speed of the runs.
    fn time_compiling(&self) -> Duration {
        Duration::ZERO
    }

    /// Completes the manifest, once there will be no more runs.
    fn finish(&mut self);
}

/// A closure that runs on a device.
pub(super) struct Simulation<'a> {
    pub sim: Sim,
    simulate: &'a mut dyn FnMut(&Sim) -> Result<()>,
    /// The time that the device had spent on compiling before.
    compiled_earlier: Duration,
}

impl<'a> Simulation<'a> {
    pub fn new(
        mut plan: Plan,
        experiment: &Experiment,
        device: &Device,
        simulate: &'a mut dyn FnMut(&Sim) -> Result<()>,
    ) -> Result<Self> {
        plan.manifest.device = Some(device.info().clone());
        let mut client = device.lease()?;
        client.probe_options = experiment.probe_options;
        client.set_timeout(experiment.timeout);
        let compiled_earlier = client.time_compiling();
        let sim = Sim {
            client: RefCell::new(client),
            observer: None,
            collector: RefCell::new(RowCollector::default()),
            plan,
            run: 0,
            point: 0,
            seed: 0,
            step: Cell::new(0),
            asked_identity: Cell::new(false),
        };
        Ok(Self {
            sim,
            simulate,
            compiled_earlier,
        })
    }

    /// Performs one run at the first point, and waits for it.
    pub fn perform_alone(&mut self, id: u64, seed: u64) -> Result<()> {
        let run = self.parts_mut().1.begin_run(id, seed, 0);
        let outcome = self.perform(run, seed);
        // A failure on the device comes first, since it is the likelier cause.
        self.sim.wait().and(outcome)
    }
}

impl RunSource for Simulation<'_> {
    fn parts_mut(&mut self) -> (&mut Plan, &mut RowCollector) {
        (&mut self.sim.plan, self.sim.collector.get_mut())
    }

    fn perform(&mut self, run: u32, seed: u64) -> Result<()> {
        let sim = &mut self.sim;
        (sim.run, sim.seed) = (run, seed);
        sim.point = sim.collector.get_mut().rows.runs[run as usize].point;
        sim.step.set(0);
        sim.client.get_mut().begin_run(run.into(), seed);
        let outcome = (self.simulate)(sim);
        sim.client.get_mut().end_run();
        sim.plan.manifest.ignores_seed = !sim.asked_identity.get();
        outcome
    }

    fn width(&self) -> u64 {
        self.sim.client.borrow().devices as u64
    }

    fn longest_batch(&self) -> u64 {
        MAX_BATCH
    }

    fn time_compiling(&self) -> Duration {
        self.sim.client.borrow().time_compiling() - self.compiled_earlier
    }

    fn collect(&mut self) -> Result<Option<(u64, Error)>> {
        self.sim.collect()
    }

    fn finish(&mut self) {
        let manifest = &mut self.sim.plan.manifest;
        manifest
            .notes
            .append(&mut self.sim.collector.get_mut().notes);
        if manifest.repeats > 1 && manifest.ignores_seed {
            let note = "Nothing used the seed, so the runs at each point cannot differ. Pass the \
                        seed to whatever draws the random input.";
            branchstat_base::notice::warn(note);
            manifest.notes.push(note.to_owned());
        }
    }
}
