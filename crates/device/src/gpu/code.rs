//! Takes a translation unit through NVRTC, the pass and the driver, to kernels that can be launched.

use std::sync::Arc;

use branchstat_base::{Error, ErrorKind, Result};

use branchstat_ptx::abi::{CAPTURE_COUNTS, HEAP_VARIABLE, WITNESS_BUFFER};
use branchstat_ptx::{Counting, Declined};
use branchstat_source::TranslationUnit;
use branchstat_source::signature::Layout;

use super::compiler::{Compiler, Image, ImageKind};
use super::driver::{CudaFunction, CudaModule, Driver};
use super::witness_buffer::WitnessBuffer;
use crate::backend::{Build, Fill, Region};

use crate::protocol::{Interface, Prototype};

/// A module that the driver has loaded.
pub(crate) struct Code {
    pub(super) kernels: Vec<LoadedKernel>,
    /// The address of each probe's portable counters, where some kernel uses them.
    pub(super) portable_counters: Vec<u64>,
    /// The variable that says where a launch's capture counts are, if any kernel reads it.
    pub(super) capture_counts: Option<Region>,
    /// Why the whole module has the portable probe, if it has.
    declined: Option<Error>,
    module: CudaModule,
}

pub(super) struct LoadedKernel {
    pub alone: CudaFunction,
    /// The kernel's copy that does many runs in one grid.
    pub batched: Option<CudaFunction>,
    pub counting: Arc<Counting>,
}

pub(super) fn build(
    driver: &Driver,
    compiler: &Compiler,
    unit: &TranslationUnit,
    kernels: &[String],
    witness_buffer: &mut WitnessBuffer,
) -> Result<Build<Code>> {
    let (image, code) = Loader {
        driver,
        compiler,
        kernels,
    }
    .load_within_limits(unit)?;

    let mut countings = code.kernels.iter().map(|kernel| &kernel.counting);
    if let Some(counting) = countings.find(|counting| !counting.witness_slots.is_empty()) {
        let set = |symbol: &str, bytes: &[u8]| {
            driver.fill(driver.global(&code.module, symbol)?, Fill::Bytes(bytes))
        };
        set(
            WITNESS_BUFFER,
            &witness_buffer.address(driver)?.to_le_bytes(),
        )?;
        for (&(position, _), number) in counting.witness_slots.iter().zip(0_u32..) {
            set(&image.probes[position].symbol, &number.to_le_bytes())?;
        }
    }

    if code
        .kernels
        .iter()
        .any(|own| own.counting.needs.may_recurse)
    {
        driver.raise_stack(unit.stack_bytes())?;
    }
    let heap = image
        .uses_heap
        .then(|| driver.global(&code.module, HEAP_VARIABLE));
    let heap_bytes = image.uses_heap.then(|| unit.heap_bytes()).transpose()?;
    // `ptxas` drops some constants, whose addresses are then never taken.
    let addressable = image.addressable.iter();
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
                declines: kernel.counting.declines.clone(),
                access: kernel.counting.needs.access.clone(),
                heap_bytes: heap_bytes.filter(|_| kernel.counting.needs.uses_heap),
            });
    let interface = Interface {
        environment: image.environment,
        kernels: prototypes.collect(),
        probe_ids: image.probes.into_iter().map(|probe| probe.id).collect(),
        declined: code.declined.clone(),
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

/// The registers that each thread of such a block may have. A multiprocessor has four banks of
/// 16,384, and gives them out by eights.
fn registers_for(block_threads: u32) -> u32 {
    (16_384 / (32 * block_threads.div_ceil(128)) / 8 * 8).min(255)
}

struct Loader<'a> {
    driver: &'a Driver,
    compiler: &'a Compiler,
    kernels: &'a [String],
}

