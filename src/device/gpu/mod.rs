//! The GPU back end: NVRTC compiles for the card at hand, and the driver runs it.

mod compiler;
mod driver;
mod install;
mod nvrtc;
mod ptx;

use std::ffi::c_void;

use super::DeviceInfo;
use super::backend::{Backend, Build, Region};
use super::command::{Interface, Prototype};
use super::shape::Geometry;
use crate::source::Program;
use crate::{Result, Source};
use compiler::Compiler;
pub(super) use driver::is_present;
use driver::{CudaModule, Driver, Function};

const GATHER: &str = include_str!("../../../kernels/include/branchstat/gather.cu");
/// Matches `shard_count` in `branchstat.cuh`.
const SHARDS: u32 = 256;
const WORD: usize = size_of::<u64>();

pub(super) struct Gpu {
    driver: Driver,
    compiler: Compiler,
    gather: (Function, CudaModule),
    /// Where the counts of launches wait to be read in bulk. Unclaimed words are zero.
    slots: Region,
    /// For each module, the addresses of its counters. They are tiny, and go with the device.
    place_tables: Vec<Region>,
}

pub(super) struct Code {
    kernels: Vec<Function>,
    place_table: Region,
    _module: CudaModule,
}

impl Gpu {
    pub fn open() -> Result<(Self, DeviceInfo)> {
        let driver = Driver::open()?;
        let compiler = Compiler::find(driver.major, driver.architecture()?)?;
        let info = DeviceInfo {
            kind: "gpu".to_owned(),
            name: driver.name()?,
            compiler: compiler.version(),
            compiler_options: compiler.options(),
        };
        let gather = compiler.compile(&Program::read(&Source::code(GATHER))?, &[])?;
        let module = driver.load(&gather.code)?;
        let slots = driver.allocate(1 << 20)?;
        driver.zero(slots)?;
        let gpu = Self {
            gather: (driver.function(&module, "gather")?.0, module),
            driver,
            compiler,
            slots,
            place_tables: Vec::new(),
        };
        Ok((gpu, info))
    }

    /// The first `words` of the slots, which grow to hold them.
    fn claim(&mut self, words: usize) -> Result<Region> {
        let bytes = words * WORD;
        if bytes > self.slots.bytes {
            let (old, new) = (self.slots, self.driver.allocate(2 * bytes)?);
            self.driver.zero(new)?;
            self.driver.copy(
                old,
                Region {
                    bytes: old.bytes,
                    ..new
                },
            )?;
            self.driver.free(old);
            self.slots = new;
        }
        Ok(Region {
            bytes,
            ..self.slots
        })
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

    fn compile(&mut self, program: &Program, kernels: &[String]) -> Result<Build<Code>> {
        let image = self.compiler.compile(program, kernels)?;
        let module = self.driver.load(&image.code)?;
        let (mut functions, mut prototypes) = (Vec::new(), Vec::new());
        for (symbol, parameters) in image.kernels {
            let (function, limits) = self.driver.function(&module, &symbol)?;
            functions.push(function);
            prototypes.push(Prototype { parameters, limits });
        }
        let (mut addresses, mut places) = (Vec::new(), Vec::new());
        for (symbol, place) in image.places {
            addresses.push(self.driver.global(&module, &symbol)?.address);
            places.push(place);
        }
        let mut variables = Vec::new();
        for symbol in image.variables {
            let region = self.driver.global(&module, &symbol)?;
            variables.push((symbol, region));
        }
        let place_table = self.driver.allocate(addresses.len() * WORD)?;
        self.place_tables.push(place_table);
        self.driver
            .write(place_table, bytemuck::cast_slice(&addresses))?;
        Ok(Build {
            code: Code {
                kernels: functions,
                place_table,
                _module: module,
            },
            interface: Interface {
                kernels: prototypes,
                places,
                has_variables: !variables.is_empty(),
            },
            variables,
        })
    }

    fn allocate(&mut self, bytes: usize) -> Result<Region> {
        self.driver.allocate(bytes)
    }

    fn free(&mut self, region: Region) {
        self.driver.free(region);
    }

    fn zero(&mut self, region: Region) -> Result<()> {
        self.driver.zero(region)
    }

    fn write(&mut self, region: Region, bytes: &[u8]) -> Result<()> {
        self.driver.write(region, bytes)
    }

    fn read(&mut self, region: Region) -> Result<Vec<u8>> {
        self.driver.read(region)
    }

    fn copy(&mut self, from: Region, to: Region) -> Result<()> {
        self.driver.copy(from, to)
    }

    fn launch(
        &mut self,
        code: &Code,
        kernel: usize,
        geometry: Geometry,
        arguments: &[*const c_void],
        slot: usize,
    ) -> Result<()> {
        let places = code.place_table.bytes / WORD;
        let slot = self.claim(slot + 2 * places)?.address + (slot * WORD) as u64;
        // SAFETY: `code` holds the module, and the arguments were checked against the signature.
        unsafe {
            self.driver
                .launch(code.kernels[kernel], geometry, arguments)?
        };
        if places == 0 {
            return Ok(());
        }
        let geometry = Geometry {
            grid: [places as u32, 1, 1],
            block: [SHARDS, 1, 1],
            shared_bytes: 0,
        };
        let arguments = [&code.place_table.address, &slot].map(|a| std::ptr::from_ref(a).cast());
        // SAFETY: `gather` takes these two addresses.
        unsafe { self.driver.launch(self.gather.0, geometry, &arguments) }
    }

    fn collect(&mut self, words: usize) -> Result<Vec<u64>> {
        let claimed = self.claim(words)?;
        let counts = self.driver.read(claimed)?;
        self.driver.zero(claimed)?;
        Ok(bytemuck::pod_collect_to_vec(&counts))
    }
}

impl Drop for Gpu {
    fn drop(&mut self) {
        for &region in self.place_tables.iter().chain([&self.slots]) {
            self.driver.free(region);
        }
    }
}
