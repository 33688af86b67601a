//! The pass over PTX, which makes counting cheap. `docs/internals.md` explains it.
//!
//! Under our own compile a probe is only a marker. The pass lowers a kernel's markers to counters in
//! registers, and whatever it does not understand to the portable probe, which is always exact.

pub mod abi;
mod batch;
mod count;
mod determinism;
mod ir;
mod memory;
mod witness;

use std::collections::{HashMap, HashSet};

pub use batch::TABLE_WORDS;
use branchstat_source::signature::Access;
use branchstat_source::signature::Layout;
use branchstat_source::{Role, WitnessSlot};
use count::calls;
use count::flush::{Fields, SHARD_MASK, SLOT};
use count::tally::{Callees, Tally};
use determinism::{approximations, rounding};
pub use ir::globals::{Global, globals};
use ir::probes::Places;
use ir::syntax::{Function, Instruction, Module, Statement, ptx};
pub use memory::heap::uses_heap;
use memory::{access, heap};
pub use witness::capture::TICKETS;
use witness::capture::{Appenders, reads_tickets};
use witness::gate::Listing;
use witness::purity::PureFunctions;
use witness::retrace::Retrace;
use witness::{capture, detail};

use crate::abi::HEADER_WORDS;

/// How the counts of one kernel's launch are gathered, and what they mean.
#[derive(Clone, Debug, Default)]
pub struct Counting {
    /// Whether it takes the two hidden parameters.
    pub takes_slot: bool,
    /// The counters that it flushes from registers.
    pub flushed: usize,
    /// The places that it may count with the portable probe. The hits and visits of each are two
    /// more counters, after the flushed ones.
    pub portable: Vec<usize>,
    /// If it keeps witnesses, every keeper of the module with its place. The tickets that each has
    /// handed out are the last counters.
    pub keepers: Vec<(usize, WitnessSlot)>,
    /// The most words that a launch appends to the journal.
    pub journal_words: usize,
    /// Whether the host must say where the tickets are before each launch.
    pub reads_tickets: bool,
    pub terms: Vec<Term>,
    /// The symbol of its copy that does many runs in one grid.
    pub batched: Option<String>,
    pub needs: Needs,
}

/// What a kernel needs of memory, as its own code shows before probes are added.
#[derive(Clone, Debug, Default)]
pub struct Needs {
    pub access: Access,
    pub uses_heap: bool,
    /// Whether it may recurse or call `alloca`, so that `ptxas` cannot tell how much stack it takes.
    pub may_recurse: bool,
}

impl Needs {
    fn of(module: &Module, kernel: &Kernel, variables: &[(&str, &Layout)]) -> Option<Self> {
        let number = module.position(kernel.symbol)?;
        let reached = module.reachable(number);
        let mut instructions = reached.iter().flat_map(|own| own.instructions());
        Some(Self {
            access: access::of(&reached, kernel.parameters, variables),
            uses_heap: reached.iter().any(|own| heap::is_allocator(own)),
            may_recurse: module.may_recurse(number) || instructions.any(|own| own.is("alloca")),
        })
    }
}

/// Adds a multiple of a counter, or else of the number of threads, to one word of a launch's counts.
#[derive(Clone, Copy, Debug)]
pub struct Term {
    pub word: usize,
    pub counter: Option<usize>,
    pub weight: i64,
}

impl Counting {
    /// For code that the pass has not seen.
    pub fn without_pass(places: &[(String, Vec<u64>)], parameters: &[Layout]) -> Self {
        let mut counting = Self::default();
        (counting.needs.access, counting.needs.may_recurse) = (Access::unknown(parameters), true);
        counting.add_named(places, (0..places.len()).collect());
        counting.reads_tickets = !counting.keepers.is_empty();
        counting
    }

    pub fn first_ticket(&self) -> usize {
        self.flushed + 2 * self.portable.len()
    }

    pub fn counters(&self) -> usize {
        self.first_ticket() + self.keepers.len()
    }

