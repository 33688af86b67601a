//! Inline PTX of one instruction that reads a lane's position, a clock or a field of bits, as a call
//! into `cpu/ptx.h`. Any other stays as it is, to be refused.

use std::sync::LazyLock;

use branchstat_source::Edit;
use regex::{Captures, Regex};

const REGISTERS: &str =
    "laneid lanemask_eq lanemask_ge lanemask_gt lanemask_le lanemask_lt clock clock64 globaltimer";
/// A constraint and its expression, which may have one level of parentheses of its own.
const OPERAND: &str = r#"[rl]"\s*(\((?:[^()"/\\]|\([^()"/\\]*\))*\))"#;

pub(super) fn as_calls(text: &str) -> Vec<Edit> {
    static STATEMENT: LazyLock<Regex> = LazyLock::new(|| {
        let keywords = r"\b(?:asm|__asm|__asm__)\s*(?:volatile|__volatile__)?";
        let instruction = r#""\s*(mov\.u(?:32|64)|bfind\.u32|bfe\.u32|bfi\.b32)\s+%0\s*,([^";]*);(?:\s|\\[nt])*""#;
        let operands = format!(r#":\s*"={OPERAND}\s*(?::((?:\s*"{OPERAND}\s*,?)*)\s*)?"#);
        Regex::new(&format!(r"{keywords}\s*\(\s*{instruction}\s*{operands}\)"))
            .expect("a valid pattern")
    });
    let edits = STATEMENT.captures_iter(text).filter_map(|statement| {
        let (whole, call) = (statement.get_match(), call(&statement)?);
        let newlines = |text: &str| text.matches('\n').count();
        let lost_lines = newlines(whole.as_str()) - newlines(&call);
        Some((whole.range(), call + &"\n".repeat(lost_lines)))
    });
    edits.collect()
}

/// `None` unless the instruction takes each input once and in order, as a call does.
fn call(statement: &Captures) -> Option<String> {
    static INPUT: LazyLock<Regex> = LazyLock::new(|| Regex::new(OPERAND).expect("a valid pattern"));
    let inputs = statement.get(4).map_or("", |inputs| inputs.as_str());
    let mut inputs = (1..).zip(INPUT.captures_iter(inputs));
    let arguments = statement[2].split(',').map(str::trim).map(|source| {
        let name = source.trim_start_matches('%');
        if name != source && REGISTERS.split(' ').any(|register| register == name) {
            return Some(format!("::branchstat::cpu::ptx::{name}()"));
        }
        if source.parse::<u32>().is_ok() {
            return Some(source.to_owned());
        }
        let (number, input) = inputs.next()?;
        (source == format!("%{number}")).then(|| input[1].to_owned())
    });
    let arguments = arguments.collect::<Option<Vec<_>>>()?.join(", ");
    let (function, output) = (statement[1].replace('.', "_"), &statement[3]);
    let call = format!("{output} = ::branchstat::cpu::ptx::{function}({arguments})");
    inputs.next().is_none().then_some(call)
}
