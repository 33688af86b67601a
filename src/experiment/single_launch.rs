//! One launch, outside any experiment.

use std::time::Duration;

use branchstat_device::{Client, ProbeOptions};
use indexmap::IndexSet;
use polars::prelude::DataFrame;

use super::collector::RowCollector;
use crate::{Arg, Args, Device, Fallback, Module, Result, Shape};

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
        self.with_default_probes(|client| {
            let launch = |args: &_| launch_alone(client, module, kernel, shape.into(), args);
            Ok(args.lend(launch)?.0.counts_of(0)?.drop("step")?)
        })
    }

    /// Like [`launch`](Self::launch), and tells what the launch cost.
    pub fn time<'a>(
        &self,
        module: &Module,
        kernel: &str,
        shape: impl Into<Shape>,
        args: impl Args<'a>,
    ) -> Result<Timing> {
        self.with_default_probes(|client| {
            args.lend(|args| Timing::of(client, module, kernel, shape.into(), args))
        })
    }

    pub(super) fn with_default_probes<T>(
        &self,
        request: impl FnOnce(&mut Client) -> Result<T>,
    ) -> Result<T> {
        self.with_client(|client| {
            client.probe_options = ProbeOptions::default();
            request(client)
        })
    }
}

impl Timing {
    pub(super) fn of(
        client: &mut Client,
        module: &Module,
        name: &str,
        shape: Shape,
        args: &[Arg],
    ) -> Result<Self> {
        let (collector, duration) = launch_alone(client, module, name, shape, args)?;
        let kernel = client.kernel(module, name)?;
        let fallbacks = kernel.counted.fallbacks.clone();
        let sites = IndexSet::<_>::from_iter(fallbacks.iter().flat_map(|own| &own.sites));
        Ok(Self {
            duration,
            registers: kernel.registers(),
            portable_sites: sites.into_iter().cloned().collect(),
            fallbacks,
            counts: collector.counts_of(0)?.drop("step")?,
            witnesses: collector.rows.witness_table()?.drop_many(["run", "step"]),
        })
    }
}

/// Launches a kernel, and gives its rows and its time on the device.
fn launch_alone(
    client: &mut Client,
    module: &Module,
    kernel: &str,
    shape: Shape,
    args: &[Arg],
) -> Result<(RowCollector, Duration)> {
    let mut collector = RowCollector::default();
    let timed = client.time(module, kernel, shape, args);
    let took = timed.and_then(|(queued, took)| collector.add_launch(0, 0, queued).map(|()| took));
    // Counts are collected after a fault too, so that they reach no later launch.
    let collected = collector.collect(client);
    let (took, _) = (took?, collected?);
    Ok((collector, took))
}
