//! What the watchers of one started program have reported.

use std::sync::Arc;

use branchstat_base::error::listed;
use branchstat_base::{Error, ErrorKind, Result};
use branchstat_device::{CountedKernel, Witness};
use indexmap::{IndexMap, IndexSet};

/// So many kernels are named in a message.
const MAX_NAMED: usize = 5;

/// What one kernel has counted in some of its launches, all within one step.
pub struct Gathered {
    pub step: u32,
    pub kernel: Arc<CountedKernel>,
    /// The hits and the visits of each of the kernel's probes.
    pub counts: Vec<u64>,
    pub witnesses: Vec<Witness>,
}

#[derive(Clone, Debug, Default)]
pub struct KernelUse {
    pub is_probed: bool,
    pub registers: Option<u32>,
    /// These two are known only if launches are timed.
    pub launches: u64,
    pub milliseconds: f64,
}

#[derive(Default)]
pub struct Transcript {
    pub gathered: Vec<Gathered>,
    /// The step, the name and the value of each number that was recorded.
    pub records: Vec<(u32, String, f64)>,
    /// The kernels that have been launched or put in a graph, by name.
    pub kernels: IndexMap<String, KernelUse>,
    /// Each kernel that the driver refused to launch, and its reason.
    pub refusals: IndexSet<(String, String)>,
    pub gpus: IndexSet<String>,
    /// The first reason why the counts are not whole.
    pub problem: Option<Error>,
    /// Whether the kernel that was to begin each step has been used.
    pub has_step_kernel: bool,
    /// Whether any probed kernel has run.
    pub has_counted: bool,
}

impl Transcript {
    pub(super) fn fail(&mut self, problem: Error) {
        self.problem.get_or_insert(problem);
    }

    /// Refuses a program that has counted nothing, since its zeros would pass for good news.
    pub fn check_watched(&self) -> Result<()> {
        let is_probed = |own: &KernelUse| own.is_probed;
        let message = if self.has_counted {
            return Ok(());
        } else if let Some((kernel, reason)) = self.refusals.first() {
            format!("no kernel with probes ran. The launch of `{kernel}` failed: {reason}")
        } else if self.kernels.values().any(is_probed) {
            "the program's kernels with probes never ran".to_owned()
        } else if self.kernels.is_empty() {
            "no launch of a kernel was seen. The program needs a GPU with a driver for CUDA 12 or later. \
             It cannot be watched if it is fully static or set-uid, or if a script resets LD_PRELOAD"
                .to_owned()
        } else {
            format!(
                "the program launched only kernels with no probes, such as {}. Either they have \
                 nothing to count, or they need a clean build by `branchstat nvcc`, with COUNT_IF in a \
                 kernel or with `--auto`. For source that is compiled at run time, give `--auto` to `exec`",
                listed(self.kernels.keys().take(MAX_NAMED))
            )
        };
        Err(Error::new(ErrorKind::Unavailable, message))
    }
}
