//! The steps of the pass, in their order.

use std::collections::{BTreeMap, HashSet};

use indexmap::IndexSet;

use crate::count::flush::{Flush, SLOT, STRIPE_MASK};
use crate::count::{Constraints, ModulePlan};
use crate::determinism::{approximations, rounding};
use crate::ir::probes::ProbeTable;
use crate::ir::syntax::{Function, PtxModule, ptx};
use crate::memory::{self, heap};
use crate::witness::capture::{self, Appenders, reads_capture_counts};
use crate::witness::options;
use crate::witness::retrace::Retracer;
use crate::{Counting, Declined, Globals, Lowered, PassOptions, batch};

/// The steps that are the same whoever launches the kernels. They leave code that finds its slot
/// through the hidden parameters.
pub(crate) struct Instrumenter<'a> {
    pub probes: &'a ProbeTable<'a>,
    /// The compute capability, as in 90.
    pub architecture: u32,
    pub may_fuse: bool,
    pub constraints: Constraints,
    /// The functions whose copies must all compute the same bits, by number.
    pub copied: HashSet<usize>,
    /// Whether a kernel has capture counts only for the witness slots that it can reach.
    pub is_compact: bool,
}

pub(crate) struct Instrumented<'a> {
    pub module: PtxModule,
    /// How each of the kernels that were asked for counts.
    pub kernels: Vec<Counting>,
    /// The functions that captures call, which are still to be added to the module.
    pub appenders: Appenders<'a>,
}

impl<'a> Instrumenter<'a> {
    pub fn instrument(&self, mut marked: PtxModule, kernels: &IndexSet<usize>) -> Instrumented<'a> {
        let probes = self.probes;
        // Every copy of a function that is made after these steps computes the same bits.
        approximations::hide_inputs(&mut marked, &self.copied);
        let mut appenders = Appenders::new(probes);
        for (number, function) in marked.functions.iter_mut().enumerate() {
            if self.copied.contains(&number) {
                function.body = rounding::settle(function, self.may_fuse);
            }
            options::apply(function, probes, &mut appenders);
        }

        let (mut module, mut plan) = ModulePlan::of(&marked, probes, self.constraints);
        let has_plans = !plan.kernels.is_empty();
        let retracer = has_plans.then(|| Retracer::prepare(&marked, &mut module, probes));
        for function in module.functions.iter_mut().filter(|own| !own.is_kernel) {
            appenders.lower(function);
        }
        let mut countings = Vec::new();
        for &number in kernels {
            let named = named_probes(&module.reachable(number), probes, &plan);
            let (kernel, own_plan) = (&mut module.functions[number], plan.kernels.remove(&number));
            let mut counting = Counting::default();
            if let Some(own) = &own_plan {
                (counting.flushed, counting.terms) = (own.counters.len(), own.terms.clone());
            }
            let reached = HashSet::<_>::from_iter(named.iter().map(|own| own.0));
            counting.add_named(probes.list, named);
            let is_kept = |(at, _): &(usize, _)| !self.is_compact || reached.contains(at);
            counting.witness_slots.retain(is_kept);
            counting.takes_slot = counting.flushed > 0 || reads_capture_counts(kernel);

            if let Some((mut own, retracer)) = own_plan.zip(retracer.as_ref()) {
                let retrace = retracer.retrace(&mut own);
                let declined = retrace.as_ref().err().copied();
                counting.declines.retracing = declined.or(retracer.callees_declined(number));
                let flush = Flush {
                    fields: own.fields,
                    stripe_bytes: 8 * counting.stripe_words(),
                    has_rows: kernel.code().any(|it| it.operands.contains("%ctaid.y")),
                    architecture: self.architecture,
                };
                kernel.body = own.into_kernel(&flush, &plan.callees, retrace.unwrap_or_default());
            }
            appenders.lower(kernel);
            capture::read_counts_from_slot(kernel, &counting, probes);
            countings.push(counting);
        }
        Instrumented {
            module,
            kernels: countings,
            appenders,
        }
    }
}

/// Replaces each marker in a module by code that counts, for kernels that branchstat launches.
///
/// # Errors
///
/// An error declines the whole module, which must then be compiled again without markers. What is
/// declined for only one kernel is in its [`Counting::declines`].
pub fn lower(ptx: &str, options: &PassOptions) -> Result<Lowered, Declined> {
    let globals = Globals::of(ptx);
    let probes = ProbeTable::of(&globals.probes)?;
    let module = PtxModule::parse(ptx, &|words| probes.read_marker(words));
    let mut module = module.ok_or(Declined::UnreadablePtx)?;
    for kernel in module.functions.iter_mut().filter(|own| own.is_kernel) {
        if options.kernels.iter().all(|own| own.symbol != kernel.name) {
            kernel.body = ptx!("trap;");
        }
    }
    if let Some(allocator) = options.allocator {
        heap::replace_allocator(&mut module, allocator)?;
    }
    let mut launched = Vec::new();
    for spec in options.kernels {
        let number = module
            .functions
            .iter()
            .position(|own| own.name == spec.symbol);
        let number = number.ok_or(Declined::UnreadablePtx)?;
        let needs = memory::needs(&module, number, spec.parameters, options.variables);
        launched.push((number, spec.max_registers, needs));
    }

    // Two names, such as `f<int>` and `f<signed>`, may be one kernel.
    let distinct = IndexSet::from_iter(launched.iter().map(|own| own.0));
    let instrumenter = Instrumenter {
        probes: &probes,
        architecture: options.architecture,
        may_fuse: options.may_fuse,
        constraints: Constraints::default(),
        copied: (0..module.functions.len()).collect(),
        is_compact: false,
    };
    let Instrumented {
        mut module,
        kernels: mut countings,
        appenders,
    } = instrumenter.instrument(module, &distinct);

    let (mut kernels, mut batched_copies, mut finished) = (Vec::new(), String::new(), 0);
    for (number, max_registers, needs) in launched {
        let position = distinct.get_index_of(&number).expect("it was listed");
        let counting = &mut countings[position];
        if position == finished {
            finished += 1;
            counting.needs = needs;
            let kernel = &mut module.functions[number];
            kernel.header = header_with(&kernel.header, counting.takes_slot, max_registers)?;
            let reached = module.reachable(number);
            counting.reads_capture_counts = reached.iter().any(|own| reads_capture_counts(own));
            match batch::batched(&reached, counting, &globals) {
                Ok(copy) => {
                    batched_copies += &format!("\n{copy}\n");
                    counting.batched = Some(copy.name);
                }
                Err(reason) => counting.declines.batching = Some(reason),
            }
        }
        kernels.push(counting.clone());
    }
    appenders.add_to(&mut module);
    let ptx = format!("{module}{batched_copies}");
    Ok(Lowered { ptx, kernels })
}

/// The probes whose variables these functions name, each with the reason that one of those
/// functions has for the portable probe.
fn named_probes(
    functions: &[&Function],
    probes: &ProbeTable,
    plan: &ModulePlan,
) -> Vec<(usize, Declined)> {
    let mut named = BTreeMap::new();
    for function in functions {
        let reason = plan.declined.get(&function.name);
        let reason = reason.copied().unwrap_or(Declined::Requested);
        named.extend(probes.mentioned_in(function).map(|at| (at, reason)));
    }
    named.into_iter().collect()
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
