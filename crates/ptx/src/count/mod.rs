//! Lowers probes to counters in registers, and decides which functions keep the portable probe.

mod calls;
mod derive;
mod exits;
pub(crate) mod flush;
mod instrument;
pub(crate) mod plan;
mod trips;

use std::collections::HashMap;

use calls::Callee;
use plan::CounterPlan;

use crate::Declined;
use crate::ir::probes::ProbeTable;
use crate::ir::syntax::{Instruction, PtxModule, Statement};

/// The reason why each of some functions has the portable probe, by the function's name.
type Reasons = HashMap<String, Declined>;

/// What keeps functions from counting in registers, besides their own code.
#[derive(Clone, Copy, Default)]
pub(crate) struct Constraints {
    /// A reason to give every function the portable probe.
    pub portable: Option<Declined>,
    /// Whether the module will be linked with others, whose code is unknown.
    pub is_relocatable: bool,
}

/// How each function of a module counts.
#[derive(Default)]
pub(crate) struct ModulePlan {
    /// The plans that are still to be written into their kernels, by the kernel's number.
    pub kernels: HashMap<usize, CounterPlan>,
    /// The functions that hand their counts back.
    pub callees: Vec<Callee>,
    pub declined: Reasons,
    /// Whether some function that can be called may wait for other threads.
    calls_may_wait: bool,
}

impl ModulePlan {
    /// Also gives a copy of the module in which only the planned kernels still have markers.
    pub fn of(
        original: &PtxModule,
        probes: &ProbeTable,
        constraints: Constraints,
    ) -> (PtxModule, Self) {
        // A declined function cannot take the counts that its callees hand back. That is known
        // only after the callees have been changed, so planning then starts again without them.
        let mut blocked = Reasons::new();
        loop {
            let (mut module, known) = (original.clone(), blocked.len());
            let plan = Self::attempt(&mut module, probes, constraints, &blocked);
            for function in &mut module.functions {
                let Some(&reason) = plan.declined.get(&function.name) else {
                    continue;
                };
                if function
                    .body
                    .iter()
                    .any(|s| matches!(s, Statement::Returned(_)))
                {
                    blocked.insert(function.name.clone(), reason);
                }
                probes.write_portable_probes(function);
            }
            if blocked.len() == known {
                return (module, plan);
            }
        }
    }

    /// Plans callees before their callers. The callees of a `blocked` function take its reason.
    fn attempt(
        module: &mut PtxModule,
        probes: &ProbeTable,
        constraints: Constraints,
        blocked: &Reasons,
    ) -> Self {
        let mut plan = Self {
            calls_may_wait: constraints.is_relocatable
                || module.called_instructions().any(exits::may_wait),
            ..Self::default()
        };
        // A thread that ends inside a function would take the counts in its registers with it.
        let exits_in_call = module.called_instructions().any(|own| own.is("exit"));
        let order = module.callees_first();
        let recursive = (0..module.functions.len()).filter(|number| !order.contains(number));
        for number in order.iter().copied().chain(recursive) {
            let function = &module.functions[number];
            if !function.counts() {
                continue;
            }
            let name = function.name.clone();
            let calls_it = |own: Instruction| own.is("call") && own.mentions(&name);
            let inherited = module.functions.iter().find_map(|caller| {
                blocked
                    .get(&caller.name)
                    .filter(|_| caller.instructions().any(calls_it))
            });
            let outcome = if let Some(reason) = constraints.portable {
                Err(reason)
            } else if exits_in_call {
                Err(Declined::ExitInCall)
            } else if function.is_kernel {
                CounterPlan::of(function, probes, &plan)
                    .map(|own| _ = plan.kernels.insert(number, own))
            } else if constraints.is_relocatable && function.is_exported() {
                Err(Declined::SeparateCompilation)
            } else if !order.contains(&number) {
                Err(why_recursive(module, number))
            } else if let Some(&reason) = inherited {
                Err(reason)
            } else {
                calls::hand_back(module, number, probes, &plan).map(|own| plan.callees.push(own))
            };
            plan.declined
                .extend(outcome.err().map(|reason| (name, reason)));
        }
        plan
    }
}

/// A call through a pointer may reach its own caller, so it looks like recursion too.
fn why_recursive(module: &PtxModule, number: usize) -> Declined {
    let reached = module.reachable(number);
    let code = reached.iter().flat_map(|function| function.instructions());
    match code
        .filter_map(Instruction::callee)
        .any(|own| own.starts_with('%'))
    {
        true => Declined::FunctionPointer,
        false => Declined::Recursion,
    }
}
