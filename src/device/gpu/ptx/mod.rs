//! The pass over PTX, which makes counting cheap. `docs/internals.md` explains it.
//!
//! Under our own compile a probe is only a marker. The pass lowers a kernel's markers to counters in
//! registers, and whatever it does not understand to the portable probe, which is always exact.

mod batch;
mod derive;
mod flow;
mod flush;
mod globals;
mod hoist;
mod syntax;
mod tally;

use std::collections::{BTreeSet, HashMap, HashSet};

use serde::{Deserialize, Serialize};

pub(super) use batch::TABLE_WORDS;
pub(super) use globals::{Global, globals};

use flush::{SHARD_MASK, SLOT};
use syntax::{Function, Instruction, Module, Statement, ptx, symbols};
use tally::Tally;

/// How the counts of one kernel's launch are gathered, and what they mean.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Counting {
    /// The counters that it flushes from registers. With any, it takes the two hidden parameters.
    pub flushed: usize,
    /// The places that it may count with the portable probe. The hits and visits of each are two
    /// more counters, after the flushed ones.
    pub portable: Vec<usize>,
    pub terms: Vec<Term>,
    /// The symbol of its copy that does many runs in one grid.
    pub batched: Option<String>,
}

/// Adds a multiple of a counter, or else of the number of threads, to one word of a launch's counts.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Term {
    pub word: usize,
    pub counter: Option<usize>,
    pub weight: i64,
}

impl Counting {
    /// For code that the pass has not seen.
    pub fn all_portable(places: usize) -> Self {
        let mut counting = Self::default();
        counting.add_portable((0..places).collect());
        counting
    }

    pub fn counters(&self) -> usize {
        self.flushed + 2 * self.portable.len()
    }

    fn add_portable(&mut self, places: Vec<usize>) {
        let words = places.iter().flat_map(|place| [2 * place, 2 * place + 1]);
        let terms = words.zip(self.flushed..).map(|(word, counter)| Term { word, counter: Some(counter), weight: 1 });
        self.terms.extend(terms);
        self.portable = places;
    }
}

/// Shards start on separate cache lines, because atomics on one line queue up.
pub(super) fn shard_words(counters: usize) -> usize {
    counters.next_multiple_of(16)
}

/// The places of a module, in the order of their counts.
pub(super) struct Places<'a> {
    /// The symbol of each one's portable counters, and its words.
    list: &'a [(String, Vec<u64>)],
    numbers: HashMap<u64, usize>,
}

impl<'a> Places<'a> {
    fn new(list: &'a [(String, Vec<u64>)]) -> Option<Self> {
        // Matches `place_hash` in `branchstat.cuh`.
        let mix = |hash: u64, word: &u64| (hash ^ hash >> 29 ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let keys = list.iter().map(|(_, words)| words.iter().fold(0, mix) >> 1);
        let numbers: HashMap<_, _> = keys.zip(0..).collect();
        (numbers.len() == list.len()).then_some(Self { list, numbers })
    }

    fn number(&self, key: u64) -> Option<usize> {
        self.numbers.get(&key).copied()
    }

    fn is_event(&self, place: usize) -> bool {
        self.list[place].1.first() == Some(&1)
    }
}

/// What to make of a module.
pub(super) struct Request<'a> {
    pub places: &'a [(String, Vec<u64>)],
    /// The symbol of each kernel that may be launched, and any limit on its registers.
    pub kernels: &'a [(&'a str, Option<u32>)],
    /// Whether runs could overlap, which they cannot if they share variables.
    pub may_batch: bool,
    pub architecture: u32,
}

