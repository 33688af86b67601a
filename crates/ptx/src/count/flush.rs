//! The counters of a thread, packed in registers, and the code that adds them to a launch's slot.

use crate::ir::syntax::{Statement, ptx};

/// The hidden kernel parameters: where the launch's stripes are, and one less than their number.
pub(crate) const SLOT: &str = "branchstat_slot";
pub(crate) const STRIPE_MASK: &str = "branchstat_stripe_mask";

/// Counters as bit fields of 32-bit words. A field is wide enough for the sum over a warp, so a
/// whole word is summed at once.
#[derive(Clone, Copy, Default)]
pub(crate) struct Fields {
    pub counters: usize,
    /// 8 or 16.
    pub width: usize,
}

/// The code that adds a kernel's counters to a stripe of its launch's slot.
pub(crate) struct Flush {
    pub fields: Fields,
    pub stripe_bytes: usize,
    /// Whether the kernel's grid may be taller than it is wide.
    pub has_rows: bool,
    /// The compute capability, as in 90.
    pub architecture: u32,
}

impl Fields {
    /// The most that one thread may hold in a field.
    pub fn capacity(&self) -> usize {
        (1 << self.width) / 32 - 1
    }

    fn per_word(&self) -> usize {
        32 / self.width
    }

    pub fn words(&self) -> std::ops::Range<usize> {
        0..self.counters.div_ceil(self.per_word())
    }

    /// A counter's word, and its position there.
    fn find(&self, counter: usize) -> (usize, usize) {
        let per_word = self.per_word();
        (counter / per_word, counter % per_word * self.width)
    }

    pub fn declare(&self) -> Vec<Statement> {
        let words = self.words().end.max(1);
        let own =
            ptx!(".reg .b32 %packed<{words}>; .reg .b32 %packed_bits; .reg .pred %packed_if;");
        [own, self.clear()].concat()
    }

    pub fn clear(&self) -> Vec<Statement> {
        self.words()
            .flat_map(|word| ptx!("mov.b32 %packed{word}, 0;"))
            .collect()
    }

    pub fn add(&self, counter: usize) -> Vec<Statement> {
        let (word, shift) = self.find(counter);
        ptx!("add.u32 %packed{word}, %packed{word}, {};", 1 << shift)
    }

    pub fn add_if(&self, counter: usize, hit: &str) -> Vec<Statement> {
        let (word, shift) = self.find(counter);
        ptx!(
            "setp.ne.u32 %packed_if, {hit}, 0; @%packed_if add.u32 %packed{word}, %packed{word}, {};",
            1 << shift
        )
    }

    /// A counter's word, and its bits there.
    pub fn mask(&self, counter: usize) -> (usize, u32) {
        let (word, shift) = self.find(counter);
        (word, ((1 << self.width) - 1) << shift)
    }

    /// Sets a predicate if a counter is at least `limit`, a power of two.
    pub fn test(&self, counter: usize, limit: usize, predicate: &str) -> Vec<Statement> {
        let (word, shift) = self.find(counter);
        let bits = ((1 << self.width) - limit as u64) << shift;
        ptx!(
            "and.b32 %packed_bits, %packed{word}, {bits}; setp.ne.u32 {predicate}, %packed_bits, 0;"
        )
    }
}

impl Flush {
    /// Adds the counters of the lanes that arrive together, and waits for no others. `label` makes
    /// its labels unique. If they `may_be_empty`, lanes that have nothing to add end there.
    pub fn code(&self, label: &str, may_be_empty: bool) -> Vec<Statement> {
        let mut text = format!(
            "{{ .reg .b32 %lanes, %lane, %offset, %value, %field, %sum<{}>; .reg .b64 %slot, %to, %wide;
             .reg .pred %if;
             activemask.b32 %lanes;",
            self.fields.words().end
        );
        if may_be_empty {
            text += "mov.b32 %value, 0;";
            for word in self.fields.words() {
                text += &format!("or.b32 %value, %value, %packed{word};");
            }
            text += "setp.ne.u32 %if, %value, 0; vote.sync.any.pred %if, %if, %lanes; @!%if ret;";
        }
        // The block chooses the stripe: reading `%smid` instead costs a short kernel a fifth of its time.
        text += "mov.u32 %offset, %ctaid.x;";
        if self.has_rows {
            text += "mov.u32 %value, %ctaid.y; add.u32 %offset, %offset, %value;";
        }
        text += &format!(
            "ld.param.u32 %value, [{STRIPE_MASK}]; and.b32 %offset, %offset, %value;
             mul.lo.u32 %offset, %offset, {}; ld.param.u64 %slot, [{SLOT}];",
            self.stripe_bytes
        );
        if self.fields.counters > 2 || self.architecture < 80 {
            text += &format!("setp.ne.u32 %if, %lanes, -1; @%if bra {label}_partial;");
            text += &self.by_whole_warp();
            text += &format!("bra {label}_end; {label}_partial:");
        }
        text += &self.by_any_lanes(label);
        ptx!("{text} {label}_end: }}")
    }

