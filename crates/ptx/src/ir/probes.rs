//! The places of a module's probes, and the portable probe for those that the pass leaves.

use std::collections::{BTreeSet, HashMap};

use branchstat_source::{Role, WitnessSlot};

use super::syntax::{Function, Statement, ptx, symbols};

/// The places of a module, in the order of their counts.
pub(crate) struct Places<'a> {
    /// The symbol of each one's portable counters, and its words.
    list: &'a [(String, Vec<u64>)],
    numbers: HashMap<u64, usize>,
    /// These two are by the number of the probe's place.
    warps_keys: HashMap<usize, u64>,
    bare_keeper_keys: HashMap<usize, u64>,
}

/// Matches `place_hash` in `branchstat.cuh`.
fn key_of(words: &[u64]) -> u64 {
    let mix =
        |hash: u64, word: &u64| (hash ^ hash >> 29 ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    words.iter().fold(0, mix) >> 1
}

impl<'a> Places<'a> {
    /// `None` if two places have one key.
    pub fn new(list: &'a [(String, Vec<u64>)]) -> Option<Self> {
        let keys = list.iter().map(|(_, words)| key_of(words));
        let numbers: HashMap<_, _> = keys.zip(0..).collect();
        let by_probe = |is_wanted: fn(Role) -> bool| {
            let wanted = list.iter().filter(|(_, words)| is_wanted(Role::of(words)));
            let probe = |words| numbers.get(&key_of(&Role::probe_of(words))).copied();
            HashMap::from_iter(wanted.filter_map(|(_, words)| Some((probe(words)?, key_of(words)))))
        };
        (numbers.len() == list.len()).then_some(Self {
            list,
            warps_keys: by_probe(|role| role == Role::Warps),
            bare_keeper_keys: by_probe(|role| {
                role.witness_slot().is_some_and(|own| own.values() == 0)
            }),
            numbers,
        })
    }

    pub fn number(&self, key: u64) -> Option<usize> {
        self.numbers.get(&key).copied()
    }

    pub fn is_event(&self, place: usize) -> bool {
        self.list[place].1.first() == Some(&1)
    }

    /// Whether a keeper is that of a `COUNT_IF`.
    pub fn is_named(&self, keeper: usize) -> bool {
        Role::probe_of(&self.list[keeper].1).first() == Some(&0)
    }

    /// The key of the place that counts a probe's warps, if they are counted.
    pub fn warps_key(&self, probe: usize) -> Option<u64> {
        self.warps_keys.get(&probe).copied()
    }

    /// The key of the keeper that notes which threads hit a probe with no values, if one does.
    pub fn bare_keeper_key(&self, probe: usize) -> Option<u64> {
        self.bare_keeper_keys.get(&probe).copied()
    }

    /// The equal of `count_in` in `branchstat.cuh`, in place of each marker.
    pub fn with_portable_probes(&self, body: &[Statement]) -> Option<Vec<Statement>> {
        let mut lowered = Vec::new();
        for statement in body {
            let Statement::Marker { key, hit } = statement else {
                lowered.push(statement.clone());
                continue;
            };
            let counters = &self.list[self.number(*key)?].0;
            lowered.extend(ptx!(
                "{{ .reg .b32 %visitors, %hitters, %rank, %shard; .reg .b64 %to, %wide; .reg .pred %if;
                 activemask.b32 %visitors;
                 setp.ne.u32 %if, {hit}, 0; vote.sync.ballot.b32 %hitters, %if, %visitors;
                 mov.u32 %shard, %ctaid.x; mov.u32 %rank, %ctaid.y; add.u32 %shard, %shard, %rank;
                 and.b32 %shard, %shard, 255; mov.u64 %to, {counters}; mad.wide.u32 %to, %shard, 128, %to;
                 mov.u32 %rank, %lanemask_lt; and.b32 %rank, %rank, %visitors; popc.b32 %rank, %rank;
                 mad.wide.u32 %to, %rank, 8, %to;
                 popc.b32 %visitors, %visitors; popc.b32 %hitters, %hitters;
                 setp.eq.u32 %if, %visitors, 1; @%if red.global.add.u64 [%to+8], 1;
                 setp.eq.u32 %if, %rank, 0; selp.b32 %hitters, %hitters, %visitors, %if;
                 cvt.u64.u32 %wide, %hitters;
                 setp.lt.u32 %if, %rank, 2; @%if red.global.add.u64 [%to], %wide; }}"
            ));
        }
        Some(lowered)
    }

    /// The symbol of a place that keeps witnesses, and what it keeps.
    pub fn keeper(&self, place: usize) -> Option<(&'a str, WitnessSlot)> {
        let (symbol, words) = &self.list[place];
        Some((symbol, Role::of(words).witness_slot()?))
    }

    /// The place that counts the hits which a keeper keeps.
    pub fn probe_of(&self, keeper: usize) -> Option<usize> {
        self.number(key_of(&Role::probe_of(&self.list[keeper].1)))
    }

    /// Its position among the keepers, if this is the symbol of one.
    pub fn keeper_number(&self, symbol: &str) -> Option<usize> {
        let mut keepers = self
            .list
            .iter()
            .filter(|(_, words)| Role::of(words).witness_slot().is_some());
        keepers.position(|(own, _)| own == symbol)
    }

    /// The places that these functions name: keepers, and those counted with the portable probe.
    pub fn named_in(&self, functions: &[&Function]) -> Vec<usize> {
        let numbers: HashMap<_, _> = self
            .list
            .iter()
            .map(|(symbol, _)| symbol.as_str())
            .zip(0..)
            .collect();
        let instructions = functions
            .iter()
            .flat_map(|function| function.instructions());
        let named = instructions.flat_map(|instruction| symbols(instruction.operands));
        let statements = functions.iter().flat_map(|function| &function.body);
        let found: BTreeSet<_> = named
            .filter_map(|symbol| numbers.get(symbol).copied())
            .chain(statements.filter_map(|statement| self.number(statement.keeper_key()?)))
            .collect();
        found.into_iter().collect()
    }
}