/// The new PTX, and how each kernel counts. `None` if the text cannot be read at all.
pub(super) fn lower(ptx: &str, request: &Request) -> Option<(String, Vec<Counting>)> {
    let mut module = Module::parse(ptx)?;
    let places = Places::new(request.places)?;
    let callable = || module.functions.iter().filter(|function| !function.is_kernel);
    // A thread that ends inside a call would take its registers' counts with it.
    let calls_return = callable().flat_map(Function::instructions).all(|i| !i.is("exit"));
    let calls_wait = callable().flat_map(Function::instructions).any(waits);
    if calls_return {
        hoist::hoist_all(&mut module);
    }

    let mut tallies = HashMap::new();
    for function in &mut module.functions {
        let waits = |i: Instruction| waits(i) || (calls_wait && i.is("call"));
        let is_launched = request.kernels.iter().any(|&(symbol, _)| symbol == function.name);
        let is_fit = is_launched && calls_return && function.has_markers();
        match is_fit.then(|| Tally::plan(&function.body, &places, waits)).flatten() {
            Some(tally) => _ = tallies.insert(function.name.clone(), tally),
            None if function.is_kernel && !is_launched => function.body = ptx!("trap;"),
            None => function.body = with_portable_probes(&function.body, &places)?,
        }
    }

    let (mut countings, mut copies) = (Vec::new(), String::new());
    let mut lowered = HashMap::<&str, Counting>::new();
    for &(symbol, max_registers) in request.kernels {
        // Two names, such as `f<int>` and `f<signed>`, may be one kernel.
        if let Some(counting) = lowered.get(symbol) {
            countings.push(counting.clone());
            continue;
        }
        let number = module.functions.iter().position(|function| function.name == symbol)?;
        let reached = reachable(&module, number);
        let portable = portable_places(&reached, &places);
        let may_batch = request.may_batch && portable.is_empty() && !reached[1..].iter().any(|f| batch::sees_grid_depth(f));

        let kernel = &mut module.functions[number];
        let mut counting = Counting::default();
        if let Some(mut tally) = tallies.remove(symbol) {
            counting.flushed = tally.counters();
            counting.terms = std::mem::take(&mut tally.terms);
            kernel.body = tally.into_body(&places, 2 * portable.len(), request.architecture);
        }
        if counting.flushed > 0 {
            let (parameters, directives) = kernel.header.split_once(')')?;
            let comma = if parameters.contains(".param") { "," } else { "" };
            kernel.header = format!("{}{comma}\n\t.param .u64 {SLOT},\n\t.param .u32 {SHARD_MASK}\n){directives}", parameters.trim_end());
        }
        if let Some(registers) = max_registers {
            kernel.header += &format!("\n.maxnreg {registers}");
        }
        if let Some(copy) = may_batch.then(|| batch::batched(kernel)).flatten() {
            copies += &format!("\n{copy}\n");
            counting.batched = Some(copy.name);
        }
        counting.add_portable(portable);
        lowered.insert(symbol, counting.clone());
        countings.push(counting);
    }
    Some((format!("{module}{copies}"), countings))
}

fn waits(instruction: Instruction) -> bool {
    let is_barrier = ["bar", "barrier", "mbarrier"].iter().any(|name| instruction.is(name));
    is_barrier || instruction.opcode.contains(".sync")
}

/// The equal of `count_in` in `branchstat.cuh`, in place of each marker.
fn with_portable_probes(body: &[Statement], places: &Places) -> Option<Vec<Statement>> {
    let mut lowered = Vec::new();
    for statement in body {
        let Statement::Marker { key, hit } = statement else {
            lowered.push(statement.clone());
            continue;
        };
        let counters = &places.list[places.number(*key)?].0;
        lowered.extend(ptx!(
            "{{ .reg .b32 %visitors, %hitters, %rank, %shard; .reg .b64 %to, %wide; .reg .pred %if, %alone;
             activemask.b32 %visitors;
             setp.ne.u32 %if, {hit}, 0; vote.sync.ballot.b32 %hitters, %if, %visitors;
             mov.u32 %rank, %lanemask_lt; and.b32 %rank, %rank, %visitors; popc.b32 %rank, %rank;
             popc.b32 %visitors, %visitors; popc.b32 %hitters, %hitters;
             mov.u32 %shard, %smid; and.b32 %shard, %shard, 255;
             mov.u64 %to, {counters}; mad.wide.u32 %to, %shard, 128, %to;
             mad.wide.u32 %to, %rank, 8, %to;
             setp.eq.u32 %alone, %visitors, 1; @%alone red.global.add.u64 [%to+8], 1;
             setp.eq.u32 %if, %rank, 0; selp.b32 %hitters, %hitters, %visitors, %if;
             cvt.u64.u32 %wide, %hitters;
             setp.lt.u32 %if, %rank, 2; @%if red.global.add.u64 [%to], %wide; }}"
        ));
    }
    Some(lowered)
}

/// A function, then all that it may call. A call through a pointer may reach any.
fn reachable(module: &Module, number: usize) -> Vec<&Function> {
    let callable = || module.functions.iter().filter(|function| !function.is_kernel);
    let mut reached = vec![&module.functions[number]];
    let mut next = 0;
    while let Some(&function) = reached.get(next) {
        let calls = function.instructions().filter(|instruction| instruction.is("call"));
        let named: HashSet<_> = calls.flat_map(|call| symbols(call.operands)).collect();
        let is_indirect = named.iter().any(|symbol| symbol.starts_with('%'));
        for callee in callable().filter(|callee| is_indirect || named.contains(callee.name.as_str())) {
            if !reached.iter().any(|known| known.name == callee.name) {
                reached.push(callee);
            }
        }
        next += 1;
    }
    reached
}

fn portable_places(functions: &[&Function], places: &Places) -> Vec<usize> {
    let numbers: HashMap<_, _> = places.list.iter().map(|(symbol, _)| symbol.as_str()).zip(0..).collect();
    let instructions = functions.iter().flat_map(|function| function.instructions());
    let named = instructions.flat_map(|instruction| symbols(instruction.operands));
    let found: BTreeSet<_> = named.filter_map(|symbol| numbers.get(symbol).copied()).collect();
    found.into_iter().collect()
}
