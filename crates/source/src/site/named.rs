//! The named probes in a file's text, which give a site its line, its text and its value names.

use std::ops::RangeInclusive;

use crate::syntax::tokens::{Lines, Token, after_group, arguments, spelled};

/// One use of `COUNT_IF` or `COUNT_EVENT`.
#[derive(Debug)]
pub(crate) struct NamedProbe {
    pub lines: RangeInclusive<u32>,
    /// The site's name, in quotes.
    pub literal: String,
    /// The condition, or the whole call for an event.
    pub text: String,
    /// The values that the probe lists.
    pub values: Vec<String>,
}

impl NamedProbe {
    pub const MACROS: [&str; 2] = ["COUNT_IF", "COUNT_EVENT"];

    pub fn all(code: &[Token], text: &str) -> Vec<Self> {
        let lines = Lines::of(text);
        let starts = (0..code.len()).filter(|&at| Self::MACROS.contains(&code[at].text));
        let probes = starts.filter_map(|at| {
            let call = &code[at..after_group(code, at + 1)];
            let mut texts = arguments(&call[1..]).map(spelled);
            Some(Self {
                lines: lines.at(call[0].start)..=lines.at(call.last()?.start),
                literal: texts.next()?,
                text: match call[0].text {
                    "COUNT_IF" => texts.next()?,
                    _ => spelled(call),
                },
                values: texts.collect(),
            })
        });
        probes.collect()
    }
}
