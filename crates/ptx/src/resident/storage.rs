//! The variables of resident slots, and the code by which a slot makes itself known.
//!
//! No interface of CUDA lists a module's variables, and a linker chooses among the copies of a kernel.
//! So a slot's first use enters its header in the ledger that [`LINK`] points to. `Slot` in
//! `crates/program/src/watch/gather.cu` has the layout of a header.

use crate::Counting;
use crate::abi::{
    CACHE_LINE_WORDS, FEW_STRIPES, LEDGER_SLOTS, LINK, MAX_STRIPES, SHARES_SLOTS, WITNESS_BUFFER,
};
use crate::count::flush::{SLOT, STRIPE_MASK};
use crate::ir::probes::ProbeTable;
use crate::ir::syntax::{Function, PtxModule, Statement, ptx};
use crate::witness::capture::LIMIT;
use crate::witness::gate::OPAQUE;

const DESCRIPTION: &str = "branchstat_description";
/// Stands in the module's text for the description's variable, until [`describe`] is called.
const UNDESCRIBED: &str = "// The description belongs here.";

/// The byte offsets of the fields of a header that its kernel writes.
const THREADS: usize = 0;
const STATE: usize = 8;
const STRIPES_USED: usize = 12;

/// The most columns and rows, together, of a grid for which few stripes are enough.
const SMALL_GRID: u32 = 600;

pub(super) struct Storage<'a> {
    header: String,
    counters: String,
    counting: &'a Counting,
}

/// Declares what all slots of a linked module have in common.
pub(super) fn declare_link(module: &mut PtxModule, shares_slots: bool) {
    module.declare(&format!(".weak .global .align 8 .u64 {LINK}[3]"));
    if shares_slots {
        module.declare(&format!(".weak .global .align 8 .u64 {SHARES_SLOTS}"));
    }
    module.between[0] += &format!("{UNDESCRIBED}\n");
}

/// The variable has a word that says whether it has been read, the length in bytes, and the bytes.
pub(super) fn describe(module: &mut PtxModule, description: &[u8]) {
    let mut words = vec![0, description.len() as u64];
    words.extend(description.chunks(8).map(|bytes| {
        let last_first = bytes.iter().rev();
        last_first.fold(0, |word, &byte| word << 8 | u64::from(byte))
    }));
    let words = Vec::from_iter(words.iter().map(|word| format!("{word:#x}")));
    let (length, words) = (words.len(), words.join(", "));
    let variable = format!(".global .align 8 .u64 {DESCRIPTION}[{length}] = {{{words}}};");
    module.between[0] = module.between[0].replace(UNDESCRIBED, &variable);
}

/// Has a function take the witness buffer and the limit on witnesses from whoever watches.
pub(super) fn read_link(function: &mut Function) {
    function.replace(|statement| {
        let instruction = statement.instruction()?;
        let target = instruction.operand(0)?;
        if instruction.address() == Some(WITNESS_BUFFER) {
            Some(ptx!("ld.global.u64 {target}, [{LINK}+8];"))
        } else {
            let sets_limit = instruction.is("mov") && target == LIMIT;
            sets_limit.then(|| ptx!("ld.global.nc.u32 {LIMIT}, [{LINK}+16];"))
        }
    });
}

impl<'a> Storage<'a> {
    /// Declares the slot that has this number in the module's layout.
    pub fn declare(module: &mut PtxModule, number: usize, counting: &'a Counting) -> Self {
        let header = format!("branchstat_slot_{number}");
        let counters = format!("branchstat_counters_{number}");
        let (stripe_words, summed) = (counting.stripe_words(), counting.first_capture_count());
        let words = (MAX_STRIPES as usize * stripe_words).max(1);
        module.declare(&format!(".global .align 128 .u64 {counters}[{words}]"));
        // A linker would drop a variable that nothing names.
        let kept = match module.between[0].contains(SHARES_SLOTS) {
            true => format!("generic({SHARES_SLOTS})"),
            false => "0".to_owned(),
        };
        module.declare(&format!(
            ".global .align 8 .u64 {header}[9] = {{0, 0, generic({counters}), generic({DESCRIPTION}), \
             {number}, {summed}, {}, {stripe_words}, {kept}}}",
            counting.witness_slots.len()
        ));
        Self {
            header,
            counters,
            counting,
        }
    }