    /// Each lane adds one counter, so that one instruction adds 32.
    fn by_whole_warp(&self) -> String {
        let mut text = "mov.u32 %lane, %laneid; mad.lo.u32 %value, %lane, 8, %offset;
                        cvt.u64.u32 %to, %value; add.u64 %to, %to, %slot;"
            .to_owned();
        for word in self.fields.words() {
            if self.architecture >= 80 {
                text += &format!("redux.sync.add.u32 %sum{word}, %packed{word}, -1;");
                continue;
            }
            text += &format!("mov.b32 %sum{word}, %packed{word};");
            text.extend([16, 8, 4, 2, 1].map(|distance| {
                format!("shfl.sync.bfly.b32 %value, %sum{word}, {distance}, 31, -1; add.u32 %sum{word}, %sum{word}, %value;")
            }));
        }
        // `prmt` picks bytes from a pair of words, by the digits of its last operand.
        let per_pair = 2 * self.fields.per_word();
        text += &match self.fields.counters <= per_pair {
            true => "mov.b32 %field, %lane;".to_owned(),
            false => format!("and.b32 %field, %lane, {};", per_pair - 1),
        };
        if self.fields.width == 16 {
            text += "mad.lo.u32 %field, %field, 0x22, 0x10;";
        }
        for first in (0..self.fields.counters).step_by(32) {
            let count = 32.min(self.fields.counters - first);
            for lane in (0..count).step_by(per_pair) {
                let low = (first + lane) / self.fields.per_word();
                let high = (low + 1).min(self.fields.words().end - 1);
                if lane > 0 {
                    text += &format!("setp.ge.u32 %if, %lane, {lane}; @%if ");
                }
                text += &format!("prmt.b32 %value, %sum{low}, %sum{high}, %field;");
            }
            text += &format!(
                "and.b32 %value, %value, {}; cvt.u64.u32 %wide, %value; setp.lt.u32 %if, %lane, {count};
                 @%if red.global.add.u64 [%to+{}], %wide;",
                (1 << self.fields.width) - 1,
                8 * first
            );
        }
        text
    }

    /// One lane adds the sums. Older cards cannot sum a partial warp cheaply, and each lane adds its own.
    fn by_any_lanes(&self, label: &str) -> String {
        let (mut text, mut source, mut unless_zero) =
            (String::new(), "%packed", "setp.ne.u32 %if, %value, 0; @%if");
        if self.architecture >= 80 {
            for word in self.fields.words() {
                text += &format!("redux.sync.add.u32 %sum{word}, %packed{word}, %lanes;");
            }
            text += match self.architecture {
                90.. => "elect.sync _|%if, %lanes;",
                // The first lane adds 0 to the offset. An address that is plainly the same in all
                // lanes would have `ptxas` add a second reduction.
                _ => {
                    "mov.u32 %lane, %lanemask_lt; and.b32 %lane, %lane, %lanes;
                      add.u32 %offset, %offset, %lane; setp.eq.u32 %if, %lane, 0;"
                }
            };
            text += &format!("@!%if bra {label}_end;");
            (source, unless_zero) = ("%sum", "");
        }
        text += "cvt.u64.u32 %to, %offset; add.u64 %to, %to, %slot;";
        for counter in 0..self.fields.counters {
            let (word, shift) = self.fields.find(counter);
            let width = if counter + 1 == self.fields.counters {
                32 - shift
            } else {
                self.fields.width
            };
            text += &format!(
                "bfe.u32 %value, {source}{word}, {shift}, {width}; cvt.u64.u32 %wide, %value;
                 {unless_zero} red.global.add.u64 [%to+{}], %wide;",
                8 * counter
            );
        }
        text
    }
}
