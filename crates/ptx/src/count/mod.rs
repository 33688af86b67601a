//! Lowers probes to counters in registers, and decides which functions keep the portable probe.

mod calls;
mod derive;
pub(crate) mod exits;
pub(crate) mod flush;
mod instrument;
pub(crate) mod plan;
mod trips;

use std::collections::HashMap;

use exits::Waits;
use plan::{Callees, CounterPlan};

use crate::Declined;
use crate::ir::probes::ProbeTable;
use crate::ir::syntax::{Function, PtxModule, Statement};

/// The reason why each of some functions has the portable probe, by the function's name.
type Reasons = HashMap<String, Declined>;

/// How each function of a module counts.
pub(crate) struct ModulePlan {
    /// The plans that are still to be written into their kernels, by the kernel's name.
    pub kernels: HashMap<String, CounterPlan>,
    pub callees: Callees,
    pub declined: Reasons,
    pub waits: Waits,
}

impl ModulePlan {
    /// Also gives a copy of the module in which only the planned kernels still have markers.
    pub fn of(original: &PtxModule, probes: &ProbeTable) -> Result<(PtxModule, Self), Declined> {
        // A declined function cannot take the counts that its callees hand back. That is known
        // only after the callees have been changed, so planning then starts again without them.
        let mut blocked = Reasons::new();
        loop {
            let mut module = original.clone();
            let plan = Self::attempt(&mut module, probes, &blocked);
            let known = blocked.len();
            let is_unplanned = |own: &&mut Function| !plan.kernels.contains_key(&own.name);
            for function in module.functions.iter_mut().filter(is_unplanned) {
                if (function.body.iter()).any(|own| matches!(own, Statement::Returned(_))) {
                    let reason = plan.declined.get(&function.name).copied();
                    let reason = reason.unwrap_or(Declined::UnusualCall);
                    blocked.insert(function.name.clone(), reason);
                }
                function.body = probes.with_portable_probes(&function.body)?;
            }
            if blocked.len() == known {
                return Ok((module, plan));
            }
        }
    }

    fn attempt(module: &mut PtxModule, probes: &ProbeTable, blocked: &Reasons) -> Self {
        let mut plan = Self {
            kernels: HashMap::new(),
            callees: Callees::new(),
            declined: Reasons::new(),
            waits: Waits::of(module),
        };
        if module.called_instructions().any(|i| i.is("exit")) {
            let names = module.functions.iter().map(|own| own.name.clone());
            plan.declined = names.map(|name| (name, Declined::ExitInCall)).collect();
            return plan;
        }
        calls::hand_back_counts(module, probes, blocked, &mut plan);
        for kernel in module
            .functions
            .iter()
            .filter(|f| f.is_kernel && f.counts())
        {
            let own = CounterPlan::of(kernel, probes, &plan.callees);
            match own.and_then(|own| own.within_kernel_limits(plan.waits)) {
                Ok(own) => _ = plan.kernels.insert(kernel.name.clone(), own),
                Err(reason) => _ = plan.declined.insert(kernel.name.clone(), reason),
            }
        }
        plan
    }
}
