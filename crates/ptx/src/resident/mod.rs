//! The pass for kernels that a user's own program launches.
//!
//! Such a kernel must keep its parameters, since the program, a graph or another kernel may launch it,
//! and nobody may be watching. So its slot is resident: a variable of its module, to which all its
//! launches add. The functions that count by themselves share one more slot.

mod storage;

use std::collections::{BTreeSet, HashMap, HashSet};

use branchstat_source::ProbeId;
use indexmap::IndexSet;
use serde::{Deserialize, Serialize};
use storage::Storage;

use crate::count::Constraints;
use crate::ir::probes::ProbeTable;
use crate::ir::syntax::{Function, Instruction, PtxModule};
use crate::pass::{Instrumented, Instrumenter};
use crate::witness::capture::read_counts_from_slot;
use crate::{Counting, Declined, Declines, Globals, Term};

/// The names of the functions that CUDA itself provides begin with one of these.
const CUDA_FUNCTIONS: [&str; 6] = ["vprintf", "malloc", "free", "__assert", "cuda", "__cuda"];

#[derive(Clone, Copy)]
pub struct Options {
    /// Whether multiplications and additions may be fused.
    pub may_fuse: bool,
    /// Whether the module will be linked with others, as under `-rdc`.
    pub is_relocatable: bool,
    /// A reason to give every function the portable probe.
    pub portable: Option<Declined>,
}

/// What the host must know to read a module's counts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Layout {
    /// The id of each of the probes' variables. Slots name them by position.
    pub probes: Vec<ProbeId>,
    pub slots: Vec<Slot>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Slot {
    /// The symbol of its kernel. The slot that functions share has none.
    pub kernel: Option<String>,
    pub terms: Vec<Term>,
    /// The number of counters ahead of the capture counts.
    pub counters: usize,
    /// The witness slot of each capture count.
    pub witness_slots: Vec<usize>,
    pub declines: Declines,
    /// The variables of the shared slot that the kernel can reach.
    pub shared: BTreeSet<usize>,
    /// Whether the kernel may call a function of another file.
    pub calls_outside: bool,
}

/// A kernel whose launches could fail if probes gave it more registers.
pub struct Sensitive {
    pub symbol: String,
    /// Whether it waits for its whole grid, so that all its blocks must be resident at once.
    pub is_cooperative: bool,
}

/// A module whose markers have become code, and which still lacks its description.
pub struct Resident {
    module: PtxModule,
    pub layout: Layout,
    pub sensitive: Vec<Sensitive>,
}

/// Replaces each marker in a module by code that counts in a resident slot. Code that has no probe
/// stays as it is, and `None` means that all of it does.
pub fn lower(ptx: &str, options: Options) -> Result<Option<Resident>, Declined> {
    let globals = Globals::of(ptx);
    if globals.probes.is_empty() && !options.is_relocatable {
        return Ok(None);
    }
    let probes = ProbeTable::of(&globals.probes)?;
    let module = PtxModule::parse(ptx, &|words| probes.read_marker(words));
    let module = module.ok_or(Declined::UnreadablePtx)?;
    let (architecture, debugging) = target(ptx).ok_or(Declined::UnreadablePtx)?;
    let architecture = architecture.trim_end_matches(char::is_alphabetic).parse();
    let portable = options
        .portable
        .or(debugging.then_some(Declined::Debugging));

    let (mut kernels, mut outside, mut copied) = (IndexSet::new(), Vec::new(), HashSet::new());
    for number in (0..module.functions.len()).filter(|&own| module.functions[own].is_kernel) {
        let reached = module.reachable(number);
        let calls_outside = options.is_relocatable && calls_outside(&reached);
        if calls_outside || reached.iter().any(|own| own.counts()) {
            kernels.insert(number);
            outside.push(calls_outside);
        }
        // Only retracing copies code here, so all other kernels round as they do without probes.
        if portable.is_none() && reached.iter().any(|own| may_be_retraced(own, &probes)) {
            copied.extend(module.reachable_numbers(number));
        }
    }
    let instrumenter = Instrumenter {
        probes: &probes,
        architecture: architecture.map_err(|_| Declined::UnreadablePtx)?,
        may_fuse: options.may_fuse,
        constraints: Constraints {
            portable,
            is_relocatable: options.is_relocatable,
        },
        copied,
        is_compact: true,
    };
    let Instrumented {
        mut module,
        kernels: countings,
        appenders,
    } = instrumenter.instrument(module, &kernels);
    appenders.add_to(&mut module);

    let (mut slots, mut sensitive) = (Vec::new(), Vec::new());
    for ((&number, counting), calls_outside) in kernels.iter().zip(&countings).zip(outside) {
        let reached = module.reachable(number);
        sensitive.extend(Sensitive::of(&reached));
        slots.push(Slot {
            kernel: Some(reached[0].name.clone()),
            shared: named_by(reached[1..].iter().copied(), &probes),
            calls_outside,
            ..Slot::of(counting)
        });
    }
    storage::declare_link(&mut module, are_shared(&slots));
    for (position, (&number, counting)) in kernels.iter().zip(&countings).enumerate() {
        let storage = Storage::declare(&mut module, position, counting);
        storage.give_to(&mut module.functions[number], &probes);
    }
    slots.extend(share_a_slot(&mut module, slots.len(), &probes));
    module.functions.iter_mut().for_each(storage::read_link);

    let probes = globals.probes.into_iter().map(|own| own.id).collect();
    Ok((!slots.is_empty()).then_some(Resident {
        module,
        layout: Layout { probes, slots },
        sensitive,
    }))
}

