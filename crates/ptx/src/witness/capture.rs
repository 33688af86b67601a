//! The code that keeps a hit's values, and the tickets that limit how many are kept.
//!
//! Each keeper has a word in its launch's slot. The low half counts the tickets that it has handed
//! out, and the high half its [claims](super::gate).

use branchstat_base::number::Number;
use branchstat_source::WitnessSlot;
use indexmap::IndexMap;

use crate::abi::{CAPACITY, HEADER_WORDS, JOURNAL};
use crate::count::flush::SLOT;
use crate::ir::probes::Places;
use crate::ir::syntax::{Function, Statement, ptx};

/// The variable in `branchstat/witness.cuh` through which a probe finds its launch's tickets.
pub const TICKETS: &str = "_ZN10branchstat7ticketsE";

/// `Listed` in `branchstat/witness.cuh` moves a probe's values to the first two families. The code
/// that keeps them works in the other registers.
pub(crate) const REGISTERS: &str = ".reg .b32 %narrow_value<16>; .reg .b64 %wide_value<16>;
    .reg .pred %keep_if; .reg .b32 %keep_own, %keep_taken, %keep_layer; .reg .b64 %keep_all, %keep_tickets;";

pub(crate) fn is_value_register(name: &str) -> bool {
    name.starts_with("%narrow_value") || name.starts_with("%wide_value")
}

/// The registers that hold some values. `wide` has a bit for each of 64 bits.
fn value_registers(keeper: WitnessSlot, wide: u32) -> impl Iterator<Item = String> {
    (0..keeper.values()).map(move |value| match wide >> value & 1 {
        0 => format!("%narrow_value{value}"),
        _ => format!("%wide_value{value}"),
    })
}

pub(crate) fn reads_tickets(function: &Function) -> bool {
    let mut instructions = function.instructions();
    function.keeps() || instructions.any(|instruction| instruction.operands.contains(TICKETS))
}

/// The functions that append records to the journal: one for each list of types.
#[derive(Default)]
pub(crate) struct Appenders {
    functions: IndexMap<String, Function>,
    /// The calls written so far, which number their labels.
    calls: usize,
}

impl Appenders {
    /// Replaces each marker of values by the code that keeps them.
    pub fn lower(&mut self, function: &mut Function, places: &Places) -> Option<()> {
        for statement in std::mem::take(&mut function.body) {
            match statement {
                Statement::Keep { key, wide, hit } => {
                    function.body.extend(self.keep(key, wide, &hit, places)?);
                }
                other => function.body.push(other),
            }
        }
        Some(())
    }

    /// The equal of `keep` in `branchstat/witness.cuh`.
    pub fn keep(
        &mut self,
        key: u64,
        wide: u32,
        hit: &str,
        places: &Places,
    ) -> Option<Vec<Statement>> {
        let (symbol, keeper) = places.keeper(places.number(key)?)?;
        let values = String::from_iter(value_registers(keeper, wide).map(|own| format!(", {own}")));
        let (append, end) = (self.name_for(keeper, wide), format!("$kept{}", self.calls));
        self.calls += 1;
        Some(ptx!(
            "setp.eq.u32 %keep_if, {hit}, 0; @%keep_if bra {end};
             ld.global.u64 %keep_all, [{TICKETS}]; ld.global.u32 %keep_own, [{symbol}];
             mul.wide.u32 %keep_tickets, %keep_own, 8; add.u64 %keep_tickets, %keep_tickets, %keep_all;
             ld.global.ca.u32 %keep_taken, [%keep_tickets];
             setp.ge.u32 %keep_if, %keep_taken, {}; @%keep_if bra {end};
             mov.u32 %keep_layer, %ctaid.z;
             call {append}, (%keep_all, %keep_own, %keep_layer{values}); {end}:",
            keeper.limit
        ))
    }

    pub fn into_functions(self) -> impl Iterator<Item = Function> {
        self.functions.into_values()
    }

    /// The equal of `append` in `branchstat/witness.cuh`.
    fn name_for(&mut self, keeper: WitnessSlot, wide: u32) -> String {
        let mut name = format!("branchstat_append_{}", keeper.limit);
        let (mut parameters, mut stores) = (String::new(), String::new());
        for value in 0..keeper.values() {
            let (own, widen) = match keeper.decode(value, u64::MAX) {
                _ if wide >> value & 1 == 1 => ("b64", "mov"),
                Number::Real(_) => ("f32", "cvt.f64"),
                Number::Integer(..0) => ("s32", "cvt.s64"),
                Number::Integer(_) => ("u32", "cvt.u64"),
            };
            name += &format!("_{own}");
            parameters += &format!(", .reg .b{} %value{value}", &own[1..]);
            stores += &format!(
                "{widen}.{own} %word, %value{value}; st.volatile.global.u64 [%to+{}], %word;",
                8 * (1 + HEADER_WORDS + value)
            );
        }
        let size = HEADER_WORDS + keeper.values();
        self.functions.entry(name.clone()).or_insert_with(|| Function {
            name: name.clone(),
            is_kernel: false,
            header: format!(".func {name}(.reg .b64 %all, .reg .b32 %own, .reg .b32 %layer{parameters})"),
            body: ptx!(
                ".reg .pred %if; .reg .b32 %a, %b, %c; .reg .b64 %tickets, %to, %word;
                 mad.wide.u32 %tickets, %own, 8, %all;
                 atom.global.inc.u32 %a, [%tickets], -1; setp.ge.u32 %if, %a, {limit}; @%if ret;
                 ld.global.u64 %to, [{JOURNAL}];
                 atom.global.add.u32 %a, [%to], {size}; setp.gt.u32 %if, %a, {last}; @%if ret;
                 mad.wide.u32 %to, %a, 8, %to; st.volatile.global.u64 [%to+8], %tickets;
                 mov.u32 %a, %nctaid.y; mov.u32 %b, %ctaid.y; mad.lo.u32 %a, %a, %layer, %b;
                 mov.u32 %b, %ctaid.x; cvt.u64.u32 %word, %b; mov.u32 %b, %nctaid.x;
                 mad.wide.u32 %word, %a, %b, %word; st.volatile.global.u64 [%to+16], %word;
                 mov.u32 %a, %tid.z; mov.u32 %b, %ntid.y; mov.u32 %c, %tid.y; mad.lo.u32 %a, %a, %b, %c;
                 mov.u32 %b, %ntid.x; mov.u32 %c, %tid.x; mad.lo.u32 %a, %a, %b, %c;
                 cvt.u64.u32 %word, %a; st.volatile.global.u64 [%to+24], %word;
                 {stores} ret;",
                limit = keeper.limit,
                last = CAPACITY - size
            ),
        });
        name
    }
}

/// Has a kernel find its tickets in its slot, from the word `first` on, and makes each keeper's
/// number a constant.
pub(crate) fn take_from_slot(kernel: &mut Function, first: usize, places: &Places) {
    let replacement = |statement: &Statement| {
        let load = statement
            .instruction()
            .filter(|i| i.is("ld") && i.guard.is_none() && i.operands.contains("branchstat"))?;
        let (target, symbol) = (load.operand(0)?, load.operand(1)?.trim_matches(['[', ']']));
        match symbol {
            TICKETS => Some(ptx!("ld.param.u64 {target}, [{SLOT}];")),
            _ => Some(ptx!(
                "mov.u32 {target}, {};",
                first + places.keeper_number(symbol)?
            )),
        }
    };
    let body = kernel
        .body
        .iter()
        .flat_map(|old| replacement(old).unwrap_or_else(|| vec![old.clone()]));
    kernel.body = body.collect();
}
