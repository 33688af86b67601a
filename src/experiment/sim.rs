//! What a run can do.

use std::cell::{Cell, RefCell};

use branchstat_base::error::check_stop;
use branchstat_base::invalid;
use branchstat_base::number::Number;
use branchstat_source::SiteKind;
use branchstat_stats::Tally;
use polars::prelude::DataFrame;

use super::collector::RowCollector;
use super::plan::Plan;
use super::replay::Observer;
use crate::device::Lease;
use crate::{Arg, Args, Buffer, Element, Module, Result, Shape};

/// One run of an experiment, as its closure sees it.
///
/// Launches are queued, and only [`read`](Self::read) and [`counts`](Self::counts) wait for the
/// device. Every method takes `&self`, so a solver's cost function can hold a `&Sim`.
pub struct Sim {
    pub(super) client: RefCell<Lease>,
    pub(super) collector: RefCell<RowCollector>,
    pub(super) plan: Plan,
    pub(super) observer: Option<RefCell<Observer>>,
    /// The position of this run in the collector.
    pub(super) run: u32,
    pub(super) point: u32,
    pub(super) seed: u64,
    pub(super) step: Cell<u32>,
    /// Whether any run has asked for something that tells it from its repeats.
    pub(super) asked_identity: Cell<bool>,
}

impl Sim {
    /// This run's id, from 0.
    pub fn run(&self) -> u64 {
        self.asked_identity.set(true);
        self.collector.borrow().rows.runs[self.run as usize].id
    }

    /// This run's seed. As an argument it may be truncated to its low 32 bits, which no other run shares.
    pub fn seed(&self) -> u64 {
        self.asked_identity.set(true);
        self.seed
    }

    /// A numeric parameter. As an argument it takes the type that the kernel declares.
    pub fn param(&self, name: &str) -> Result<f64> {
        let number = self.number(name)?;
        let inexact =
            || invalid!("the parameter `{name}` is {number}, too long for an f64; use `integer`");
        number.exact_real().ok_or_else(inexact)
    }

    /// An integer parameter, as in `sim.integer::<usize>("n")?`.
    pub fn integer<T: TryFrom<i128>>(&self, name: &str) -> Result<T> {
        let (number, wanted) = (self.number(name)?, std::any::type_name::<T>());
        let integer = number.whole().and_then(|whole| whole.try_into().ok());
        integer.ok_or_else(|| {
            invalid!("the parameter `{name}` is {number}, which does not fit in {wanted}")
        })
    }

    /// A parameter that is text.
    pub fn text(&self, name: &str) -> Result<&str> {
        let text = self.plan.text(name, self.point)?;
        text.ok_or_else(|| invalid!("the parameter `{name}` is not text"))
    }

    pub(super) fn number(&self, name: &str) -> Result<Number> {
        match self.plan.value(name, self.point)?.number() {
            Some(number) => Ok(number),
            None => Err(invalid!(
                "the parameter `{name}` is text, not a number: {:?}",
                self.text(name)?
            )),
        }
    }

    /// A buffer of zeros, for this run.
    pub fn zeros<T: Element>(&self, len: usize) -> Result<Buffer<T>> {
        self.client.borrow_mut().zeros(len)
    }

    /// A buffer that holds these values, for this run.
    pub fn upload<T: Element>(&self, values: &[T]) -> Result<Buffer<T>> {
        self.client.borrow_mut().upload(values)
    }

    /// Replaces all of a buffer's values, as this run sees them.
    pub fn write<T: Element>(&self, buffer: &Buffer<T>, values: &[T]) -> Result<()> {
        self.client.borrow_mut().write(buffer, values)
    }

    /// A buffer's values, once the launches so far have ended.
    pub fn read<T: Element>(&self, buffer: &Buffer<T>) -> Result<Vec<T>> {
        self.client.borrow_mut().read(buffer)
    }

