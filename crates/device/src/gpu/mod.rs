//! The GPU back end: NVRTC compiles for the card at hand, a pass makes the probes cheap, and the
//! driver runs the result.

mod code;
mod compiler;
mod driver;
mod fallback;
mod lasting;
mod nvrtc;
mod service;
mod setup;
mod slots;
mod toolkit;

use std::time::Duration;

use branchstat_base::{Error, Result};
use branchstat_ptx::abi::{CACHE_LINE_WORDS, PORTABLE_STRIPES, TABLE_WORDS, WITNESS_BUFFER_WORDS};
use branchstat_source::TranslationUnit;
pub use code::registers_for;
use code::{Code, LoadedKernel};
use compiler::Compiler;
use driver::Driver;
pub(crate) use driver::is_present;
pub use fallback::{Fallback, FallbackKind};
use lasting::LastingMemory;
pub use nvrtc::{Nvrtc, NvrtcInput, NvrtcOutput};
use service::{Service, Stripes};
pub use setup::GpuSetup;
use slots::Slots;
pub use toolkit::Toolkit;

use crate::DeviceInfo;
use crate::api::shape::Geometry;
use crate::backend::{Backend, Build, Fill, LaunchBatch, Region, address_taken};
use crate::protocol::{Collected, Placement};

/// A launch of more threads than this hides the cost of launching by itself.
const MAX_BATCHED_THREADS: u64 = 1 << 22;

pub(crate) struct Gpu {
    service: Service,
    slots: Slots,
    /// Only a worker has lasting memory, and reserves it when it is first needed.
    lasting: Option<LastingMemory>,
    compiler: Compiler,
    driver: Driver,
}

impl Gpu {
    pub fn open(number: usize) -> Result<(Self, DeviceInfo)> {
        let driver = Driver::open(number)?;
        let compiler = Compiler::find(driver.major, driver.architecture()?)?;
        let info = DeviceInfo {
            kind: crate::DeviceKind::Gpu,
            name: driver.name()?,
            compiler: compiler.version(),
            headers_hash: Some(crate::headers::hash(crate::headers::for_nvrtc(false))),
            compiler_options: compiler.options(compiler::ImageKind::MarkedPtx),
        };
        let gpu = Self {
            service: Service::load(&driver, &compiler)?,
            slots: Slots::new(&driver),
            lasting: None,
            compiler,
            driver,
        };
        Ok((gpu, info))
    }

    /// Queues launches that are few enough for one grid, or else just one.
    fn launch_as_one(&mut self, kernel: &LoadedKernel, launches: &LaunchBatch) -> Result<()> {
        let (driver, service, counting) = (&self.driver, &mut self.service, &kernel.counting);
        let (geometry, runs) = (launches.geometry, launches.slots.len());
        if counting.needs.may_recurse {
            driver.suspect_stack(true);
        }
        let group = self.slots.allocate(driver, service, counting, launches)?;
        let mut table = Vec::with_capacity(TABLE_WORDS);
        for launch in 0..runs {
            table.extend(launches.arguments(launch));
            if counting.takes_slot {
                table.extend([group.address(launch, 0), u64::from(group.stripes - 1)]);
            }
        }
        if let Some(variable) = kernel.capture_counts {
            let address = group.address(0, counting.first_capture_count());
            driver.fill(variable, Fill::Bytes(&address.to_le_bytes()))?;
        }
        let (function, grid) = match &kernel.batched {
            Some(batched) if runs > 1 => {
                table.resize(TABLE_WORDS, 0);
                (batched, [geometry.grid[0], geometry.grid[1], runs as u32])
            }
            _ => (&kernel.alone, geometry.grid),
        };
        // SAFETY: the kernel's `Code` holds its module, the arguments were checked against the signature, and
        // the hidden ones are those that the pass added.
        unsafe { driver.launch(function, Geometry { grid, ..geometry }, &table)? };

        // The portable probe counts in the module's own memory, which the next launch will need.
        let portable = kernel.portable_counters.iter().enumerate();
        let portable = Vec::from_iter(portable.map(|(number, &words)| Stripes {
            words,
            sums: group.address(0, counting.flushed + 2 * number),
            count: PORTABLE_STRIPES,
            stride: CACHE_LINE_WORDS as u32,
            used: 2,
            padding: 0,
        }));
        self.slots.pending.push(group);
        service.gather(driver, &portable)
    }
}

