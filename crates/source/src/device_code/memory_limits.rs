//! The stack and the heap that a unit's kernels are given.

use branchstat_base::{Result, invalid};
use serde::{Deserialize, Serialize};
use tree_sitter::Node;

use crate::TranslationUnit;
use crate::declarations::macros::Macros;
use crate::syntax::tokens::{Token, Tokens, after_group, integer};
use crate::syntax::{self, descendants};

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
        self.limits.stack_bytes.or_else(|| {
            let asked = self.calls(STACK).into_iter().filter_map(|call| call.bytes);
            Some(asked.max()?.min(MAX_STACK_BYTES))
        })
    }

    /// The size of the heap decides when `malloc` fails, so host code must leave no doubt of it.
    pub fn heap_bytes(&self) -> Result<usize> {
        if let Some(bytes) = self.limits.heap_bytes {
            return Ok(bytes);
        }
        let mut size = None;
        for LimitCall { position, bytes } in self.calls(HEAP) {
            let bytes = bytes.filter(|&bytes| bytes as u64 <= MAX_HEAP_BYTES);
            if bytes.is_none_or(|bytes| bytes != *size.get_or_insert(bytes)) {
                return Err(invalid!(
                    "{position}: host code sets the size of the heap, but not to one constant. Host \
                     code is not run, so give the size as `heap_bytes`"
                ));
            }
        }
        Ok(size.unwrap_or(DEFAULT_HEAP_BYTES))
    }

    fn calls(&self, limit: [&str; 2]) -> Vec<LimitCall> {
        let mut calls = Vec::new();
        let files = self.files.iter();
        for file in files.filter(|file| limit.iter().any(|name| file.text.contains(name))) {
            let code = Tokens::of(&file.text).code;
            for (at, call) in code.windows(5).enumerate() {
                if SETTERS.contains(&call[0].text) && limit.contains(&call[2].text) {
                    let size = code.get(at + 4..after_group(&code, at + 1) - 1);
                    calls.push(LimitCall {
                        position: format!("{}:{}", file.name, file.line_at(call[0].start)),
                        bytes: size.and_then(|size| constant(size, &self.declarations().macros)),
                    });
                }
            }
        }
        calls
    }
}

/// The value of integer literals and plain macros that are joined by `<<`, `+` and `*`.
fn constant(tokens: &[Token], macros: &Macros) -> Option<usize> {
    let expanded = tokens.iter().map(|token| match macros.named(token.text) {
        [only] if !only.takes_arguments => only.body.concat(),
        _ => token.text.to_owned(),
    });
    let text = format!("int size = {};", String::from_iter(expanded));
    let tree = syntax::parse(&text);
    let value = descendants(tree.root_node()).find_map(|it| it.child_by_field_name("value"))?;
    evaluate(value, &text).filter(|_| !tree.root_node().has_error())
}

fn evaluate(node: Node, text: &str) -> Option<usize> {
    let field = |name| Some(&text[node.child_by_field_name(name)?.byte_range()]);
    let operand = |name| evaluate(node.child_by_field_name(name)?, text);
    match node.kind() {
        "number_literal" => integer(&text[node.byte_range()])?.try_into().ok(),
        "parenthesized_expression" | "argument_list" => evaluate(node.named_child(0)?, text),
        "cast_expression" if field("type")? == "size_t" => operand("value"),
        "call_expression" if field("function")? == "size_t" => operand("arguments"),
        "binary_expression" => match (operand("left")?, field("operator")?, operand("right")?) {
            (a, "+", b) => a.checked_add(b),
            (a, "*", b) => a.checked_mul(b),
            (a, "<<", b) => a.checked_mul(1_usize.checked_shl(b.try_into().ok()?)?),
            _ => None,
        },
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Source;

    fn heap_after(sizes: &[&str]) -> Option<usize> {
        let call = |size| format!("cudaDeviceSetLimit(cudaLimitMallocHeapSize, {size});");
        let calls = String::from_iter(sizes.iter().map(call));
        let text = format!("#define MIB (1 << 20)\n#define SUM 1 + 2\nint main() {{ {calls} }}");
        let unit = TranslationUnit::read(&Source::code(text)).unwrap();
        unit.heap_bytes().ok()
    }

    #[test]
    fn host_code_sets_the_heap_only_with_one_constant() {
        for (size, bytes) in [
            ("(size_t)2 * MIB + 0x800ul", (2 << 20) + 2048),
            ("size_t(3) << 10", 3072),
            ("(size_t)(MIB) * 2", 2 << 20),
            ("MIB * (2)", 2 << 20),
            ("SUM * 1'000", 2001),
            ("010", 8),
        ] {
            assert_eq!(heap_after(&[size, size]), Some(bytes), "{size}");
        }
        for size in [
            "n * MIB",
            "MIB - 1",
            "1 << 70",
            "1 << 40",
            "(char)300",
            "1.5",
            "2 *",
            "",
        ] {
            assert_eq!(heap_after(&[size]), None, "{size}");
        }
        assert_eq!(heap_after(&["MIB", "2 * MIB"]), None);
        assert_eq!(heap_after(&[]), Some(DEFAULT_HEAP_BYTES));
    }
}
