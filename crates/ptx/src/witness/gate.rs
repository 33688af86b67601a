//! Decides, at a thread's end, whether it should [retrace](super::retrace) its steps.
//!
//! It must have hit a probe that lists values, and win one of that keeper's claims. There are as many
//! claims as tickets, and each is good for at least one. So no witness is lost, and in a flood only a
//! few threads retrace.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::capture::TICKETS;
use crate::count::flush::{Fields, SHARD_MASK};
use crate::count::tally::Tally;
use crate::ir::flow::{Edge, Flow};
use crate::ir::probes::Places;
use crate::ir::syntax::{Module, Statement, ptx};

/// For each place, how many more markers count its hits than keep their values.
///
/// Probes of one name on one line share a place. If only some list values, the hits of the others
/// would use up the claims and keep nothing.
pub(crate) struct Listing(HashMap<usize, isize>);

impl Listing {
    pub fn of(module: &Module, places: &Places) -> Self {
        let change = |statement: &Statement| match *statement {
            Statement::Marker { key, .. } => Some((places.number(key)?, 1)),
            Statement::Keep { key, .. } => Some((places.probe_of(places.number(key)?)?, -1)),
            _ => None,
        };
        let mut surplus = HashMap::new();
        let statements = module.functions.iter().flat_map(|function| &function.body);
        for (place, change) in statements.filter_map(change) {
            *surplus.entry(place).or_default() += change;
        }
        Self(surplus)
    }

    fn is_whole(&self, place: usize) -> bool {
        self.0.get(&place) == Some(&0)
    }
}

pub(crate) struct Gate {
    /// Each counter of hits, with the symbol of its keeper.
    counters: Vec<(usize, String)>,
    limit: usize,
}

impl Gate {
    /// For the keepers that have these keys. `None` if there is none, or if counters do not show
    /// their hits.
    pub fn of(
        keys: &BTreeSet<u64>,
        tally: &Tally,
        places: &Places,
        listing: &Listing,
    ) -> Option<Self> {
        let (mut counters, mut limit) = (Vec::new(), None);
        for &key in keys {
            let place = places.number(key)?;
            let ((symbol, keeper), probe) = (places.keeper(place)?, places.probe_of(place)?);
            listing.is_whole(probe).then_some(())?;
            for term in tally.terms.iter().filter(|term| term.word == 2 * probe) {
                counters.push((term.counter?, symbol.to_owned()));
            }
            limit = limit.max(Some(keeper.limit));
        }
        counters.sort();
        limit.map(|limit| Self { counters, limit })
    }

    /// The bits of each word of counters that hold those hits.
    fn masks(&self, fields: &Fields) -> BTreeMap<usize, u32> {
        let mut masks = BTreeMap::new();
        for (word, mask) in self
            .counters
            .iter()
            .map(|&(counter, _)| fields.mask(counter))
        {
            *masks.entry(word).or_default() |= mask;
        }
        masks
    }

    fn for_each_word(&self, fields: &Fields, text: impl Fn(usize, u32) -> String) -> String {
        let masks = self.masks(fields).into_iter();
        masks.map(|(word, mask)| text(word, mask)).collect()
    }

    pub fn declare(&self, fields: &Fields) -> Vec<Statement> {
        let hits = |word, _| format!(".reg .b32 %hits{word}; mov.b32 %hits{word}, 0;");
        ptx!(
            ".reg .pred %is_wanted, %always; {}",
            self.for_each_word(fields, hits)
        )
    }

    /// Notes which probes have hit, before the counters are cleared.
    pub fn remember(&self, fields: &Fields) -> Vec<Statement> {
        let note = |word, _| format!("or.b32 %hits{word}, %hits{word}, %tally{word};");
        ptx!("{}", self.for_each_word(fields, note))
    }

    /// Adds tests that lead to the block `then` or else end the thread, and gives the first. Each is
    /// dearer than the last, and rarer. After them `%always` is true, but the assembler cannot tell.
    pub fn add_to(&self, flow: &mut Flow, fields: &Fields, then: usize) -> usize {
        let gather =
            |word, mask| format!("and.b32 %bits, %hits{word}, {mask}; or.b32 %any, %any, %bits;");
        let has_hit = ptx!(
            "{{ .reg .b32 %bits, %any; mov.b32 %any, 0; {} setp.ne.u32 %is_wanted, %any, 0; }}",
            self.for_each_word(fields, gather)
        );
        let always = ptx!(
            "{{ .reg .b32 %mask; ld.param.u32 %mask, [{SHARD_MASK}]; setp.ge.s32 %always, %mask, 0; }}"
        );
        // Even a claim starts with a look at the cache, which spares a flood most of its atomics.
        let claim = format!(
            "setp.lt.and.u32 %if, %claims, {}, %if; @%if atom.global.add.u32 %claims, [%own+4], 1;",
            self.limit
        );
        let tests = [
            [self.remember(fields), has_hit].concat(),
            [always, self.has_claims_left(fields, "")].concat(),
            self.has_claims_left(fields, &claim),
        ];
        tests.into_iter().rfold(then, |next, test| {
            let block = flow.add(test, Some(next));
            let unwanted = Edge {
                guard: Some("!%is_wanted".to_owned()),
                ..Edge::always(None)
            };
            flow.blocks[block].edges.insert(0, unwanted);
            block
        })
    }

    /// Reads the `%claims` of each probe that hit, and then does `claim`.
    fn has_claims_left(&self, fields: &Fields, claim: &str) -> Vec<Statement> {
        // `selp` stops the assembler from holding one test's predicates for the next, and from
        // fetching the address again for each probe.
        let disguise = |word, _| format!("selp.b32 %hits{word}, %hits{word}, 0, %always;");
        let mut text = self.for_each_word(fields, disguise);
        for (counter, symbol) in &self.counters {
            let (word, mask) = fields.mask(*counter);
            text += &format!(
                "ld.global.u32 %bits, [{symbol}]; mad.wide.u32 %own, %bits, 8, %tickets;
                 and.b32 %bits, %hits{word}, {mask}; setp.ne.u32 %if, %bits, 0;
                 ld.global.ca.u32 %claims, [%own+4]; {claim} @%if min.u32 %least, %least, %claims;"
            );
        }
        ptx!(
            "{{ .reg .b32 %bits, %claims, %least; .reg .b64 %tickets, %own; .reg .pred %if;
             ld.global.u64 %tickets, [{TICKETS}]; selp.b64 %tickets, %tickets, 0, %always;
             mov.u32 %least, {limit}; {text} setp.lt.u32 %is_wanted, %least, {limit}; }}",
            limit = self.limit
        )
    }
}
