//! Counting in functions that were not inlined.
//!
//! Registers cannot be shared across a call. So such a function counts in its own, and hands the
//! words back after its result for the caller to add to theirs.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::{NoExpand, Regex};

use super::flush::Fields;
use super::tally::{Callees, Returns, Tally};
use crate::ir::probes::Places;
use crate::ir::syntax::{Function, Module, Statement, ptx, symbols};

/// A larger result would come back through memory.
const MAX_WORDS: usize = 8;

/// Has every function that can do so hand its counts back, callees before their callers. A function
/// in `unable` has proved unable to take its callees' counts, so those are left alone.
pub(crate) fn hand_back_counts(
    module: &mut Module,
    places: &Places,
    unable: &HashSet<String>,
) -> Callees {
    let mut callees = Callees::new();
    for number in callees_first(module) {
        let function = &module.functions[number];
        let calls_it = |caller: &Function| {
            caller
                .instructions()
                .any(|i| i.is("call") && names(i.operands, &function.name))
        };
        let is_blocked = module
            .functions
            .iter()
            .any(|caller| unable.contains(&caller.name) && calls_it(caller));
        if !function.is_kernel && function.counts() && !is_blocked {
            let returns = hand_back(module, number, places, &callees);
            callees.extend(returns.map(|returns| (module.functions[number].name.clone(), returns)));
        }
    }
    callees
}

/// The functions in an order that has each after those that it calls. Recursive ones, and their
/// callers, are left out.
pub(crate) fn callees_first(module: &Module) -> Vec<usize> {
    let mut waiting: Vec<_> = (0..module.functions.len())
        .map(|number| (number, module.callees(number)))
        .collect();
    let mut order = Vec::new();
    while let Some(ready) = waiting
        .iter()
        .position(|(_, callees)| callees.iter().all(|callee| order.contains(callee)))
    {
        order.push(waiting.swap_remove(ready).0);
    }
    order
}

/// Changes nothing unless it can change everything.
fn hand_back(
    module: &mut Module,
    number: usize,
    places: &Places,
    callees: &Callees,
) -> Option<Returns> {
    let function = &module.functions[number];
    let name = function.name.clone();
    let mut tally = Tally::plan(&function.body, false, places, callees)?;
    let fields = Fields::unflushed(tally.counters.len());
    let words = fields.words().end;
    // Only a kernel knows where to flush.
    if words > MAX_WORDS || tally.loops.iter().any(|(_, trips)| trips.is_none()) {
        return None;
    }
    let result = WiderResult::of(&function.header, &name, words)?;
    let callers = module
        .functions
        .iter()
        .map(|caller| result.received_by(caller, &name));
    let callers: Vec<_> = callers.collect::<Option<_>>()?;

    // Outside functions, only its prototype may name it. Anything else has taken its address.
    let declaration = Regex::new(&format!(
        r"\.func\s+(?:\([^)]*\)\s*)?{}\b",
        regex::escape(&name)
    ))
    .ok()?;
    let mut outside = module.between.iter().flat_map(|text| text.lines());
    if outside.any(|line| {
        !line.trim_start().starts_with("//") && names(line, &name) && !declaration.is_match(line)
    }) {
        return None;
    }

    for (caller, body) in module.functions.iter_mut().zip(callers) {
        caller.body = body;
    }
    let returns = Returns {
        words,
        most: tally.most,
        terms: std::mem::take(&mut tally.terms),
    };
    let function = &mut module.functions[number];
    function.body = tally.into_callee(&fields, places, callees, result.offset);
    let declared = format!(".func ({}) {name}", result.declare("func_retval0"));
    for text in module.between.iter_mut().chain([&mut function.header]) {
        *text = declaration
            .replace_all(text, NoExpand(&declared))
            .into_owned();
    }
    Some(returns)
}

fn names(text: &str, name: &str) -> bool {
    symbols(text).any(|symbol| symbol == name)
}

/// A function's result with some words after it.
struct WiderResult {
    alignment: usize,
    offset: usize,
    words: usize,
}

impl WiderResult {
    fn of(header: &str, name: &str, words: usize) -> Option<Self> {
        static RESULT: LazyLock<Regex> = LazyLock::new(|| {
            let pattern = r"\(\.param (?:\.align (\d+) )?\.\w(\d+) func_retval0(?:\[(\d+)\])?\)";
            Regex::new(pattern).expect("a valid pattern")
        });
        let before = header.rsplit_once(&format!(" {name}("))?.0;
        let (alignment, bytes) = match RESULT.captures(before) {
            Some(result) => {
                let number = |group| {
                    result
                        .get(group)
                        .and_then(|digits| digits.as_str().parse::<u32>().ok())
                        .map(|number| number as usize)
                };
                let element = number(2)? / 8;
                (
                    number(1).unwrap_or(element),
                    element * number(3).unwrap_or(1),
                )
            }
            None if before.contains('(') => return None,
            None => (4, 0),
        };
        Some(Self {
            alignment: alignment.max(4),
            offset: bytes.next_multiple_of(4),
            words,
        })
    }

    fn declare(&self, name: &str) -> String {
        let size = (self.offset + 4 * self.words)
            .max(1)
            .next_multiple_of(self.alignment);
        format!(".param .align {} .b8 {name}[{size}]", self.alignment)
    }

    /// The caller's body, taking the words after each call. `None` if it uses the function in any
    /// other way.
    fn received_by(&self, caller: &Function, name: &str) -> Option<Vec<Statement>> {
        let (mut body, mut declarations, mut depth, mut called) =
            (Vec::new(), Vec::new(), 0, false);
        for statement in &caller.body {
            depth += statement.nesting();
            match statement
                .instruction()
                .filter(|instruction| names(instruction.operands, name))
            {
                Some(call) if call.is("call") && call.guard.is_none() && depth == 1 => {
                    let (result, rest) = match call.operands.strip_prefix('(') {
                        Some(operands) => operands.split_once("), ")?,
                        None => ("counts", call.operands),
                    };
                    let declaration = Statement::Plain(self.declare(result));
                    let declares = |earlier: &&mut Statement| {
                        earlier
                            .instruction()
                            .is_some_and(|i| i.opcode == ".param" && names(i.operands, result))
                    };
                    match body
                        .iter_mut()
                        .rev()
                        .take_while(|earlier| **earlier != Statement::Open)
                        .find(declares)
                    {
                        Some(earlier) => *earlier = declaration,
                        None => body.push(declaration),
                    }
                    body.extend(ptx!("{} ({result}), {rest};", call.opcode));
                    for word in 0..self.words {
                        body.extend(ptx!(
                            "ld.param.b32 %from_{name}_{word}, [{result}+{}];",
                            self.offset + 4 * word
                        ));
                    }
                    declarations = ptx!(".reg .b32 %from_{name}_<{}>;", self.words.max(1));
                    called = true;
                }
                Some(_) => return None,
                None => body.push(statement.clone()),
            }
            if depth == 0 && std::mem::take(&mut called) {
                body.push(Statement::Returned(name.to_owned()));
            }
        }
        Some([declarations, body].concat())
    }
}
