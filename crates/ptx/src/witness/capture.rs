//! The code that captures a hit's values, and the counts that limit how many hits are captured.
//!
//! Each witness slot has a word in its launch's slot. The low half is its capture count, and the
//! high half counts its [reservations](super::gate).

use branchstat_base::number::Number;
use branchstat_source::WitnessSlot;
use indexmap::IndexMap;

use crate::Counting;
use crate::abi::{
    CAPTURE_COUNTS, MAX_VALUES, RECORD_HEADER_WORDS, WITNESS_BUFFER, WITNESS_BUFFER_WORDS,
};
use crate::count::flush::SLOT;
use crate::ir::probes::ProbeTable;
use crate::ir::syntax::{Function, PtxModule, Statement, ptx};

/// The register that is given the most witnesses to keep, just before each use.
pub(crate) const LIMIT: &str = "%witness_limit";

/// Declares the value registers, to which `Listed` in `branchstat/witness.cuh` moves a probe's
/// values, and the registers in which a capture works.
pub(super) fn declare_registers() -> Vec<Statement> {
    ptx!(
        ".reg .b32 %narrow_value<{MAX_VALUES}>; .reg .b64 %wide_value<{MAX_VALUES}>; .reg .pred %capture_if;
         .reg .b32 %capture_own, %capture_taken, %capture_layer, {LIMIT}; .reg .b64 %capture_all, %capture_count;"
    )
}

pub(crate) fn is_value_register(name: &str) -> bool {
    name.starts_with("%narrow_value") || name.starts_with("%wide_value")
}

pub(crate) fn reads_capture_counts(function: &Function) -> bool {
    let mut instructions = function.instructions();
    function.captures()
        || instructions.any(|instruction| instruction.operands.contains(CAPTURE_COUNTS))
}

/// The functions that append records to the witness buffer: one for each list of types.
pub(crate) struct Appenders<'a> {
    probes: &'a ProbeTable<'a>,
    functions: IndexMap<String, Function>,
    /// The calls written so far, which number their labels.
    calls: usize,
}

impl<'a> Appenders<'a> {
    pub fn new(probes: &'a ProbeTable) -> Self {
        Self {
            probes,
            functions: IndexMap::new(),
            calls: 0,
        }
    }

    /// Replaces each marker of a capture by its code.
    pub fn lower(&mut self, function: &mut Function) {
        function.replace(|statement| match statement {
            Statement::Capture { slot, wide, hit } => Some(self.capture(*slot, *wide, hit)),
            _ => None,
        });
    }

    /// The code of one capture, which does what `capture` in `branchstat/witness.cuh` does.
    pub fn capture(&mut self, slot: usize, wide: u32, hit: &str) -> Vec<Statement> {
        let (symbol, slot) = self.probes.witness_slot(slot);
        let values = String::from_iter((0..slot.values()).map(|value| match wide >> value & 1 {
            0 => format!(", %narrow_value{value}"),
            _ => format!(", %wide_value{value}"),
        }));
        let append = self.name_for(slot, wide);
        let end = format!("$captured{}", self.calls);
        self.calls += 1;
        ptx!("setp.eq.u32 %capture_if, {hit}, 0; @%capture_if bra {end};
             ld.global.u64 %capture_all, [{CAPTURE_COUNTS}]; ld.global.u32 %capture_own, [{symbol}];
             mul.wide.u32 %capture_count, %capture_own, 8; add.u64 %capture_count, %capture_count, %capture_all;
             ld.global.ca.u32 %capture_taken, [%capture_count];
             mov.u32 {LIMIT}, {}; setp.ge.u32 %capture_if, %capture_taken, {LIMIT}; @%capture_if bra {end};
             mov.u32 %capture_layer, %ctaid.z;
             call {append}, (%capture_all, %capture_own, %capture_layer{values}); {end}:",
            slot.limit
        )
    }

    pub fn add_to(self, module: &mut PtxModule) {
        self.functions.into_values().for_each(|own| module.add(own));
    }

