//! Takes a program through NVRTC, the pass and the driver, to kernels that can be launched.

use std::sync::Arc;

use branchstat_base::{Error, ErrorKind, Result};
use branchstat_ptx as ptx;
use branchstat_ptx::abi::{HEAP_VARIABLE, JOURNAL};
use branchstat_ptx::{Counting, Request};
use branchstat_source::signature::Layout;
use branchstat_source::{Source, TranslationUnit};

use super::compiler::{Compiler, Form, Image};
use super::driver::{CudaModule, Driver, Function};
use super::journal::Journal;
use crate::backend::{Build, Fill, Region};
use crate::client::heap::HEAP_SOURCE;
use crate::protocol::{Interface, Prototype};

pub(crate) struct Code {
    pub(super) kernels: Vec<Kernel>,
    /// The address of each place's portable counters, where some kernel uses them.
    pub(super) portable_counters: Vec<u64>,
    /// The variable that says where a launch's tickets are, if any kernel reads it.
    pub(super) tickets: Option<Region>,
    /// Whether it has the allocator's variable.
    has_heap: bool,
    /// The symbols of the variables and constants whose addresses a kernel may store.
    addressable: Vec<String>,
    module: CudaModule,
}

pub(super) struct Kernel {
    pub alone: Function,
    pub batched: Option<Function>,
    pub counting: Arc<Counting>,
}

pub(super) fn build(
    driver: &Driver,
    compiler: &Compiler,
    unit: &TranslationUnit,
    kernels: &[String],
    journal: &mut Journal,
) -> Result<Build<Code>> {
    let builder = Builder {
        driver,
        compiler,
        unit,
        kernels,
    };
    let (mut image, mut code) = builder.load(&[])?;

    // Probes add registers, which must not cost a kernel a block size that it could have had.
    let is_limited = |kernel: &Kernel| {
        kernel.alone.limits.block_threads < 1024 && !kernel.counting.terms.is_empty()
    };
    if code.kernels.iter().any(is_limited) {
        let mut unit = unit.clone();
        unit.defines.push("BRANCHSTAT_OFF=1".to_owned());
        let (_, uncounted) = Builder {
            unit: &unit,
            ..builder
        }
        .load(&[])?;
        let caps = code
            .kernels
            .iter()
            .zip(&uncounted.kernels)
            .map(|(with, without)| {
                let threads = without.alone.limits.block_threads;
                (with.alone.limits.block_threads < threads).then(|| registers_for(threads))
            });
        let caps: Vec<_> = caps.collect();
        if caps.iter().any(Option::is_some) {
            (image, code) = builder.load(&caps)?;
        }
    }

    let mut countings = code.kernels.iter().map(|kernel| &kernel.counting);
    if let Some(counting) = countings.find(|counting| !counting.keepers.is_empty()) {
        let set = |symbol: &str, bytes: &[u8]| {
            driver.fill(driver.global(&code.module, symbol)?, Fill::Bytes(bytes))
        };
        set(JOURNAL, &journal.address(driver)?.to_le_bytes())?;
        for (&(place, _), number) in counting.keepers.iter().zip(0_u32..) {
            set(&image.places[place].0, &number.to_le_bytes())?;
        }
    }

    if code
        .kernels
        .iter()
        .any(|own| own.counting.needs.may_recurse)
    {
        driver.raise_stack(unit.stack_bytes())?;
    }
    let heap = code
        .has_heap
        .then(|| driver.global(&code.module, HEAP_VARIABLE));
    let heap_bytes = code.has_heap.then(|| unit.heap_bytes()).transpose()?;
    // The assembler drops some constants, whose addresses are then never taken.
    let addressable = code.addressable.iter();
    let mut memory = Vec::from_iter(addressable.flat_map(|own| driver.global(&code.module, own)));

    let mut variables = Vec::new();
    for symbol in image.variables {
        let region = driver.global(&code.module, &symbol)?;
        variables.push((symbol, region));
    }
    let has_variables = !variables.is_empty();
    let (mut named, mut declared) = (Vec::new(), Vec::new());
    for (symbol, variable) in image.named {
        let region = driver.global(&code.module, &symbol)?;
        if !variable.is_const && variables.iter().all(|(known, _)| *known != symbol) {
            variables.push((symbol, region));
        }
        named.push(region);
        memory.push(region);
        declared.push(variable);
    }
    let prototypes =
        image
            .kernels
            .into_iter()
            .zip(&code.kernels)
            .map(|((_, parameters), kernel)| Prototype {
                parameters,
                limits: kernel.alone.limits,
                registers: Some(kernel.alone.registers),
                portable_probes: kernel.counting.portable.clone(),
                access: kernel.counting.needs.access.clone(),
                heap_bytes: heap_bytes.filter(|_| kernel.counting.needs.uses_heap),
            });
    let interface = Interface {
        environment: image.environment,
        kernels: prototypes.collect(),
        probe_ids: image.places.into_iter().map(|(_, words)| words).collect(),
        variables: declared,
        has_variables,
    };
    Ok(Build {
        code,
        interface,
        variables,
        named,
        memory,
        heap: heap.transpose()?,
    })
}

