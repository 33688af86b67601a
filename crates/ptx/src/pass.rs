//! The steps of the pass, in their order.

use std::collections::{BTreeMap, HashMap};

use crate::count::ModulePlan;
use crate::count::flush::{Flush, SLOT, STRIPE_MASK};
use crate::determinism::{approximations, rounding};
use crate::ir::probes::ProbeTable;
use crate::ir::syntax::{Function, PtxModule, ptx};
use crate::memory::{self, heap};
use crate::witness::capture::{self, Appenders, reads_capture_counts};
use crate::witness::options;
use crate::witness::retrace::Retracer;
use crate::{Counting, Declined, KernelSpec, Lowered, PassOptions, batch};

/// Replaces each marker in a module by code that counts.
///
/// # Errors
///
/// An error declines the whole module, which must then be compiled again without markers. What is
/// declined for only one kernel is in its [`Counting::declines`].
pub fn lower(ptx: &str, options: &PassOptions) -> Result<Lowered, Declined> {
    let probes = ProbeTable::of(ptx)?;
    let mut module = PtxModule::parse(ptx)?;
    empty_unlaunched_kernels(&mut module, options.kernels);
    if let Some(allocator) = options.allocator {
        heap::replace_allocator(&mut module, allocator)?;
    }
    let mut needs = Vec::new();
    for kernel in options.kernels {
        let number = module.position(kernel.symbol)?;
        needs.push(memory::needs(&module, number, kernel, options.variables));
    }

    // Every copy of a function that is made after these steps computes the same bits.
    approximations::hide_inputs(&mut module);
    let mut appenders = Appenders::default();
    for function in &mut module.functions {
        function.body = rounding::settle(function, options.may_fuse);
        options::apply(function, &probes, &mut appenders)?;
    }

    let (mut counted, plan) = ModulePlan::of(&module, &probes)?;
    let retracer = Retracer::prepare(&module, &mut counted, &probes);
    for function in counted.functions.iter_mut().filter(|f| !f.is_kernel) {
        appenders.lower(function, &probes)?;
    }
    let mut writer = KernelWriter {
        options,
        probes: &probes,
        module: counted,
        plan,
        retracer,
        appenders,
        batched_copies: String::new(),
    };
    let (mut kernels, mut written) = (Vec::new(), HashMap::new());
    for (kernel, needs) in options.kernels.iter().zip(needs) {
        // Two names, such as `f<int>` and `f<signed>`, may be one kernel.
        if !written.contains_key(kernel.symbol) {
            written.insert(kernel.symbol, writer.write(kernel)?);
        }
        let counting = written[kernel.symbol].clone();
        kernels.push(Counting { needs, ..counting });
    }
    let ptx = writer.finish();
    Ok(Lowered { ptx, kernels })
}

fn empty_unlaunched_kernels(module: &mut PtxModule, launched: &[KernelSpec]) {
    for function in module.functions.iter_mut().filter(|f| f.is_kernel) {
        if launched.iter().all(|own| own.symbol != function.name) {
            function.body = ptx!("trap;");
        }
    }
}

/// Finishes the kernels of a module whose other functions are finished.
struct KernelWriter<'a> {
    options: &'a PassOptions<'a>,
    probes: &'a ProbeTable,
    module: PtxModule,
    plan: ModulePlan,
    retracer: Retracer<'a>,
    appenders: Appenders,
    batched_copies: String,
}

impl KernelWriter<'_> {
    fn write(&mut self, spec: &KernelSpec) -> Result<Counting, Declined> {
        let number = self.module.position(spec.symbol)?;
        let mut counting = self.write_counters(number);

        let kernel = &mut self.module.functions[number];
        self.appenders.lower(kernel, self.probes)?;
        capture::read_counts_from_slot(kernel, counting.first_capture_count(), self.probes);
        kernel.header = header_with(&kernel.header, counting.takes_slot, spec.max_registers)?;

        let reached = self.module.reachable(number);
        counting.reads_capture_counts = reached.iter().any(|own| reads_capture_counts(own));
        let copy = match self.options.may_batch {
            false => Err(Declined::Variables),
            true if !counting.declines.portable.is_empty() => Err(Declined::PortableProbe),
            true if counting.reads_capture_counts => Err(Declined::CaptureInCall),
            true => batch::batched(reached[0], &reached[1..]),
        };
        match copy {
            Ok(copy) => {
                self.batched_copies += &format!("\n{copy}\n");
                counting.batched = Some(copy.name);
            }
            Err(reason) => counting.declines.batching = Some(reason),
        }
        Ok(counting)
    }

    /// Lays out a kernel's slot, and writes its additions, its flushes and its retraced copy.
    fn write_counters(&mut self, number: usize) -> Counting {
        let named = self.named_probes(&self.module.reachable(number));
        let kernel = &mut self.module.functions[number];
        let mut plan = self.plan.kernels.remove(&kernel.name);
        let mut counting = Counting::default();
        if let Some(plan) = &mut plan {
            counting.flushed = plan.counters.len();
            counting.terms = std::mem::take(&mut plan.terms);
        }
        counting.add_named(&self.probes.list, named);
        counting.takes_slot = counting.flushed > 0 || reads_capture_counts(kernel);
        let Some(mut plan) = plan else {
            return counting;
        };

        let retrace = self.retracer.retrace(&mut plan, self.plan.waits);
        let of_callees = self.retracer.callees_declined(number);
        counting.declines.retracing = retrace.as_ref().err().copied().or(of_callees);
        let flush = Flush {
            fields: plan.fields(),
            stripe_bytes: 8 * counting.stripe_words(),
            has_rows: (kernel.instructions()).any(|i| i.operands.contains("%ctaid.y")),
            architecture: self.options.architecture,
        };
        let retrace = retrace.unwrap_or_default();
        kernel.body = plan.into_kernel(&flush, self.probes, &self.plan, retrace);
        counting
    }

    /// The probes whose variables these functions name, each with the reason that one of those
    /// functions has for the portable probe.
    fn named_probes(&self, functions: &[&Function]) -> Vec<(usize, Declined)> {
        let mut named = BTreeMap::new();
        for function in functions {
            let reason = self.plan.declined.get(&function.name);
            let reason = reason.copied().unwrap_or(Declined::Requested);
            named.extend(self.probes.named_in(function).map(|at| (at, reason)));
        }
        named.into_iter().collect()
    }

    fn finish(mut self) -> String {
        for function in self.appenders.into_functions() {
            self.module.add(function);
        }
        format!("{}{}", self.module, self.batched_copies)
    }
}

/// A kernel's header with the hidden parameters, and with a limit on its registers.
fn header_with(
    header: &str,
    takes_slot: bool,
    max_registers: Option<u32>,
) -> Result<String, Declined> {
    let (parameters, directives) = header.split_once(')').ok_or(Declined::UnreadablePtx)?;
    let mut header = parameters.trim_end().to_owned();
    if takes_slot {
        header.extend(parameters.contains(".param").then_some(','));
        header += &format!("\n\t.param .u64 {SLOT},\n\t.param .u32 {STRIPE_MASK}");
    }
    header += &format!("\n){directives}");
    header.extend(max_registers.map(|registers| format!("\n.maxnreg {registers}")));
    Ok(header)
}