impl Backend for Gpu {
    type Code = Code;

    fn attach(&mut self) -> Result<()> {
        self.driver.attach()
    }

    fn is_lost(&self) -> bool {
        self.driver.is_lost()
    }

    fn compile(&mut self, unit: &TranslationUnit, kernels: &[String]) -> Result<Build<Code>> {
        self.build(unit, kernels)
    }

    fn allocate(&mut self, bytes: usize) -> Result<Region> {
        self.driver.allocate(bytes)
    }

    fn allocate_shared(
        &mut self,
        bytes: usize,
        placement: Placement,
    ) -> Result<(Region, Placement)> {
        if placement != Placement::Anywhere && self.lasting.is_none() {
            self.lasting = LastingMemory::reserve(&self.driver);
        }
        let region = match (&mut self.lasting, placement) {
            (None, Placement::At(_)) => Err(address_taken()),
            (None, _) | (_, Placement::Anywhere) => {
                return Ok((self.allocate(bytes)?, Placement::Anywhere));
            }
            (Some(memory), Placement::Lasting) => memory.allocate(&self.driver, bytes, None),
            (Some(memory), Placement::At(at)) => memory.allocate(&self.driver, bytes, Some(at)),
        };
        let region = region.map_err(|error| error.within(format!("a buffer of {bytes} bytes")))?;
        Ok((region, Placement::At(region.address)))
    }

    fn free(&mut self, region: Region) {
        match &mut self.lasting {
            Some(memory) if LastingMemory::holds(region) => {
                memory.free(&self.driver, region.address)
            }
            _ => self.driver.free(region),
        }
    }

    fn fill(&mut self, fills: &[(Region, Fill)]) -> Result<()> {
        self.service.fill(&self.driver, fills)
    }

    fn read(&mut self, region: Region) -> Result<Vec<u8>> {
        self.driver.read(region)
    }

    fn launch(&mut self, code: &Code, launches: &LaunchBatch) -> Result<Vec<(usize, Error)>> {
        let (geometry, words) = (launches.geometry, launches.arguments(0).len());
        let kernel = &code.kernels[launches.kernel];
        let batched = kernel.batched.as_ref().filter(|batched| {
            let fits = geometry.block_threads() <= batched.limits.block_threads;
            fits && geometry.grid[2] == 1 && geometry.threads() <= MAX_BATCHED_THREADS
        });
        // A row has room for the two hidden arguments.
        let rows = batched.map_or(1, |_| TABLE_WORDS / (words + 2));
        let with_room_for_witnesses = WITNESS_BUFFER_WORDS / kernel.counting.witness_words.max(1);
        let at_once = rows.min(with_room_for_witnesses).max(1);
        for (number, slots) in launches.slots.chunks(at_once).enumerate() {
            let words = &launches.words[number * at_once * words..][..slots.len() * words];
            let part = LaunchBatch {
                words,
                slots,
                ..*launches
            };
            self.launch_as_one(kernel, &part)?;
        }
        Ok(Vec::new())
    }

    fn wait(&mut self) -> Result<()> {
        self.driver.wait()
    }

    fn time(&mut self, work: &mut dyn FnMut(&mut Self) -> Result<()>) -> Result<Duration> {
        let start = self.driver.mark()?;
        work(self)?;
        self.driver.since(&start)
    }

    fn collect(&mut self, words: usize) -> Result<Collected> {
        let collected = self.slots.collect(&self.driver, &mut self.service);
        self.driver.suspect_stack(false);
        let mut collected = collected?;
        collected.counts.resize(words, 0);
        Ok(collected)
    }
}
