//! What the probes cost in a user's own program.

use std::fmt;
use std::time::{Duration, Instant};

use branchstat_base::format::count;
use branchstat_base::invalid;
use branchstat_program::{KernelUse, WatchOptions};
use indexmap::IndexMap;

use super::Executable;
use super::runner::ProgramRunner;
use crate::experiment::RunSource;
use crate::report::text::printout::{Align, Printout};
use crate::{ErrorKind, Experiment, Fallback, Result};

/// Each program runs up to this many times, and no further turn begins after this long.
const MAX_TURNS: usize = 3;
const BUDGET: Duration = Duration::from_secs(2);

/// A program's kernels with and without probes. It prints as a table.
#[derive(Clone)]
#[non_exhaustive]
pub struct ProgramCost {
    /// The kernels that both programs launched. All launches of graphs count as one, `(unnamed)`.
    pub kernels: Vec<KernelCost>,
    /// The slower paths that the kernels with probes took.
    pub fallbacks: Vec<Fallback>,
}

/// One kernel of a [`ProgramCost`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct KernelCost {
    /// The kernel's name.
    pub kernel: String,
    /// Its launches in one run with probes.
    pub launches: u64,
    /// The time of those launches on the GPU, in the median run.
    pub with: Duration,
    /// The time of as many launches without probes.
    pub without: Duration,
    /// Its registers with probes, and without.
    pub registers: Option<(u32, u32)>,
}

type Kernels = IndexMap<String, KernelUse>;

impl Executable {
    /// Times this program's kernels beside those of the same program from plain nvcc. If it compiles its
    /// kernels at run time, it is its own `plain`. Both are started as for run 0, several times in turn.
    pub fn measure(&self, plain: &Executable) -> Result<ProgramCost> {
        let (start, mut turns, mut fallbacks) = (Instant::now(), Vec::new(), Vec::new());
        while turns.is_empty() || (turns.len() < MAX_TURNS && start.elapsed() < BUDGET) {
            let (with, without);
            ((with, fallbacks), (without, _)) = (self.timed(false)?, plain.timed(true)?);
            if without.values().any(|own| own.is_probed) {
                return Err(invalid!(
                    "{} has probes too; build the program with plain nvcc as well, and name that with `--plain`",
                    plain.program.display()
                ));
            }
            turns.push([with, without]);
        }
        let median_launch = |kernel: &str, side: usize| {
            let uses = turns.iter().filter_map(|turn| turn[side].get(kernel));
            let uses = uses.filter(|own| own.launches > 0);
            let mut seconds =
                Vec::from_iter(uses.map(|own| own.milliseconds / 1e3 / own.launches as f64));
            seconds.sort_by(f64::total_cmp);
            seconds.get(seconds.len() / 2).copied()
        };
        let [with, without] = &turns[0];
        let kernels = with.iter().filter_map(|(kernel, own)| {
            let total = |side| {
                Some(Duration::from_secs_f64(
                    median_launch(kernel, side)? * own.launches as f64,
                ))
            };
            Some(KernelCost {
                kernel: kernel.clone(),
                launches: own.launches,
                with: total(0)?,
                without: total(1)?,
                registers: own.registers.zip(without.get(kernel)?.registers),
            })
        });
        let kernels = Vec::from_iter(kernels);
        if kernels.is_empty() {
            return Err(invalid!("the two programs launched no kernel in common"));
        }
        Ok(ProgramCost { kernels, fallbacks })
    }

    fn timed(&self, is_plain: bool) -> Result<(Kernels, Vec<Fallback>)> {
        let (experiment, plan) = self.plan(&Experiment::new("measure"))?;
        let options = WatchOptions {
            is_timed: true,
            is_plain,
            ..self.watch_options(&experiment)
        };
        let mut runner = ProgramRunner::new(self, &experiment, plan, options)?;
        let run = runner.parts_mut().1.begin_run(0, 0, 0);
        match runner.perform(run, 0) {
            // The plain program is meant to count nothing.
            Err(error)
                if is_plain
                    && error.kind() == ErrorKind::Unavailable
                    && !runner.kernels.is_empty() => {}
            outcome => outcome?,
        }
        runner.finish();
        let sources = runner.parts_mut().1.sources.drain(..);
        let fallbacks = sources.flat_map(|source| source.fallbacks).collect();
        Ok((runner.kernels, fallbacks))
    }
}

impl ProgramCost {
    /// The time of all kernels with probes, over their time without.
    pub fn ratio(&self) -> f64 {
        let [with, without] = self.totals();
        with.div_duration_f64(without)
    }

    fn totals(&self) -> [Duration; 2] {
        let kernels = || self.kernels.iter();
        [
            kernels().map(|own| own.with).sum(),
            kernels().map(|own| own.without).sum(),
        ]
    }
}

impl fmt::Display for ProgramCost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let row = |own: &KernelCost| {
            let registers = own
                .registers
                .map(|(with, without)| format!("{with} and {without}"));
            vec![
                own.kernel.clone(),
                count(own.launches),
                format!("{:.3?}", own.with),
                format!("{:.3?}", own.without),
                format!("{:.2}", own.with.div_duration_f64(own.without)),
                registers.unwrap_or_default(),
            ]
        };
        let numbers = ["launches", "with probes", "without", "ratio", "registers"];
        let numbers = numbers.map(|name| (name.to_owned(), Align::Right));
        let [with, without] = self.totals();
        let printout = Printout {
            heading: format!(
                "The kernels take {with:.3?} with probes and {without:.3?} without: {:.2} times as long",
                self.ratio()
            ),
            columns: [("kernel".to_owned(), Align::Left)]
                .into_iter()
                .chain(numbers)
                .collect(),
            rows: self.kernels.iter().map(row).collect(),
            remarks: self.fallbacks.iter().map(ToString::to_string).collect(),
        };
        printout.fmt(f)
    }
}

impl fmt::Debug for ProgramCost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
