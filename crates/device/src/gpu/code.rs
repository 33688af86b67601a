//! Takes a translation unit through NVRTC, the pass and the driver, to kernels that can be launched.

use std::sync::Arc;

use branchstat_base::{Error, Result, settings};
use branchstat_ptx::Counting;
use branchstat_ptx::abi::{CAPTURE_COUNTS, HEAP_VARIABLE, WITNESS_BUFFER};
use branchstat_source::TranslationUnit;
use branchstat_source::signature::Layout;

use super::Gpu;
use super::compiler::Image;
use super::driver::{CudaFunction, CudaModule};
use super::fallback::load_or_fall_back;
use crate::backend::{Build, Fill, Region};
use crate::protocol::{Interface, Prototype};

/// A module that the driver has loaded.
pub(crate) struct Code {
    pub(super) kernels: Vec<LoadedKernel>,
    module: CudaModule,
}

pub(super) struct LoadedKernel {
    pub alone: CudaFunction,
    /// The kernel's copy that does many runs in one grid.
    pub batched: Option<CudaFunction>,
    pub counting: Arc<Counting>,
    /// The address of the counters of each probe that it counts with the portable probe.
    pub portable_counters: Vec<u64>,
    /// The variable that says where a launch's capture counts are, if the kernel reads it.
    pub capture_counts: Option<Region>,
}

/// A module, what it was loaded from, and the warnings of its fallbacks.
type Loaded = (Code, Image, Vec<Error>);

impl Gpu {
    pub(super) fn build(
        &mut self,
        unit: &TranslationUnit,
        kernels: &[String],
    ) -> Result<Build<Code>> {
        let (code, image, mut warnings) = self.load_within_limits(unit, kernels)?;
        if !warnings.is_empty() && settings::STRICT.switch()? == Some(true) {
            return Err(warnings.remove(0).within("BRANCHSTAT_STRICT is set"));
        }
        let driver = &self.driver;
        let global = |symbol: &str| driver.global(&code.module, symbol);
        let countings = || code.kernels.iter().map(|kernel| &kernel.counting);

        if let Some(counting) = countings().find(|own| !own.witness_slots.is_empty()) {
            let set = |symbol: &str, bytes: &[u8]| driver.fill(global(symbol)?, Fill::Bytes(bytes));
            let address = self.slots.witness_buffer(driver)?;
            set(WITNESS_BUFFER, &address.to_le_bytes())?;
            for (&(at, _), number) in counting.witness_slots.iter().zip(0_u32..) {
                set(&image.globals.probes[at].symbol, &number.to_le_bytes())?;
            }
        }
        if countings().any(|own| own.needs.may_recurse) {
            driver.raise_stack(unit.stack_bytes())?;
        }
        let heap = image.uses_heap.then(|| global(HEAP_VARIABLE)).transpose()?;
        let heap_bytes = image.uses_heap.then(|| unit.heap_bytes()).transpose()?;

        // `ptxas` drops some constants, whose addresses are then never taken.
        let mut memory = Vec::from_iter(image.globals.addressable.iter().flat_map(|it| global(it)));
        let mut variables = Vec::new();
        for symbol in &image.globals.mutable {
            variables.push((symbol.clone(), global(symbol)?));
        }
        let (mut named, mut declared) = (Vec::new(), Vec::new());
        for (symbol, variable) in image.named {
            let region = global(&symbol)?;
            if !variable.is_const && variables.iter().all(|(known, _)| *known != symbol) {
                variables.push((symbol, region));
            }
            named.push(region);
            memory.push(region);
            declared.push(variable);
        }
        let prototypes = image.kernels.into_iter().zip(&code.kernels);
        let prototypes = prototypes.map(|((_, parameters), kernel)| Prototype {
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
            probe_ids: image.globals.probes.into_iter().map(|it| it.id).collect(),
            warnings: warnings.iter().map(Error::to_string).collect(),
            variables: declared,
            has_variables: !image.globals.mutable.is_empty(),
        };
        Ok(Build {
            code,
            interface,
            variables,
            named,
            memory,
            heap,
        })
    }

    /// Probes add registers, which must not cost a kernel a block size that it has without them.
    fn load_within_limits(&self, unit: &TranslationUnit, kernels: &[String]) -> Result<Loaded> {
        let probed = self.load(unit, kernels, &[])?;
        let threads = |kernel: &LoadedKernel| kernel.alone.limits.block_threads;
        let is_limited = |own: &LoadedKernel| threads(own) < 1024 && !own.counting.terms.is_empty();
        if !probed.0.kernels.iter().any(is_limited) {
            return Ok(probed);
        }
        let mut unprobed = unit.clone();
        unprobed.defines.push("BRANCHSTAT_OFF=1".to_owned());
        let (unprobed, ..) = self.load(&unprobed, kernels, &[])?;
        let pairs = probed.0.kernels.iter().zip(&unprobed.kernels);
        let caps = Vec::from_iter(pairs.map(|(with, without)| {
            (threads(with) < threads(without)).then(|| registers_for(threads(without)))
        }));
        match caps.iter().any(Option::is_some) {
            true => self.load(unit, kernels, &caps),
            false => Ok(probed),
        }
    }

    /// Loads a module, and looks up each kernel and the variables that its launches need.
    fn load(
        &self,
        unit: &TranslationUnit,
        kernels: &[String],
        caps: &[Option<u32>],
    ) -> Result<Loaded> {
        let load = |image: &[u8]| self.driver.load(image);
        let loaded = load_or_fall_back(&self.compiler, unit, kernels, caps, load)?;
        let (image, module, mut kernels) = (loaded.image, loaded.module, Vec::new());
        let global = |symbol: &str| self.driver.global(&module, symbol);
        let function = |symbol: &str, starts| self.driver.function(&module, symbol, starts);
        for ((symbol, parameters), counting) in image.kernels.iter().zip(loaded.countings) {
            let hidden = std::iter::repeat_n(1, if counting.takes_slot { 2 } else { 0 });
            let sizes = parameters.iter().map(Layout::words).chain(hidden);
            let starts = sizes.scan(0, |next, size| Some(std::mem::replace(next, *next + size)));
            let batched = counting.batched.as_ref();
            let portable = counting.declines.portable.iter();
            let portable =
                portable.map(|own| Ok(global(&image.globals.probes[own.0].symbol)?.address));
            let capture_counts = (counting.reads_capture_counts).then(|| global(CAPTURE_COUNTS));
            kernels.push(LoadedKernel {
                alone: function(symbol, starts.collect())?,
                batched: batched.map(|copy| function(copy, vec![0])).transpose()?,
                portable_counters: portable.collect::<Result<_>>()?,
                capture_counts: capture_counts.transpose()?,
                counting: Arc::new(counting),
            });
        }
        Ok((Code { kernels, module }, image, loaded.warnings))
    }
}

/// The registers that each thread of such a block may have. A multiprocessor has four banks of
/// 16,384, and gives them out by eights.
pub fn registers_for(block_threads: u32) -> u32 {
    (16_384 / (32 * block_threads.div_ceil(128)) / 8 * 8).min(255)
}
