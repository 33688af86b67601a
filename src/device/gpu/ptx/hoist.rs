//! Moves the markers of a function that was not inlined out to its callers.
//!
//! Registers cannot be shared across a call. So the function returns one more word, with a bit for
//! each marker that it passed and each that hit, and every call is followed by markers that read it.

use regex::Regex;

use super::derive::{Passage, Traffic};
use super::flow::Flow;
use super::syntax::{Function, Module, Statement, ptx, symbols};

/// Hoists from every function that allows it, callees before their callers.
pub(super) fn hoist_all(module: &mut Module) {
    let mut hoisted = vec![false; module.functions.len()];
    let is_ready = |module: &Module, hoisted: &[bool], number: usize| {
        let function = &module.functions[number];
        let others = module.functions.iter().filter(|other| !other.is_kernel && other.has_markers());
        let mut callees = others.filter(|other| function.instructions().any(|i| is_call_to(i.opcode, i.operands, &other.name)));
        !hoisted[number] && !function.is_kernel && function.has_markers() && callees.next().is_none()
    };
    while let Some(number) = (0..hoisted.len()).find(|&number| is_ready(module, &hoisted, number)) {
        hoisted[number] = true;
        hoist(module, number);
    }
}

fn is_call_to(opcode: &str, operands: &str, name: &str) -> bool {
    opcode.starts_with("call") && symbols(operands).any(|symbol| symbol == name)
}

/// A marker that has been moved: its key, the bit of its hit, and the bit of its visit unless it is
/// visited in every call.
type Moved = (u64, u32, Option<u32>);

/// Changes nothing unless it can change everything.
fn hoist(module: &mut Module, number: usize) -> Option<()> {
    let function = &module.functions[number];
    let name = function.name.clone();
    let (result, offset) = wider_result(&function.header, &name)?;
    let (body, moved) = returning_bits(function, offset)?;
    let callers = module.functions.iter().map(|caller| with_markers(caller, &name, &result, offset, &moved));
    let callers: Vec<_> = callers.collect::<Option<_>>()?;

    // Outside functions, only its prototype may name it. Anything else has taken its address.
    let declaration = Regex::new(&format!(r"\.func\s+(?:\([^)]*\)\s*)?{}\b", regex::escape(&name))).ok()?;
    let is_named = |line: &str| !line.trim_start().starts_with("//") && symbols(line).any(|symbol| symbol == name);
    let mut outside = module.between.iter().flat_map(|text| text.lines());
    if outside.any(|line| is_named(line) && !declaration.is_match(line)) {
        return None;
    }

    let declared = format!(".func (.param {}) {name}", result.replace("NAME", "func_retval0"));
    for (caller, body) in module.functions.iter_mut().zip(callers) {
        caller.body = body;
    }
    let function = &mut module.functions[number];
    function.body = body;
    for text in module.between.iter_mut().chain([&mut function.header]) {
        *text = declaration.replace_all(text, regex::NoExpand(&declared)).into_owned();
    }
    Some(())
}

/// The type of a result with room for the word, with `NAME` for its name, and the word's offset.
fn wider_result(header: &str, name: &str) -> Option<(String, usize)> {
    let before = header.split_once(name)?.0;
    let pattern = Regex::new(r"\(\.param (?:\.align (\d+) )?\.\w(\d+) func_retval0(?:\[(\d+)\])?\)").ok()?;
    let (alignment, bytes) = match pattern.captures(before) {
        Some(result) => {
            let number = |group| result.get(group).and_then(|digits| digits.as_str().parse::<usize>().ok());
            let element = number(2)? / 8;
            (number(1).unwrap_or(element), element * number(3).unwrap_or(1))
        }
        None if before.contains('(') => return None,
        None => (4, 0),
    };
    let (alignment, offset) = (alignment.max(4), bytes.next_multiple_of(4));
    let size = (offset + 4).next_multiple_of(alignment);
    Some((format!(".align {alignment} .b8 NAME[{size}]"), offset))
}