    /// Has a function count in this slot, in place of one that its launch is given.
    pub fn give_to(&self, function: &mut Function, probes: &ProbeTable) {
        let (header, counters, mask) = (&self.header, &self.counters, MAX_STRIPES - 1);
        function.replace(|statement| {
            let instruction = statement.instruction()?;
            let target = instruction.operand(0)?;
            Some(match instruction.address() {
                Some(SLOT) => ptx!("mov.u64 {target}, {counters};"),
                Some(STRIPE_MASK) if target == OPAQUE => {
                    ptx!("ld.global.u32 {target}, [{header}+{STATE}];")
                }
                Some(STRIPE_MASK) => ptx!("{}", self.stripe_mask(target)),
                _ => {
                    let probe = probes.position_of(instruction.operand(1)?)?;
                    let mut portable = self.counting.declines.portable.iter();
                    let word =
                        self.counting.flushed + 2 * portable.position(|own| own.0 == probe)?;
                    ptx!(
                        "mov.u64 {target}, {counters}; add.u64 {target}, {target}, {};
                         and.b32 %stripe, %stripe, {mask}; mul.lo.u32 %stripe, %stripe, {};",
                        8 * word,
                        self.counting.stripe_words() / CACHE_LINE_WORDS
                    )
                }
            })
        });
        let start = match function.is_kernel {
            true => self.begin_launch(),
            false => self.begin_call(),
        };
        function.body.splice(..0, start);
    }

    /// Sets a register to one less than the number of stripes that this launch may use. A gather reads
    /// each of them, which for a small grid with many counters would take longer than the kernel.
    fn stripe_mask(&self, target: &str) -> String {
        let (few, all) = (FEW_STRIPES - 1, MAX_STRIPES - 1);
        let is_wide = self.counting.stripe_words() > 2 * CACHE_LINE_WORDS;
        if !is_wide || !self.counting.declines.portable.is_empty() {
            return format!("mov.u32 {target}, {all};");
        }
        format!(
            "{{ .reg .b32 %rows; .reg .pred %is_small; mov.u32 {target}, %nctaid.x; mov.u32 %rows, %nctaid.y;
             add.u32 {target}, {target}, %rows; setp.le.u32 %is_small, {target}, {SMALL_GRID};
             selp.b32 {target}, {few}, {all}, %is_small; }}"
        )
    }

    /// Has the first thread of a grid count its threads, which no host can do for a launch from a
    /// graph or a kernel. All other blocks pay for one uniform branch.
    fn begin_launch(&self) -> Vec<Statement> {
        let header = &self.header;
        ptx!(
            "{{ .reg .pred %if; .reg .b32 %a, %b; .reg .b64 %threads, %wide;
             mov.u32 %a, %ctaid.x; setp.ne.u32 %if, %a, 0; @%if bra.uni $begun;
             mov.u32 %a, %ctaid.y; mov.u32 %b, %ctaid.z; or.b32 %a, %a, %b;
             mov.u32 %b, %tid.x; or.b32 %a, %a, %b; mov.u32 %b, %tid.y; or.b32 %a, %a, %b;
             mov.u32 %b, %tid.z; or.b32 %a, %a, %b; setp.ne.u32 %if, %a, 0; @%if bra $begun;
             mov.u32 %a, %ntid.x; mov.u32 %b, %ntid.y; mul.lo.u32 %a, %a, %b;
             mov.u32 %b, %ntid.z; mul.lo.u32 %a, %a, %b; mov.u32 %b, %nctaid.z; mul.lo.u32 %a, %a, %b;
             cvt.u64.u32 %threads, %a; mov.u32 %a, %nctaid.x; mov.u32 %b, %nctaid.y;
             mul.wide.u32 %wide, %a, %b; mul.lo.u64 %threads, %threads, %wide;
             red.global.add.u64 [{header}+{THREADS}], %threads;
             add.u32 %a, %a, %b; {} add.u32 %b, %b, 1; min.u32 %a, %a, %b;
             red.global.max.u32 [{header}+{STRIPES_USED}], %a; {} $begun: }}",
            self.stripe_mask("%b"),
            self.enter()
        )
    }

    /// The shared slot says that it has no stripes in use, which stands for all.
    fn begin_call(&self) -> Vec<Statement> {
        ptx!(
            "{{ .reg .pred %if; .reg .b32 %a; {} $begun: }}",
            self.enter()
        )
    }

    /// Enters the slot in the ledger, unless it is there already or nobody watches.
    fn enter(&self) -> String {
        let header = &self.header;
        format!(
            ".reg .b64 %ledger, %header;
             ld.global.u32 %a, [{header}+{STATE}]; ld.global.u64 %ledger, [{LINK}];
             setp.ne.u32 %if, %a, 0; setp.eq.or.u64 %if, %ledger, 0, %if; @%if bra $begun;
             atom.global.exch.b32 %a, [{header}+{STATE}], 1; setp.ne.u32 %if, %a, 0; @%if bra $begun;
             atom.global.add.u32 %a, [%ledger], 1; setp.ge.u32 %if, %a, {LEDGER_SLOTS}; @%if bra $begun;
             mad.wide.u32 %ledger, %a, 8, %ledger; cvta.global.u64 %header, {header};
             st.global.u64 [%ledger+8], %header;"
        )
    }
}
