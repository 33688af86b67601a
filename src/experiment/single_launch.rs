//! One launch, outside any experiment.

use std::sync::Arc;
use std::time::Duration;

use branchstat_device::{Client, Kernel, ProbeOptions, QueuedLaunch};
use indexmap::IndexSet;
use polars::prelude::DataFrame;

use super::collector::RowCollector;
use crate::{Args, Device, Fallback, Module, Result, Shape};

/// What one launch cost.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Timing {
    /// The time that the device took.
    pub duration: Duration,
    /// The registers of each thread, on a GPU.
    pub registers: Option<u32>,
    /// The sites that a GPU counted with an atomic for each warp and visit, not in registers.
    pub portable_sites: Vec<String>,
    /// Each slower path that the kernel takes on a GPU, with its reason.
    pub fallbacks: Vec<Fallback>,
    /// Its counts, as [`Device::launch`] gives them.
    pub counts: DataFrame,
    /// The values kept at its first hits.
    pub witnesses: DataFrame,
}

impl Device {
    /// Runs one kernel outside any experiment, and gives its counts: `kernel`, `site`, `hits` and
    /// `visits`. What it writes is kept. See [`Sim::launch`](crate::Sim::launch) for the arguments.
    pub fn launch<'a>(
        &self,
        module: &Module,
        kernel: &str,
        shape: impl Into<Shape>,
        args: impl Args<'a>,
    ) -> Result<DataFrame> {
        let timed = self.launch_alone(module, kernel, shape.into(), args)?;
        timed.counts()
    }

    /// Like [`launch`](Self::launch), and tells what the launch cost.
    pub fn time<'a>(
        &self,
        module: &Module,
        kernel: &str,
        shape: impl Into<Shape>,
        args: impl Args<'a>,
    ) -> Result<Timing> {
        self.launch_alone(module, kernel, shape.into(), args)?
            .timing()
    }

    fn launch_alone<'a>(
        &self,
        module: &Module,
        kernel: &str,
        shape: Shape,
        args: impl Args<'a>,
    ) -> Result<SingleLaunch> {
        self.with_client(|client| {
            client.probe_options = ProbeOptions::default();
            let timed = args.lend(|args| client.time(module, kernel, shape, args));
            SingleLaunch::collect(client, timed)
        })
    }
}

/// A launch that has ended.
pub(super) struct SingleLaunch {
    kernel: Arc<Kernel>,
    duration: Duration,
    collector: RowCollector,
}

impl SingleLaunch {
    pub fn collect(client: &mut Client, timed: Result<(QueuedLaunch, Duration)>) -> Result<Self> {
        let mut collector = RowCollector::default();
        let timed = timed.and_then(|(launched, duration)| {
            let kernel = launched.kernel.clone();
            collector
                .add_launch(0, 0, launched)
                .map(|()| (kernel, duration))
        });
        // Also after a fault, so that its counts reach no later launch.
        let collected = collector.collect(client);
        let ((kernel, duration), _) = (timed?, collected?);
        Ok(Self {
            kernel,
            duration,
            collector,
        })
    }

    fn counts(&self) -> Result<DataFrame> {
        Ok(self.collector.counts_of(0)?.drop("step")?)
    }

    pub fn timing(&self) -> Result<Timing> {
        let fallbacks = self.kernel.fallbacks();
        let sites = IndexSet::<_>::from_iter(fallbacks.iter().flat_map(|own| &own.sites));
        Ok(Timing {
            duration: self.duration,
            registers: self.kernel.registers(),
            portable_sites: sites.into_iter().cloned().collect(),
            fallbacks,
            counts: self.counts()?,
            witnesses: self
                .collector
                .rows
                .witness_table()?
                .drop_many(["run", "step"]),
        })
    }
}
