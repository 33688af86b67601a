//! The stack and the heap that a unit's kernels are given.

use branchstat_base::{Result, invalid};
use serde::{Deserialize, Serialize};

use crate::syntax::tokens::{Lines, Token, Tokens, after_group, outermost};
use crate::{DeclarationIndex, TranslationUnit};

/// CUDA's own default, and its limit on a thread's local memory.
const DEFAULT_HEAP_BYTES: usize = 8 << 20;
const MAX_STACK_BYTES: usize = 512 << 10;
/// The allocator numbers its units of 16 bytes in 32 bits.
const MAX_HEAP_BYTES: u64 = 60 << 30;

const SETTERS: [&str; 3] = ["cudaDeviceSetLimit", "cudaThreadSetLimit", "cuCtxSetLimit"];
const STACK: [&str; 2] = ["cudaLimitStackSize", "CU_LIMIT_STACK_SIZE"];
const HEAP: [&str; 2] = ["cudaLimitMallocHeapSize", "CU_LIMIT_MALLOC_HEAP_SIZE"];

/// What the user has set, which prevails over the unit's host code.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct MemoryLimits {
    pub stack_bytes: Option<usize>,
    pub heap_bytes: Option<usize>,
}

impl MemoryLimits {
    pub(crate) fn checked(self) -> Result<Self> {
        match (self.stack_bytes, self.heap_bytes) {
            (Some(bytes), _) if bytes > MAX_STACK_BYTES => Err(invalid!(
                "`stack_bytes` is {bytes}, but CUDA gives a thread at most {MAX_STACK_BYTES}"
            )),
            (_, Some(bytes)) if bytes as u64 > MAX_HEAP_BYTES => Err(invalid!(
                "`heap_bytes` is {bytes}, but a heap can have at most {MAX_HEAP_BYTES}"
            )),
            _ => Ok(self),
        }
    }
}

/// A call in host code that sets a limit.
struct LimitCall {
    /// The file and the line.
    position: String,
    /// The size, if the call makes it of literals alone.
    bytes: Option<usize>,
}

impl TranslationUnit {
    /// The stack of each thread, if any size is asked for. More stack changes no result, so the
    /// largest that host code names will do.
    pub fn stack_bytes(&self) -> Option<usize> {
        let asked = || {
            self.calls(STACK)
                .into_iter()
                .filter_map(|own| own.bytes)
                .max()
        };
        self.limits
            .stack_bytes
            .or_else(|| Some(asked()?.min(MAX_STACK_BYTES)))
    }

    /// The size of the heap decides when `malloc` fails, so host code must leave no doubt of it.
    pub fn heap_bytes(&self) -> Result<usize> {
        if let Some(bytes) = self.limits.heap_bytes {
            return Ok(bytes);
        }
        let calls = self.calls(HEAP);
        let bytes = calls
            .first()
            .map_or(Some(DEFAULT_HEAP_BYTES), |first| first.bytes);
        let bytes = bytes.filter(|&bytes| bytes as u64 <= MAX_HEAP_BYTES);
        match calls
            .iter()
            .find(|own| bytes.is_none() || own.bytes != bytes)
        {
            Some(LimitCall { position, .. }) => Err(invalid!(
                "{position}: host code sets the size of the heap, but not to one constant. Host code \
                 is not run, so give the size as `heap_bytes`"
            )),
            None => Ok(bytes.unwrap_or(DEFAULT_HEAP_BYTES)),
        }
    }

    fn calls(&self, limit: [&str; 2]) -> Vec<LimitCall> {
        let mut calls = Vec::new();
        let files = self.files.iter();
        for file in files.filter(|file| limit.iter().any(|name| file.text.contains(name))) {
            let code = Tokens::of(&file.text).code;
            for (at, call) in code.windows(5).enumerate() {
                if SETTERS.contains(&call[0].text) && limit.contains(&call[2].text) {
                    let size = code.get(at + 4..after_group(&code, at + 1) - 1);
                    let line = Lines::of(&file.text).at(call[0].start);
                    calls.push(LimitCall {
                        position: format!("{}:{line}", file.name),
                        bytes: size.and_then(|size| constant(&expanded(size, self.declarations()))),
                    });
                }
            }
        }
        calls
    }
}

/// The tokens, with the body of each plain macro that has one definition instead of its name.
fn expanded<'a>(tokens: &[Token<'a>], declarations: &'a DeclarationIndex) -> Vec<Token<'a>> {
    let expand = |token: &Token<'a>| match declarations.macros.named(token.text) {
        [only] if !only.takes_arguments => {
            Vec::from_iter(only.body.iter().map(|text| Token { text, ..*token }))
        }
        _ => vec![*token],
    };
    tokens.iter().flat_map(expand).collect()
}

/// The value of integer literals that are joined by `<<`, `+` and `*`.
fn constant(tokens: &[Token]) -> Option<usize> {
    let last = |operator| {
        outermost(tokens)
            .filter(|(_, own)| own.text == operator)
            .last()
    };
    let sides = |left_end: usize, right_start: usize| {
        constant(&tokens[..left_end]).zip(constant(&tokens[right_start..]))
    };
    // A shift is two tokens.
    if let Some((at, _)) = last("<") {
        let first = at
            .checked_sub(1)
            .filter(|&first| tokens[first].text == "<")?;
        let (value, by) = sides(first, at + 1)?;
        return value.checked_mul(1_usize.checked_shl(by.try_into().ok()?)?);
    }
    if let Some((at, _)) = last("+") {
        return sides(at, at + 1).and_then(|(a, b)| a.checked_add(b));
    }
    if let Some((at, _)) = last("*") {
        return sides(at, at + 1).and_then(|(a, b)| a.checked_mul(b));
    }
    match Vec::from_iter(tokens.iter().map(|token| token.text))[..] {
        [literal] => integer(literal),
        ["(", "size_t", ")", ..] => constant(&tokens[3..]),
        ["size_t", "(", ..] => constant(&tokens[1..]),
        ["(", .., ")"] if after_group(tokens, 0) == tokens.len() => {
            constant(&tokens[1..tokens.len() - 1])
        }
        _ => None,
    }
}

fn integer(literal: &str) -> Option<usize> {
    let digits = literal.to_lowercase().replace('\'', "");
    let digits = digits.trim_end_matches(['u', 'l']);
    match digits.strip_prefix("0x") {
        Some(hexadecimal) => usize::from_str_radix(hexadecimal, 16).ok(),
        None => usize::from_str_radix(digits, if digits.starts_with('0') { 8 } else { 10 }).ok(),
    }
}