impl Loader<'_> {
    /// Probes add registers, which must not cost a kernel a block size that it has without them.
    fn load_within_limits(&self, unit: &TranslationUnit) -> Result<(Image, Code)> {
        let (image, code) = self.load(unit, &[])?;
        let threads = |kernel: &LoadedKernel| kernel.alone.limits.block_threads;
        let is_limited = |own: &LoadedKernel| threads(own) < 1024 && !own.counting.terms.is_empty();
        if !code.kernels.iter().any(is_limited) {
            return Ok((image, code));
        }
        let mut unprobed = unit.clone();
        unprobed.defines.push("BRANCHSTAT_OFF=1".to_owned());
        let (_, unprobed) = self.load(&unprobed, &[])?;
        let pairs = code.kernels.iter().zip(&unprobed.kernels);
        let caps = Vec::from_iter(pairs.map(|(with, without)| {
            (threads(with) < threads(without)).then(|| registers_for(threads(without)))
        }));
        match caps.iter().any(Option::is_some) {
            true => self.load(unit, &caps),
            false => Ok((image, code)),
        }
    }

    /// `caps` limits the registers of the first kernels. If the pass declines the module or the
    /// driver rejects its output, the module is compiled again with the portable probe.
    fn load(&self, unit: &TranslationUnit, caps: &[Option<u32>]) -> Result<(Image, Code)> {
        let image = self
            .compiler
            .compile(unit, self.kernels, ImageKind::MarkedPtx)?;
        let (reason, detail) = match self.compiler.lower(&image, unit.may_fuse, caps)? {
            Err(reason) => (reason, String::new()),
            Ok(lowered) => match self.driver.load_ptx(&lowered.ptx) {
                Ok(module) => return self.find_kernels(image, module, lowered.kernels, None),
                Err(fault) if self.driver.is_lost() => return Err(fault),
                Err(error) => (Declined::OutputRejected, format!(" ({error})")),
            },
        };
        let (name, because) = (unit.name(), format!("because of {reason}{detail}"));
        if image.uses_heap {
            let message = format!(
                "{name} uses `malloc` or `new`, and cannot give each run its own heap, {because}. \
                 Pass the kernel a buffer instead"
            );
            return Err(Error::new(ErrorKind::Compile, message).caused_by(reason));
        }
        let cap = caps.iter().flatten().min();
        let kind = cap.map_or(ImageKind::MachineCode, |&cap| {
            ImageKind::MachineCodeWithin(cap)
        });
        let image = self.compiler.compile(unit, self.kernels, kind)?;
        let kernels = image.kernels.iter();
        let countings = kernels.map(|(_, own)| Counting::without_pass(&image.probes, own, reason));
        let (countings, module) = (countings.collect(), self.driver.load(&image.code)?);
        let declined = Error::other(format!(
            "{name} needs the slower, portable probe for every site, and a launch for each run, \
             {because}"
        ));
        self.find_kernels(image, module, countings, Some(declined))
    }

    /// Looks up each kernel of a loaded module, and the variables that its launches need.
    fn find_kernels(
        &self,
        image: Image,
        module: CudaModule,
        countings: Vec<Counting>,
        declined: Option<Error>,
    ) -> Result<(Image, Code)> {
        let mut code = Code {
            kernels: Vec::new(),
            portable_counters: vec![0; image.probes.len()],
            capture_counts: None,
            declined,
            module,
        };
        let global = |symbol| self.driver.global(&code.module, symbol);
        let function = |symbol: &str, starts| self.driver.function(&code.module, symbol, starts);
        for ((symbol, parameters), counting) in image.kernels.iter().zip(countings) {
            for &(probe, _) in &counting.declines.portable {
                code.portable_counters[probe] = global(&image.probes[probe].symbol)?.address;
            }
            if counting.reads_capture_counts {
                code.capture_counts = Some(global(CAPTURE_COUNTS)?);
            }
            let hidden = std::iter::repeat_n(1, if counting.takes_slot { 2 } else { 0 });
            let sizes = parameters.iter().map(Layout::words).chain(hidden);
            let starts = sizes.scan(0, |next, words| {
                Some(std::mem::replace(next, *next + words))
            });
            let batched = counting.batched.as_ref();
            code.kernels.push(LoadedKernel {
                alone: function(symbol, starts.collect())?,
                batched: batched.map(|copy| function(copy, vec![0])).transpose()?,
                counting: Arc::new(counting),
            });
        }
        Ok((image, code))
    }
}
