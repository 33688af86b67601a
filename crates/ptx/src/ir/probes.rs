//! The table of a module's probes, and the portable probe for the functions that the pass declines.

use std::collections::HashMap;

use branchstat_source::{Role, WitnessSlot};

use super::globals::{ProbeSymbol, probes};
use super::syntax::{Function, Instruction, Statement, ptx};
use crate::Declined;
use crate::abi::{CACHE_LINE_WORDS, PORTABLE_STRIPES, probe_key};

/// The entries of [`probes`], and ways to find their positions.
pub(crate) struct ProbeTable {
    pub list: Vec<ProbeSymbol>,
    by_key: HashMap<u64, usize>,
    by_symbol: HashMap<String, usize>,
    /// By a probe's position, the key of the entry that counts its divergent warps.
    pub warp_keys: HashMap<usize, u64>,
    /// By a probe's position, the key of a witness slot that notes only which threads hit it.
    pub bare_slot_keys: HashMap<usize, u64>,
}

impl ProbeTable {
    pub fn of(ptx: &str) -> Result<Self, Declined> {
        let list = probes(ptx);
        let mut table = Self {
            by_key: list.iter().map(|own| probe_key(&own.id)).zip(0..).collect(),
            by_symbol: list.iter().map(|own| own.symbol.clone()).zip(0..).collect(),
            warp_keys: HashMap::new(),
            bare_slot_keys: HashMap::new(),
            list,
        };
        if table.by_key.len() < table.list.len() {
            return Err(Declined::KeyCollision);
        }
        for (position, entry) in table.list.iter().enumerate() {
            let keyed = table
                .probe_of(position)
                .map(|probe| (probe, probe_key(&entry.id)));
            match Role::of(&entry.id) {
                Role::Warps => table.warp_keys.extend(keyed),
                Role::WitnessSlot(slot) if slot.values() == 0 => table.bare_slot_keys.extend(keyed),
                _ => {}
            }
        }
        Ok(table)
    }

    /// The position of the entry that a marker names.
    pub fn position(&self, key: u64) -> Result<usize, Declined> {
        let found = self.by_key.get(&key);
        found.copied().ok_or(Declined::UnreadablePtx)
    }

    pub fn is_event(&self, probe: usize) -> bool {
        self.list[probe].id.first() == Some(&1)
    }

    /// Whether an entry belongs to a `COUNT_IF`.
    pub fn is_named(&self, position: usize) -> bool {
        Role::probe_of(&self.list[position].id).first() == Some(&0)
    }

    /// The position of the probe that an entry belongs to.
    pub fn probe_of(&self, position: usize) -> Option<usize> {
        let id = Role::probe_of(&self.list[position].id);
        self.position(probe_key(&id)).ok()
    }

    /// The position of the probe whose values a capture's marker with this key captures.
    pub fn captured_probe(&self, key: u64) -> Option<usize> {
        self.probe_of(self.position(key).ok()?)
    }

    /// The symbol and the description of the witness slot that a marker names.
    pub fn witness_slot(&self, key: u64) -> Result<(&str, WitnessSlot), Declined> {
        let entry = &self.list[self.position(key)?];
        let slot = entry.witness_slot().ok_or(Declined::UnreadablePtx)?;
        Ok((&entry.symbol, slot))
    }

    /// The position among the witness slots of the one that has this symbol.
    pub fn witness_slot_number(&self, symbol: &str) -> Option<usize> {
        let mut slots = self.list.iter().filter(|own| own.witness_slot().is_some());
        slots.position(|own| own.symbol == symbol)
    }

    /// The positions of the witness slots and the portable probes that a function names.
    pub fn named_in(&self, function: &Function) -> impl Iterator<Item = usize> {
        let symbols = function.instructions().flat_map(Instruction::symbols);
        let keys = function.body.iter().filter_map(Statement::capture_key);
        let named = symbols.filter_map(|symbol| self.by_symbol.get(symbol));
        named
            .chain(keys.filter_map(|key| self.by_key.get(&key)))
            .copied()
    }

    /// Replaces each marker by the portable probe, which does what `count_in` in `branchstat.cuh` does.
    pub fn with_portable_probes(&self, body: &[Statement]) -> Result<Vec<Statement>, Declined> {
        let (mask, stripe_bytes) = (PORTABLE_STRIPES - 1, 8 * CACHE_LINE_WORDS);
        let mut lowered = Vec::new();
        for statement in body {
            let Statement::Marker { key, hit } = statement else {
                lowered.push(statement.clone());
                continue;
            };
            let counters = &self.list[self.position(*key)?].symbol;
            lowered.extend(ptx!(
                "{{ .reg .b32 %visitors, %hitters, %rank, %stripe; .reg .b64 %to, %wide; .reg .pred %if;
                 activemask.b32 %visitors;
                 setp.ne.u32 %if, {hit}, 0; vote.sync.ballot.b32 %hitters, %if, %visitors;
                 mov.u32 %stripe, %ctaid.x; mov.u32 %rank, %ctaid.y; add.u32 %stripe, %stripe, %rank;
                 and.b32 %stripe, %stripe, {mask}; mov.u64 %to, {counters};
                 mad.wide.u32 %to, %stripe, {stripe_bytes}, %to;
                 mov.u32 %rank, %lanemask_lt; and.b32 %rank, %rank, %visitors; popc.b32 %rank, %rank;
                 mad.wide.u32 %to, %rank, 8, %to;
                 popc.b32 %visitors, %visitors; popc.b32 %hitters, %hitters;
                 setp.eq.u32 %if, %visitors, 1; @%if red.global.add.u64 [%to+8], 1;
                 setp.eq.u32 %if, %rank, 0; selp.b32 %hitters, %hitters, %visitors, %if;
                 cvt.u64.u32 %wide, %hitters;
                 setp.lt.u32 %if, %rank, 2; @%if red.global.add.u64 [%to], %wide; }}"
            ));
        }
        Ok(lowered)
    }
}
