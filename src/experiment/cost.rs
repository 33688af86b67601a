//! What the probes cost in a user's own kernel.

use std::fmt;
use std::time::{Duration, Instant};

use branchstat_device::{Client, RawBuffer};

use super::Timing;
use crate::{Arg, Args, Device, Module, Result, Shape, Source};

/// Each version runs up to this many times, or for about this long, but at least thrice.
const MAX_REPEATS: usize = 15;
const BUDGET: Duration = Duration::from_secs(2);

/// A kernel with and without its probes. It prints as a few sentences.
#[derive(Clone)]
#[non_exhaustive]
pub struct ProbeCost {
    /// The kernel's name.
    pub kernel: String,
    /// The median launch with probes.
    pub with: Timing,
    /// The median launch with `-DBRANCHSTAT_OFF`.
    pub without: Timing,
    /// Whether both wrote the same bytes to every buffer.
    pub outputs_identical: bool,
    /// Whether the kernel without probes wrote the same bytes twice. If not, outputs that differ say
    /// nothing about the probes.
    pub repeatable: bool,
    has_outputs: bool,
}

impl Device {
    /// Times a kernel with and without its probes, and compares what the two write. The buffers
    /// are left as they are.
    ///
    /// ```
    /// # use branchstat::prelude::*;
    /// let cost = Device::cpu()?.measure("kernels/quadratic.cu", "solve", 4096, (4096, 1.0, 7))?;
    /// println!("{cost}");
    /// assert!(cost.outputs_identical);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn measure<'a>(
        &self,
        source: impl Into<Source>,
        kernel: &str,
        shape: impl Into<Shape>,
        args: impl Args<'a>,
    ) -> Result<ProbeCost> {
        let (modules, shape) = (self.load_with_and_without(source.into())?, shape.into());
        self.with_default_probes(|client| {
            args.lend(|args| ProbeCost::of(client, &modules, kernel, shape, args))
        })
    }

    pub(super) fn load_with_and_without(&self, source: Source) -> Result<Vec<Module>> {
        Ok(vec![
            self.load(source.clone())?,
            self.load(source.define("BRANCHSTAT_OFF", 1))?,
        ])
    }
}

impl ProbeCost {
    /// The time with probes over the time without.
    pub fn ratio(&self) -> f64 {
        self.with.duration.div_duration_f64(self.without.duration)
    }

    /// `modules` are those of [`Device::load_with_and_without`].
    pub(super) fn of(
        client: &mut Client,
        modules: &[Module],
        kernel: &str,
        shape: Shape,
        args: &[Arg],
    ) -> Result<Self> {
        let given = client
            .kernel(&modules[0], kernel)?
            .buffers(args, client.seed);
        let outputs = Vec::from_iter(given.iter().filter(|it| it.may_write).map(|it| it.buffer));
        // A launch can be repeated, because it writes to copies.
        let run = |client: &mut Client, module| {
            let copies = outputs.iter().map(|output| client.duplicate(output));
            let copies = copies.collect::<Result<Vec<_>>>()?;
            let copy_of = |buffer: &RawBuffer| {
                let position = outputs.iter().position(|&it| std::ptr::eq(it, buffer));
                position.map(|at| &copies[at])
            };
            let args = Vec::from_iter(args.iter().map(|arg| Arg(arg.0.with_buffers(&copy_of))));
            Timing::of(client, module, kernel, shape, &args).map(|timing| (timing, copies))
        };
        let mut written = |module| {
            let copies = run(client, module)?.1.into_iter();
            let hashes = copies.map(|copy| Ok(blake3::hash(&client.read_bytes(&copy)?)));
            hashes.collect::<Result<Vec<_>>>()
        };

        // These launches also warm the device up.
        let (with, without) = (written(&modules[0])?, written(&modules[1])?);
        let repeatable = written(&modules[1])? == without;

        // The two take turns, so that a change of clock speed falls on both.
        let (mut timings, start) = ([Vec::new(), Vec::new()], Instant::now());
        while timings[0].len() < 3 || (timings[0].len() < MAX_REPEATS && start.elapsed() < BUDGET) {
            for (module, timings) in modules.iter().zip(&mut timings) {
                timings.push(run(client, module)?.0);
            }
        }
        let [with_probes, without_probes] = timings.map(|mut timings| {
            timings.sort_by_key(|timing| timing.duration);
            timings.swap_remove(timings.len() / 2)
        });
        Ok(Self {
            kernel: kernel.to_owned(),
            with: with_probes,
            without: without_probes,
            outputs_identical: with == without,
            repeatable,
            has_outputs: !outputs.is_empty(),
        })
    }
}

impl fmt::Display for ProbeCost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (kernel, with, without) = (&self.kernel, &self.with, &self.without);
        write!(
            f,
            "`{kernel}` takes {:.3?} with probes and {:.3?} without: {:.2} times as long.",
            with.duration,
            without.duration,
            self.ratio()
        )?;
        if let Some((with, without)) = with.registers.zip(without.registers) {
            write!(
                f,
                "\nIt uses {with} registers with probes and {without} without."
            )?;
        }
        for fallback in &with.fallbacks {
            write!(f, "\n{fallback}")?;
        }
        if !self.has_outputs {
            return f.write_str("\nIt writes to no buffer, so without probes the compiler may have removed its work, and the ratio says little.");
        }
        f.write_str(match (self.outputs_identical, self.repeatable) {
            (true, _) => "\nIts outputs are identical.",
            (false, true) => {
                "\nIts outputs differ. Probes can change which multiplies and adds are fused."
            }
            (false, false) => {
                "\nIts outputs differ, as they do from launch to launch without probes."
            }
        })
    }
}

impl fmt::Debug for ProbeCost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
