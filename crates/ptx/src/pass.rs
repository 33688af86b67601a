//! The steps of the pass, in their order.

use std::collections::BTreeMap;

use crate::count::ModulePlan;
use crate::count::flush::{Flush, SLOT, STRIPE_MASK};
use crate::determinism::{approximations, rounding};
use crate::ir::probes::ProbeTable;
use crate::ir::syntax::{Function, PtxModule, ptx};
use crate::memory::{self, heap};
use crate::witness::capture::{self, Appenders, reads_capture_counts};
use crate::witness::options;
use crate::witness::retrace::Retracer;
use crate::{Counting, Declined, Globals, Lowered, PassOptions, batch};

/// Replaces each marker in a module by code that counts.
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

    // Every copy of a function that is made after these steps computes the same bits.
    approximations::hide_inputs(&mut module);
    let mut appenders = Appenders::new(&probes);
    for function in &mut module.functions {
        function.body = rounding::settle(function, options.may_fuse);
        options::apply(function, &probes, &mut appenders);
    }

    let (mut counted, mut plan) = ModulePlan::of(&module, &probes);
    let retracer = Retracer::prepare(&module, &mut counted, &probes);
    let mut module = counted;
    for function in module.functions.iter_mut().filter(|own| !own.is_kernel) {
        appenders.lower(function);
    }
    let (mut kernels, mut batched_copies) = (Vec::<Counting>::new(), String::new());
    for &(number, max_registers, ref needs) in &launched {
        // Two names, such as `f<int>` and `f<signed>`, may be one kernel.
        if let Some(earlier) = launched[..kernels.len()]
            .iter()
            .position(|own| own.0 == number)
        {
            kernels.push(kernels[earlier].clone());
            continue;
        }
        let named = named_probes(&module.reachable(number), &probes, &plan);
        let (kernel, own_plan) = (&mut module.functions[number], plan.kernels.remove(&number));
        let mut counting = Counting {
            needs: needs.clone(),
            ..Counting::default()
        };
        if let Some(own) = &own_plan {
            (counting.flushed, counting.terms) = (own.counters.len(), own.terms.clone());
        }
        counting.add_named(probes.list, named);
        counting.takes_slot = counting.flushed > 0 || reads_capture_counts(kernel);

        if let Some(mut own) = own_plan {
            let retrace = retracer.retrace(&mut own);
            let declined = retrace.as_ref().err().copied();
            counting.declines.retracing = declined.or(retracer.callees_declined(number));
            let flush = Flush {
                fields: own.fields,
                stripe_bytes: 8 * counting.stripe_words(),
                has_rows: kernel.code().any(|it| it.operands.contains("%ctaid.y")),
                architecture: options.architecture,
            };
            kernel.body = own.into_kernel(&flush, &plan.callees, retrace.unwrap_or_default());
        }
        appenders.lower(kernel);
        capture::read_counts_from_slot(kernel, counting.first_capture_count(), &probes);
        kernel.header = header_with(&kernel.header, counting.takes_slot, max_registers)?;

        let reached = module.reachable(number);
        counting.reads_capture_counts = reached.iter().any(|own| reads_capture_counts(own));
        match batch::batched(&reached, &counting, &globals) {
            Ok(copy) => {
                batched_copies += &format!("\n{copy}\n");
                counting.batched = Some(copy.name);
            }
            Err(reason) => counting.declines.batching = Some(reason),
        }
        kernels.push(counting);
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