pub(super) fn allocator(compiler: &Compiler) -> Result<Image> {
    compiler.compile(
        &TranslationUnit::read(&Source::code(HEAP_SOURCE))?,
        &[],
        Form::MarkedPtx,
    )
}

fn no_heap(unit: &TranslationUnit) -> Error {
    let message = format!(
        "{} uses `malloc` or `new`, and its PTX could not be rewritten to give each run its own \
         heap. Pass the kernel a buffer instead",
        unit.name()
    );
    Error::new(ErrorKind::Compile, message)
}

/// The registers that each thread of such a block may have. A multiprocessor has four banks of
/// 16,384, and gives them out by eights.
fn registers_for(block_threads: u32) -> u32 {
    (16_384 / (32 * block_threads.div_ceil(128)) / 8 * 8).min(255)
}

#[derive(Clone, Copy)]
struct Builder<'a> {
    driver: &'a Driver,
    compiler: &'a Compiler,
    unit: &'a TranslationUnit,
    kernels: &'a [String],
}

impl Builder<'_> {
    /// `caps` limits the registers of the first kernels. Where the pass cannot read the PTX or the
    /// driver will not take it, NVRTC's own machine code with the portable probe serves.
    fn load(&self, caps: &[Option<u32>]) -> Result<(Image, Code)> {
        let mut image = self
            .compiler
            .compile(self.unit, self.kernels, Form::MarkedPtx)?;
        let caps = caps.iter().copied().chain(std::iter::repeat(None));
        let kernels: Vec<_> = image
            .kernels
            .iter()
            .zip(caps)
            .map(|((symbol, parameters), max_registers)| ptx::Kernel {
                symbol,
                parameters,
                max_registers,
            })
            .collect();
        let variables = image.named.iter();
        let variables = variables.map(|(symbol, declared)| (symbol.as_str(), &declared.layout));
        let allocator = ptx::uses_heap(image.text()).then(|| allocator(self.compiler));
        let allocator = allocator.transpose()?;
        let globals = ptx::globals(image.text()).into_iter();
        let addressable = globals.filter(ptx::Global::is_addressable);
        let addressable = addressable.map(|own| own.symbol.to_owned()).collect();
        let request = Request {
            places: &image.places,
            kernels: &kernels,
            variables: &Vec::from_iter(variables),
            allocator: allocator.as_ref().map(Image::text),
            may_batch: image.variables.is_empty(),
            may_fuse: self.unit.may_fuse,
            architecture: self.compiler.target(),
        };
        let lowered = ptx::lower(image.text(), &request);
        let loaded = lowered
            .and_then(|(ptx, countings)| Some((self.driver.load_ptx(&ptx).ok()?, countings)));
        let (module, countings) = match loaded {
            Some(loaded) => loaded,
            None if allocator.is_some() => return Err(no_heap(self.unit)),
            None => {
                let form = kernels
                    .iter()
                    .filter_map(|kernel| kernel.max_registers)
                    .min()
                    .map_or(Form::MachineCode, Form::MachineCodeWithin);
                image = self.compiler.compile(self.unit, self.kernels, form)?;
                let kernels = image.kernels.iter();
                let countings = kernels.map(|(_, own)| Counting::without_pass(&image.places, own));
                (self.driver.load(&image.code)?, countings.collect())
            }
        };

        let mut code = Code {
            kernels: Vec::new(),
            portable_counters: vec![0; image.places.len()],
            tickets: None,
            has_heap: allocator.is_some(),
            addressable,
            module,
        };
        for ((symbol, parameters), counting) in image.kernels.iter().zip(countings) {
            for &place in &counting.portable {
                code.portable_counters[place] = self
                    .driver
                    .global(&code.module, &image.places[place].0)?
                    .address;
            }
            if counting.reads_tickets {
                code.tickets = Some(self.driver.global(&code.module, ptx::TICKETS)?);
            }
            let hidden = std::iter::repeat_n(1, if counting.takes_slot { 2 } else { 0 });
            let sizes = parameters.iter().map(Layout::words).chain(hidden);
            let starts = sizes.scan(0, |next, words| {
                Some(std::mem::replace(next, *next + words))
            });
            let function = |symbol, starts| self.driver.function(&code.module, symbol, starts);
            code.kernels.push(Kernel {
                alone: function(symbol, starts.collect())?,
                batched: counting
                    .batched
                    .as_ref()
                    .map(|copy| function(copy, vec![0]))
                    .transpose()?,
                counting: Arc::new(counting.clone()),
            });
        }
        Ok((image, code))
    }
}