    /// The name of a function that does what `append` in `branchstat/witness.cuh` does, for these types.
    fn name_for(&mut self, slot: WitnessSlot, wide: u32) -> String {
        let mut name = format!("branchstat_append_{}", slot.limit);
        let (mut parameters, mut stores) = (String::new(), String::new());
        for value in 0..slot.values() {
            let (own, widen) = match slot.decode(value, u64::MAX) {
                _ if wide >> value & 1 == 1 => ("b64", "mov"),
                Number::Real(_) => ("f32", "cvt.f64"),
                Number::Integer(..0) => ("s32", "cvt.s64"),
                Number::Integer(_) => ("u32", "cvt.u64"),
            };
            name += &format!("_{own}");
            parameters += &format!(", .reg .b{} %value{value}", &own[1..]);
            stores += &format!(
                "{widen}.{own} %word, %value{value}; st.volatile.global.u64 [%to+{}], %word;",
                8 * (1 + RECORD_HEADER_WORDS + value)
            );
        }
        let size = RECORD_HEADER_WORDS + slot.values();
        self.functions.entry(name.clone()).or_insert_with(|| Function {
            name: name.clone(),
            is_kernel: false,
            header: format!(".func {name}(.reg .b64 %all, .reg .b32 %own, .reg .b32 %layer{parameters})"),
            body: ptx!(
                ".reg .pred %if; .reg .b32 %a, %b, %c, {LIMIT}; .reg .b64 %count, %to, %word;
                 mad.wide.u32 %count, %own, 8, %all; mov.u32 {LIMIT}, {limit};
                 atom.global.inc.u32 %a, [%count], -1; setp.ge.u32 %if, %a, {LIMIT}; @%if ret;
                 ld.global.u64 %to, [{WITNESS_BUFFER}];
                 atom.global.add.u32 %a, [%to], {size}; setp.gt.u32 %if, %a, {last}; @%if ret;
                 mad.wide.u32 %to, %a, 8, %to; st.volatile.global.u64 [%to+8], %count;
                 mov.u32 %a, %nctaid.y; mov.u32 %b, %ctaid.y; mad.lo.u32 %a, %a, %layer, %b;
                 mov.u32 %b, %ctaid.x; cvt.u64.u32 %word, %b; mov.u32 %b, %nctaid.x;
                 mad.wide.u32 %word, %a, %b, %word; st.volatile.global.u64 [%to+16], %word;
                 mov.u32 %a, %tid.z; mov.u32 %b, %ntid.y; mov.u32 %c, %tid.y; mad.lo.u32 %a, %a, %b, %c;
                 mov.u32 %b, %ntid.x; mov.u32 %c, %tid.x; mad.lo.u32 %a, %a, %b, %c;
                 cvt.u64.u32 %word, %a; st.volatile.global.u64 [%to+24], %word;
                 {stores} ret;",
                limit = slot.limit,
                last = WITNESS_BUFFER_WORDS - size
            ),
        });
        name
    }
}

/// Has a function find its capture counts in the slot that `counting` lays out, and makes the number
/// of each witness slot a constant.
pub(crate) fn read_counts_from_slot(
    function: &mut Function,
    counting: &Counting,
    probes: &ProbeTable,
) {
    function.replace(|statement| {
        let load = statement.instruction()?;
        let is_plain_load = load.is("ld") && load.guard.is_none();
        let (symbol, target) = (load.address().filter(|_| is_plain_load)?, load.operand(0)?);
        if symbol == CAPTURE_COUNTS {
            return Some(ptx!("ld.param.u64 {target}, [{SLOT}];"));
        }
        let position = probes.position_of(symbol)?;
        let number = counting
            .witness_slots
            .iter()
            .position(|own| own.0 == position)?;
        Some(ptx!(
            "mov.u32 {target}, {};",
            counting.first_capture_count() + number
        ))
    });
}