fn returning_bits(function: &Function, offset: usize) -> Option<(Vec<Statement>, Vec<Moved>)> {
    let mut flow = Flow::of(&function.body)?;
    let is_marker = |statement: &Statement| matches!(statement, Statement::Marker { .. });
    let marked = (0..flow.blocks.len()).filter(|&block| flow.blocks[block].statements.iter().any(is_marker));
    let marked: Vec<_> = marked.collect();
    if !flow.loops(&marked).is_empty() {
        return None;
    }

    let traffic = Traffic::of(&flow);
    let (mut moved, mut bits) = (Vec::new(), (0..32).map(|position| 1_u32 << position));
    for block in marked {
        let is_always_run = traffic.derive(block, &[]) == Some(vec![(Passage::Start, 1)]);
        let visit = if is_always_run { None } else { Some(bits.next()?) };
        let mut lowered = visit.map_or_else(Vec::new, |bit| ptx!("or.b32 %passed, %passed, {bit};"));
        for statement in std::mem::take(&mut flow.blocks[block].statements) {
            let Statement::Marker { key, hit } = statement else {
                lowered.push(statement);
                continue;
            };
            let bit = bits.next()?;
            lowered.extend(ptx!("setp.ne.u32 %passed_if, {hit}, 0; @%passed_if or.b32 %passed, %passed, {bit};"));
            moved.push((key, bit, visit));
        }
        flow.blocks[block].statements = lowered;
    }
    let end = flow.add(ptx!("st.param.b32 [func_retval0+{offset}], %passed;"), None);
    for edge in flow.blocks[..end].iter_mut().flat_map(|block| &mut block.edges) {
        edge.to.get_or_insert(end);
    }
    let start = ptx!(".reg .b32 %passed; .reg .pred %passed_if; mov.b32 %passed, 0;");
    Some(([start, flow.into_body()].concat(), moved))
}

/// The caller's body, with markers after each call. `None` if it uses the function in any other way.
fn with_markers(caller: &Function, name: &str, result: &str, offset: usize, moved: &[Moved]) -> Option<Vec<Statement>> {
    let (mut body, mut depth, mut called) = (Vec::new(), 0, false);
    let (word, bit, skip) = (format!("%from_{name}"), format!("%bit_{name}"), format!("%skip_{name}"));
    let mut declarations = Vec::new();
    for statement in &caller.body {
        depth += i32::from(*statement == Statement::Open) - i32::from(*statement == Statement::Close);
        match statement.instruction().filter(|i| symbols(i.operands).any(|symbol| symbol == name)) {
            Some(call) if call.is("call") && call.guard.is_none() && depth == 1 => {
                let (returned, rest) = match call.operands.strip_prefix('(') {
                    Some(operands) => operands.split_once("), ")?,
                    None => ("hoisted", call.operands),
                };
                let declaration = Statement::Plain(format!(".param {}", result.replace("NAME", returned)));
                let declares = |earlier: &&mut Statement| {
                    earlier.instruction().is_some_and(|i| i.opcode == ".param" && symbols(i.operands).any(|s| s == returned))
                };
                match body.iter_mut().rev().take_while(|earlier| **earlier != Statement::Open).find(declares) {
                    Some(earlier) => *earlier = declaration,
                    None => body.push(declaration),
                }
                body.extend(ptx!("{} ({returned}), {rest}; ld.param.b32 {word}, [{returned}+{offset}];", call.opcode));
                declarations = ptx!(".reg .b32 {word}, {bit}; .reg .pred {skip};");
                called = true;
            }
            Some(_) => return None,
            None => body.push(statement.clone()),
        }
        if depth == 0 && std::mem::take(&mut called) {
            for together in moved.chunk_by(|a, b| a.2 == b.2) {
                let label = format!("$after_{name}_{}", body.len());
                let visit = together[0].2;
                body.extend(visit.into_iter().flat_map(|visit| {
                    ptx!("and.b32 {bit}, {word}, {visit}; setp.eq.u32 {skip}, {bit}, 0; @{skip} bra {label};")
                }));
                for &(key, hit, _) in together {
                    body.extend(ptx!("and.b32 {bit}, {word}, {hit};"));
                    body.push(Statement::Marker { key, hit: bit.clone() });
                }
                body.extend(visit.map(|_| Statement::Label(label)));
            }
        }
    }
    Some([declarations, body].concat())
}
