//! What a back end must do. Everything that the two have in common is in the executor.

use std::time::Duration;

use branchstat_base::{Error, ErrorKind, Result};
use branchstat_source::TranslationUnit;

use crate::api::shape::Geometry;
use crate::protocol::{Collected, Interface, Launch, Placement};

/// The most runs whose work a back end is given at once.
pub(crate) const MAX_OVERLAP: usize = 128;

/// A range of device memory. A back end accepts only a range within memory that it owns.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Region {
    pub address: u64,
    pub bytes: usize,
}

/// What to put in a region. It is as long as the region.
#[derive(Clone, Copy)]
pub(crate) enum Fill<'a> {
    Zeros,
    Bytes(&'a [u8]),
    CopyOf(Region),
}

/// A compiled and loaded module.
pub(crate) struct Build<Code> {
    pub code: Code,
    pub interface: Interface,
    /// The variables that its kernels or the host may change, by symbol.
    pub variables: Vec<(String, Region)>,
    /// Where each of `TranslationUnit::variables` is.
    pub named: Vec<Region>,
    /// All of its own memory whose address a kernel could store, in the same order in any process.
    pub memory: Vec<Region>,
    /// The variable that tells its allocator where the heap is, if it uses one.
    pub heap: Option<Region>,
}

/// On whose behalf a back end is working.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Writer {
    /// Work outside runs, whose writes last.
    #[default]
    Setup,
    OneRun,
    ManyRuns,
}

/// Launches of one kernel in one shape by independent runs, which may therefore overlap.
pub(crate) struct LaunchBatch<'a> {
    pub kernel: usize,
    pub geometry: Geometry,
    /// The arguments of each launch in turn, checked against the kernel's signature.
    pub words: &'a [u64],
    /// Where each launch's counts go.
    pub slots: &'a [usize],
    pub order: u64,
}

impl LaunchBatch<'_> {
    pub fn arguments(&self, launch: usize) -> &[u64] {
        let words = self.words.len() / self.slots.len();
        &self.words[launch * words..][..words]
    }
}

/// The error for a buffer that cannot be put where an earlier worker had it.
pub(crate) fn address_taken() -> Error {
    let message = "its address is not free in this process. Open the device again";
    Error::new(ErrorKind::Unavailable, message)
}

/// Operations take effect in the order of the calls, though they may return before they have.
pub(crate) trait Backend: Send {
    type Code: Send;

    /// Whether it notices each write to a shared buffer as it happens. Otherwise it must tell in
    /// each kernel's [`Access`](branchstat_source::signature::Access) what that kernel may write to.
    const WATCHES_WRITES: bool = false;
    /// Whether a new shared buffer holds zeros, which take no memory until they are written.
    const ALLOCATES_ZEROS: bool = false;

    /// Readies the calling thread for the other calls.
    fn attach(&mut self) -> Result<()> {
        Ok(())
    }

    /// Whether an error has left the device unusable.
    fn is_lost(&self) -> bool {
        false
    }

    /// Whether the worker's parent has asked for the counts of the runs that are done, and no more.
    fn is_interrupted(&self) -> bool {
        false
    }

    fn compile(&mut self, unit: &TranslationUnit, kernels: &[String]) -> Result<Build<Self::Code>>;

    fn allocate(&mut self, bytes: usize) -> Result<Region>;
    /// Allocates a buffer that outlives runs, and gives its placement for a new worker.
    fn allocate_shared(
        &mut self,
        bytes: usize,
        placement: Placement,
    ) -> Result<(Region, Placement)>;
    fn free(&mut self, region: Region);
    /// The fills do not depend on one another. If there are several, all are of whole allocations.
    fn fill(&mut self, fills: &[(Region, Fill)]) -> Result<()>;
    fn read(&mut self, region: Region) -> Result<Vec<u8>>;

    fn copy(&mut self, from: Region, to: Region) -> Result<()> {
        self.fill(&[(to, Fill::CopyOf(from))])
    }

    /// Gives the position and the fault of each launch that failed alone.
    fn launch(&mut self, code: &Self::Code, launches: &LaunchBatch) -> Result<Vec<(usize, Error)>>;

    // The next six concern only a back end that watches writes.

    fn set_writer(&mut self, _: Writer) {}

    /// Says that a launch outside runs is about to write to this buffer.
    fn expect_write(&mut self, _: Region) {}

    /// Puts back what the run that was alone has written to shared buffers.
    fn undo_watched_writes(&mut self) {}

    /// Whether it has failed one of many runs for such a write, since the last call.
    fn take_refusal(&mut self) -> bool {
        false
    }

    /// Forgets the counts and witnesses of a launch that is to be done again.
    fn discard(&mut self, _: &Launch) {}

    /// The addresses of the buffers that it has seen written outside runs, since the last call.
    fn take_written(&mut self) -> Vec<u64> {
        Vec::new()
    }

    /// Waits for the launches so far.
    fn wait(&mut self) -> Result<()> {
        Ok(())
    }

    /// How long the device takes over what `work` gives it.
    fn time(&mut self, work: &mut dyn FnMut(&mut Self) -> Result<()>) -> Result<Duration>;

    /// The first `words` of the slots, and the witnesses. Both are then cleared.
    fn collect(&mut self, words: usize) -> Result<Collected>;
}
