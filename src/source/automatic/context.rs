//! The code around an automatic site, by which it is told from its twins after an edit.

use serde::{Deserialize, Serialize};

use crate::source::site::fnv1a;
use crate::source::tokens::{Lines, Tokens};

/// Hashes of the tokens of a line, and of the nearest lines before and after it that hold a word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Context {
    pub before: u32,
    pub own: u32,
    pub after: u32,
}

/// The number and the hash of each line of a file that holds a word.
pub(super) struct LineHashes(Vec<(u32, u32)>);

impl LineHashes {
    pub fn of(tokens: &Tokens, lines: &Lines) -> Self {
        let each = tokens
            .code
            .chunk_by(|a, b| lines.at(a.start) == lines.at(b.start));
        let worded = each.filter(|line| line.iter().any(|token| token.is_word()));
        let hashed = worded.map(|line| {
            let text = Vec::from_iter(line.iter().map(|token| token.text)).join(" ");
            (lines.at(line[0].start), (fnv1a(&text) >> 32) as u32)
        });
        Self(hashed.collect())
    }

    pub fn context(&self, line: u32) -> Option<Context> {
        let position = self.0.binary_search_by_key(&line, |&(line, _)| line).ok()?;
        let hash = |position: usize| self.0.get(position).map_or(0, |&(_, hash)| hash);
        Some(Context {
            before: hash(position.wrapping_sub(1)),
            own: hash(position),
            after: hash(position + 1),
        })
    }
}