    /// Adds the places whose variables its code names.
    fn add_named(&mut self, all: &[(String, Vec<u64>)], mut places: Vec<usize>) {
        let keeper = |place: usize| Some((place, Role::of(&all[place].1).witness_slot()?));
        let reached = places.iter().filter_map(|&place| keeper(place));
        self.journal_words = reached
            .map(|(_, keeper)| keeper.limit * (HEADER_WORDS + keeper.values()))
            .sum();
        if self.journal_words > 0 {
            self.keepers = (0..all.len()).filter_map(keeper).collect();
        }
        places.retain(|&place| keeper(place).is_none());
        let words = places.iter().flat_map(|place| [2 * place, 2 * place + 1]);
        let terms = words.zip(self.flushed..).map(|(word, counter)| Term {
            word,
            counter: Some(counter),
            weight: 1,
        });
        self.terms.extend(terms);
        self.portable = places;
    }
}

/// Shards start on separate cache lines, because atomics on one line queue up.
pub fn shard_words(counters: usize) -> usize {
    counters.next_multiple_of(16)
}

/// What to make of a module.
pub struct Request<'a> {
    pub places: &'a [(String, Vec<u64>)],
    pub kernels: &'a [Kernel<'a>],
    /// The symbol and the type of each of `TranslationUnit::variables`.
    pub variables: &'a [(&'a str, &'a Layout)],
    /// The PTX of `branchstat/heap.cuh`, if the module uses the heap.
    pub allocator: Option<&'a str>,
    /// Whether runs could overlap, which they cannot if they share variables.
    pub may_batch: bool,
    pub may_fuse: bool,
    pub architecture: u32,
}

/// A kernel that may be launched.
pub struct Kernel<'a> {
    pub symbol: &'a str,
    pub parameters: &'a [Layout],
    pub max_registers: Option<u32>,
}

