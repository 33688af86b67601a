//! The table of a module's probes, and the portable probe for the functions that the pass declines.

use std::collections::HashMap;

use branchstat_source::{Role, SiteKind, WitnessSlot};

use super::globals::ProbeSymbol;
use super::syntax::{Function, Instruction, Statement, is_symbol, ptx};
use crate::Declined;
use crate::abi::{CACHE_LINE_WORDS, PORTABLE_STRIPES, probe_key};

/// The variables of a module's probes. The pass names each by its position in `list`.
#[derive(Default)]
pub(crate) struct ProbeTable<'a> {
    pub list: &'a [ProbeSymbol],
    by_key: HashMap<u64, usize>,
    by_symbol: HashMap<&'a str, usize>,
    /// For each probe, the variable that counts its divergent warps.
    pub warp_counters: HashMap<usize, usize>,
    /// For each probe, a witness slot that notes only which threads hit it.
    pub bare_slots: HashMap<usize, usize>,
}

impl<'a> ProbeTable<'a> {
    pub fn of(list: &'a [ProbeSymbol]) -> Result<Self, Declined> {
        let mut table = Self {
            list,
            by_key: list.iter().map(|own| probe_key(&own.id)).zip(0..).collect(),
            by_symbol: list.iter().map(|own| &*own.symbol).zip(0..).collect(),
            ..Self::default()
        };
        if table.by_key.len() < list.len() {
            return Err(Declined::KeyCollision);
        }
        for (position, entry) in list.iter().enumerate() {
            let pair = table.probe_of(position).map(|probe| (probe, position));
            match Role::of(&entry.id) {
                Role::Warps => table.warp_counters.extend(pair),
                Role::WitnessSlot(slot) if slot.values() == 0 => table.bare_slots.extend(pair),
                _ => {}
            }
        }
        Ok(table)
    }

    /// Reads the words of a marker, and looks its key up.
    pub fn read_marker(&self, words: &str) -> Option<Statement> {
        let (words, hit) = words.trim().rsplit_once(' ')?;
        let hit = hit.chars().all(is_symbol).then(|| hit.to_owned())?;
        let Some(capture) = words.strip_prefix("capture ") else {
            let probe = *self.by_key.get(&words.parse().ok()?)?;
            return Some(Statement::Marker { probe, hit });
        };
        let (key, wide) = capture.split_once(' ')?;
        let Some(&slot) = self.by_key.get(&key.parse().ok()?) else {
            return Some(Statement::UnwantedCapture);
        };
        let wide = wide.parse().ok()?;
        self.list[slot].witness_slot()?;
        Some(Statement::Capture { slot, wide, hit })
    }

    pub fn is_event(&self, probe: usize) -> bool {
        SiteKind::by_hand(&self.list[probe].id) == Some(SiteKind::Event)
    }

    /// Whether a variable belongs to a `COUNT_IF`.
    pub fn is_named(&self, position: usize) -> bool {
        SiteKind::by_hand(&Role::probe_of(&self.list[position].id)) == Some(SiteKind::Named)
    }

    /// The probe that a variable belongs to.
    pub fn probe_of(&self, position: usize) -> Option<usize> {
        let id = Role::probe_of(&self.list[position].id);
        self.by_key.get(&probe_key(&id)).copied()
    }

    /// The symbol and the description of a capture's witness slot.
    pub fn witness_slot(&self, slot: usize) -> (&str, WitnessSlot) {
        let ProbeSymbol { symbol, id } = &self.list[slot];
        (symbol, Role::of(id).witness_slot().expect("it was checked"))
    }

    pub fn position_of(&self, symbol: &str) -> Option<usize> {
        self.by_symbol.get(symbol).copied()
    }

    /// The witness slots and the portable probes that a function names.
    pub fn mentioned_in(&self, function: &Function) -> impl Iterator<Item = usize> {
        let symbols = function.instructions().flat_map(Instruction::symbols);
        let named = symbols.filter_map(|symbol| self.position_of(symbol));
        named.chain(function.body.iter().filter_map(Statement::captured_slot))
    }

    /// Replaces each marker by the portable probe, which does what `count_in` in `branchstat.cuh` does.
    /// When it takes the address of its variable, `%stripe` holds the number of a cache line there.
    pub fn write_portable_probes(&self, function: &mut Function) {
        let (mask, stripe_bytes) = (PORTABLE_STRIPES - 1, 8 * CACHE_LINE_WORDS);
        function.replace(|statement| {
            let Statement::Marker { probe, hit } = statement else {
                return None;
            };
            let counters = &self.list[*probe].symbol;
            Some(ptx!(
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
            ))
        });
    }
}
