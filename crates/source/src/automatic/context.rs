//! The code around an automatic site, which tells it from its duplicates after an edit.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::fnv1a;
use crate::syntax::tokens::{Lines, Tokens};

/// The bits that each neighbouring line has in `before` or `after`. The nearest has the highest.
const LINE_BITS: u32 = 16;

/// Hashes of the tokens of a site's function, of its line, and of the four lines on either side.
/// Lines that hold no word, such as a lone brace, are passed over.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Context {
    pub function: u64,
    pub own: u64,
    before: u64,
    after: u64,
}

impl Context {
    /// How many lines before the two sites are the same, and how many after.
    pub fn agreement(&self, other: &Self) -> [u32; 2] {
        [self.before ^ other.before, self.after ^ other.after]
            .map(|bits| bits.leading_zeros() / LINE_BITS)
    }
}

/// The number and the hash of each line of a file that holds a word.
pub(super) struct LineHashes(Vec<(u32, u64)>);

impl LineHashes {
    pub fn of(tokens: &Tokens, lines: &Lines) -> Self {
        let each = tokens
            .code
            .chunk_by(|a, b| lines.at(a.start) == lines.at(b.start));
        let worded = each.filter(|line| line.iter().any(|token| token.is_word()));
        let hashed = worded.map(|line| {
            let text = Vec::from_iter(line.iter().map(|token| token.text)).join(" ");
            (lines.at(line[0].start), fnv1a(&text))
        });
        Self(hashed.collect())
    }

    /// The context of any line of the function that has these lines.
    pub fn contexts_in(&self, function: RangeInclusive<u32>) -> impl Fn(u32) -> Option<Context> {
        let start = self.0.partition_point(|(line, _)| line < function.start());
        let lines = &self.0[start..self.0.partition_point(|(line, _)| line <= function.end())];
        let function = fnv1a(&String::from_iter(
            lines.iter().map(|(_, hash)| format!("{hash:x} ")),
        ));
        move |line| {
            let position = lines.binary_search_by_key(&line, |&(line, _)| line).ok()?;
            let neighbours = |direction: isize| {
                (1..=(u64::BITS / LINE_BITS) as isize).fold(0, |packed, distance| {
                    let neighbour = lines.get(position.wrapping_add_signed(direction * distance));
                    packed << LINE_BITS
                        | u64::from(neighbour.map_or(0, |&(_, hash)| (hash >> 24) as u16))
                })
            };
            Some(Context {
                function,
                own: lines[position].1,
                before: neighbours(-1),
                after: neighbours(1),
            })
        }
    }
}