    /// Sets a variable for the rest of this run. See [`Device::write_variable`](crate::Device::write_variable).
    pub fn write_variable<'a>(
        &self,
        module: &Module,
        name: &str,
        value: impl Into<Arg<'a>>,
    ) -> Result<()> {
        let mut client = self.client.borrow_mut();
        client.write_variable(module, name, &value.into())
    }

    /// The numbers in a variable or a part of one, once the launches so far have ended.
    pub fn read_variable<T: Element>(&self, module: &Module, name: &str) -> Result<Vec<T>> {
        self.client.borrow_mut().read_variable(module, name)
    }

    /// Queues a kernel, named as in the source: `"paths"` or `"geo::shade<float, 5>"`.
    ///
    /// The shape is a number of threads, a `(grid, block)` pair or a [`Shape`]. The arguments are
    /// checked against the kernel's signature, and a number that does not fit its type is refused.
    pub fn launch<'a>(
        &self,
        module: &Module,
        kernel: &str,
        shape: impl Into<Shape>,
        args: impl Args<'a>,
    ) -> Result<()> {
        let shape = shape.into();
        args.lend(|args| match &self.observer {
            None => self.queue(module, kernel, shape, args),
            Some(observer) => observer
                .borrow_mut()
                .launch(self, module, kernel, shape, args),
        })
    }

    pub(super) fn queue(
        &self,
        module: &Module,
        kernel: &str,
        shape: Shape,
        args: &[Arg],
    ) -> Result<()> {
        let queued = self
            .client
            .borrow_mut()
            .launch(module, kernel, shape, args)?;
        self.collector
            .borrow_mut()
            .add_launch(self.run, self.step(), queued)
    }

    /// The step that counts and records now belong to, from 0.
    pub fn step(&self) -> u32 {
        self.step.get()
    }

    /// Begins the next step, such as a solver's next iteration.
    pub fn next_step(&self) {
        self.step.set(self.step() + 1);
    }

    /// Keeps a number, such as a residual, in the `records` table.
    pub fn record(&self, name: &str, value: impl Into<f64>) {
        let mut collector = self.collector.borrow_mut();
        collector.add_record(self.run, self.step(), name, value.into());
    }

    /// `COUNT_IF` for host code: counts a visit, and a hit when `condition` is true, and returns it.
    pub fn count_if(&self, site: &str, condition: bool) -> Result<bool> {
        self.add_counts(site, condition.into(), 1)
            .map(|()| condition)
    }

    /// Adds counts of your own to a site, such as those of an existing counter struct.
    pub fn add_counts(&self, site: &str, hits: u64, visits: u64) -> Result<()> {
        if hits > visits {
            return Err(invalid!(
                "`{site}` cannot have {hits} hits in {visits} visits"
            ));
        }
        self.add(site, SiteKind::Named, Tally { hits, visits })
    }

    /// `COUNT_EVENT` for host code: adds hits with no denominator.
    pub fn add_events(&self, site: &str, hits: u64) -> Result<()> {
        self.add(site, SiteKind::Event, Tally { hits, visits: hits })
    }

    fn add(&self, site: &str, kind: SiteKind, tally: Tally) -> Result<()> {
        check_stop()?;
        self.collector
            .borrow_mut()
            .add_host(self.run, self.step(), site, kind, tally)
    }

    /// This run's counts so far: `step`, `kernel`, `site`, `hits` and `visits`.
    pub fn counts(&self) -> Result<DataFrame> {
        self.wait()?;
        self.collector.borrow().counts_of(self.run)
    }

    /// This run's hits so far at a site, over all steps and kernels.
    pub fn hits(&self, site: &str) -> Result<u64> {
        self.wait()?;
        let collector = self.collector.borrow();
        if !collector.rows.sites.contains_key(site) {
            let known = branchstat_base::error::listed(collector.rows.sites.keys());
            return Err(invalid!(
                "there is no site `{site}`. The sites so far: {known}"
            ));
        }
        Ok(collector.hits_of(self.run, Some(site)))
    }

    /// Collects every queued run, and fails if this one has.
    pub(super) fn wait(&self) -> Result<()> {
        check_stop()?;
        self.collect()?
            .filter(|&(run, _)| run == u64::from(self.run))
            .map_or(Ok(()), |(_, error)| Err(error))
    }

    /// Collects every queued run, and gives the last that failed on the device.
    pub(super) fn collect(&self) -> Result<Option<(u64, crate::Error)>> {
        let mut collector = self.collector.borrow_mut();
        let mut failures = collector.collect(&mut self.client.borrow_mut())?;
        for (run, error) in &failures {
            collector.fail_with(*run as usize, error);
        }
        match collector.first_stopped {
            Some(_) => Err(crate::Error::stopped()),
            None => Ok(failures.pop()),
        }
    }
}