/// The architecture that a module is for, such as `90a`, and whether it is for debugging.
pub fn target(ptx: &str) -> Option<(&str, bool)> {
    let line = ptx
        .lines()
        .find_map(|line| line.strip_prefix(".target sm_"))?;
    Some((line.split(',').next()?.trim(), line.contains("debug")))
}

impl Resident {
    /// The PTX, holding a description for whoever reads its counts. `caps` limits the registers of
    /// some kernels, by their symbols.
    pub fn finish(&self, description: &[u8], caps: &HashMap<String, u32>) -> String {
        let mut module = self.module.clone();
        for kernel in &mut module.functions {
            if let Some(registers) = caps.get(&kernel.name) {
                let lines = kernel.header.lines();
                let kept = Vec::from_iter(lines.filter(|line| !line.starts_with(".maxnreg")));
                kernel.header = format!("{}\n.maxnreg {registers}", kept.join("\n"));
            }
        }
        storage::describe(&mut module, description);
        module.to_string()
    }
}

impl Slot {
    fn of(counting: &Counting) -> Self {
        Self {
            kernel: None,
            terms: counting.terms.clone(),
            counters: counting.first_capture_count(),
            witness_slots: counting.witness_slots.iter().map(|own| own.0).collect(),
            declines: counting.declines.clone(),
            shared: BTreeSet::new(),
            calls_outside: false,
        }
    }
}

impl Sensitive {
    /// `reached` has the kernel, and then the functions that it may call.
    fn of(reached: &[&Function]) -> Option<Self> {
        // The driver passes the barrier of a cooperative launch in these registers.
        let is_grid_barrier =
            |own: Instruction| own.mentions("%envreg1") || own.mentions("%envreg2");
        let mut code = reached.iter().flat_map(|own| own.instructions());
        let (kernel, is_cooperative) = (reached[0], code.any(is_grid_barrier));
        let has_bounds = kernel.header.contains(".maxntid") || kernel.header.contains(".reqntid");
        (is_cooperative || !has_bounds).then(|| Self {
            symbol: kernel.name.clone(),
            is_cooperative,
        })
    }
}

fn may_be_retraced(function: &Function, probes: &ProbeTable) -> bool {
    let mut slots = function.body.iter().filter_map(|own| own.captured_slot());
    slots.any(|slot| probes.is_named(slot))
}

/// The linker may also take another file's copy of a weak function.
fn calls_outside(reached: &[&Function]) -> bool {
    let code = reached.iter().flat_map(|own| own.instructions());
    code.filter_map(Instruction::callee).any(|callee| {
        match reached.iter().find(|own| own.name == callee) {
            Some(own) => own.is_weak(),
            None => !CUDA_FUNCTIONS.iter().any(|start| callee.starts_with(start)),
        }
    })
}

/// The probes' variables that these functions name.
fn named_by<'a>(
    functions: impl Iterator<Item = &'a Function>,
    probes: &ProbeTable,
) -> BTreeSet<usize> {
    functions.flat_map(|own| probes.mentioned_in(own)).collect()
}

/// Whether some count in a shared slot could be that of more than one of these kernels.
fn are_shared(kernels: &[Slot]) -> bool {
    let mut seen = HashSet::new();
    let mut reached = kernels.iter().flat_map(|own| &own.shared);
    kernels.iter().any(|own| own.calls_outside) || !reached.all(|position| seen.insert(position))
}

/// Gives one slot to all the functions that have a portable probe or capture values, if any do.
fn share_a_slot(module: &mut PtxModule, number: usize, probes: &ProbeTable) -> Option<Slot> {
    let named = named_by(module.functions.iter().filter(|own| !own.is_kernel), probes);
    if named.is_empty() {
        return None;
    }
    // Each kernel that reaches them has the reasons.
    let with_reasons = named.iter().map(|&position| (position, Declined::Other));
    let mut counting = Counting::default();
    counting.add_named(probes.list, with_reasons.collect());
    counting.witness_slots.retain(|own| named.contains(&own.0));
    let storage = Storage::declare(module, number, &counting);
    for function in module.functions.iter_mut().filter(|own| !own.is_kernel) {
        if probes.mentioned_in(function).next().is_some() {
            read_counts_from_slot(function, &counting, probes);
            storage.give_to(function, probes);
        }
    }
    Some(Slot {
        declines: Declines::default(),
        ..Slot::of(&counting)
    })
}