/// The new PTX, and how each kernel counts. `None` if the text cannot be read at all.
pub fn lower(ptx: &str, request: &Request) -> Option<(String, Vec<Counting>)> {
    let places = Places::new(request.places)?;
    let mut original = Module::parse(ptx)?;
    let is_launched =
        |kernel: &Function| request.kernels.iter().any(|own| own.symbol == kernel.name);
    for unused in original
        .functions
        .iter_mut()
        .filter(|f| f.is_kernel && !is_launched(f))
    {
        unused.body = ptx!("trap;");
    }
    if let Some(allocator) = request.allocator {
        heap::replace_allocator(&mut original, allocator)?;
    }
    let needs = request.kernels.iter();
    let needs = needs.map(|kernel| Needs::of(&original, kernel, request.variables));
    let needs = needs.collect::<Option<Vec<_>>>()?;
    // Every copy that is made from here on computes the same bits.
    approximations::hide_inputs(&mut original);
    let mut appenders = Appenders::default();
    for function in &mut original.functions {
        function.body = rounding::settle(function, request.may_fuse);
        detail::apply(function, &places, &mut appenders)?;
    }
    let callable = || {
        original
            .functions
            .iter()
            .filter(|function| !function.is_kernel)
    };
    let calls_wait = callable().flat_map(Function::instructions).any(may_wait);
    let waits =
        |instruction: Instruction| may_wait(instruction) || (calls_wait && instruction.is("call"));
    // A thread that ends inside a call would take its registers' counts with it.
    let calls_return = callable()
        .flat_map(Function::instructions)
        .all(|i| !i.is("exit"));

    // A function may turn out unable to take the counts that its callees hand back. Then those
    // callees keep the portable probe, which is only known once they have been changed.
    let mut unable = HashSet::new();
    let (mut module, callees, mut tallies) = loop {
        let mut module = original.clone();
        let callees = match calls_return {
            true => calls::hand_back_counts(&mut module, &places, &unable),
            false => Callees::new(),
        };
        let mut tallies = HashMap::new();
        for kernel in module
            .functions
            .iter()
            .filter(|f| f.is_kernel && f.counts() && calls_return)
        {
            let tally = Tally::plan(&kernel.body, true, &places, &callees);
            tallies.extend(
                tally
                    .filter(|tally| tally.suits_a_kernel(&waits))
                    .map(|tally| (kernel.name.clone(), tally)),
            );
        }
        let known = unable.len();
        let left = module
            .functions
            .iter()
            .filter(|function| !tallies.contains_key(&function.name));
        let owed = left.filter(|function| {
            function
                .body
                .iter()
                .any(|s| matches!(s, Statement::Returned(_)))
        });
        unable.extend(owed.map(|function| function.name.clone()));
        if unable.len() == known {
            break (module, callees, tallies);
        }
    };
    for function in module
        .functions
        .iter_mut()
        .filter(|f| !tallies.contains_key(&f.name))
    {
        function.body = places.with_portable_probes(&function.body)?;
    }

    let pure = PureFunctions::add_lean_copies(&mut module);
    let listing = Listing::of(&original, &places);
    for function in module.functions.iter_mut().filter(|f| !f.is_kernel) {
        appenders.lower(function, &places)?;
    }

    let (mut countings, mut copies) = (HashMap::new(), String::new());
    for &Kernel {
        symbol,
        max_registers,
        ..
    } in request.kernels
    {
        // Two names, such as `f<int>` and `f<signed>`, may be one kernel.
        if countings.contains_key(symbol) {
            continue;
        }
        let number = module.position(symbol)?;
        let reached = module.reachable(number);
        let (named, callees_read_tickets) = (
            places.named_in(&reached),
            reached[1..].iter().any(|f| reads_tickets(f)),
        );
        let callees_see_depth = reached[1..].iter().any(|f| batch::sees_grid_depth(f));

        let kernel = &mut module.functions[number];
        let (mut counting, mut tally) = (Counting::default(), tallies.remove(symbol));
        let mut retrace = None;
        if let Some(tally) = &mut tally {
            retrace = Retrace::plan(tally, &pure, &places, &listing, &waits);
            (counting.flushed, counting.terms) =
                (tally.counters.len(), std::mem::take(&mut tally.terms));
        }
        counting.add_named(request.places, named);
        counting.takes_slot = counting.flushed > 0 || reads_tickets(kernel);
        if let Some(tally) = tally {
            let fields = Fields {
                counters: counting.flushed,
                width: tally.width,
                shard_bytes: 8 * shard_words(counting.counters()),
                has_rows: kernel
                    .instructions()
                    .any(|i| i.operands.contains("%ctaid.y")),
                architecture: request.architecture,
            };
            kernel.body = tally.into_kernel(&fields, &places, &callees, &waits, retrace);
        }
        appenders.lower(kernel, &places)?;
        capture::take_from_slot(kernel, counting.first_ticket(), &places);
        counting.reads_tickets = callees_read_tickets || reads_tickets(kernel);
        kernel.header = with_additions(&kernel.header, counting.takes_slot, max_registers)?;

        let shares_memory = counting.reads_tickets || !counting.portable.is_empty();
        let may_batch = request.may_batch && !shares_memory && !callees_see_depth;
        if let Some(copy) = may_batch.then(|| batch::batched(kernel)).flatten() {
            copies += &format!("\n{copy}\n");
            counting.batched = Some(copy.name);
        }
        countings.insert(symbol, counting);
    }
    appenders.into_functions().for_each(|f| module.add(f));
    let countings = request
        .kernels
        .iter()
        .zip(needs)
        .map(|(kernel, needs)| Counting {
            needs,
            ..countings[kernel.symbol].clone()
        });
    Some((format!("{module}{copies}"), countings.collect()))
}

fn may_wait(instruction: Instruction) -> bool {
    let is_barrier = ["bar", "barrier", "mbarrier"]
        .iter()
        .any(|name| instruction.is(name));
    is_barrier || instruction.opcode.contains(".sync")
}

/// A kernel's header with the hidden parameters, and with a limit on its registers.
fn with_additions(header: &str, takes_slot: bool, max_registers: Option<u32>) -> Option<String> {
    let (parameters, directives) = header.split_once(')')?;
    let mut header = parameters.trim_end().to_owned();
    if takes_slot {
        header += if parameters.contains(".param") {
            ","
        } else {
            ""
        };
        header += &format!("\n\t.param .u64 {SLOT},\n\t.param .u32 {SHARD_MASK}");
    }
    let limit = max_registers.map(|registers| format!("\n.maxnreg {registers}"));
    Some(format!(
        "{header}\n){directives}{}",
        limit.unwrap_or_default()
    ))
}
