//! Counting in functions that were not inlined.
//!
//! Registers cannot be shared across a call. So such a function counts in its own, and hands the
//! words back after its result for the caller to add to theirs.

use regex::{NoExpand, Regex};

use super::plan::{Callees, CounterPlan, Returns};
use super::{ModulePlan, Reasons};
use crate::Declined;
use crate::ir::probes::ProbeTable;
use crate::ir::syntax::{Function, Instruction, Parameter, PtxModule, Statement, ptx, symbols};

/// A larger result would come back through memory.
const MAX_WORDS: usize = 8;

/// Has every function that can do so hand its counts back, callees before their callers. A `blocked`
/// function cannot take such counts, so its callees are declined for its own reason.
pub(super) fn hand_back_counts(
    module: &mut PtxModule,
    probes: &ProbeTable,
    blocked: &Reasons,
    plan: &mut ModulePlan,
) {
    let order = module.callees_first();
    for &number in &order {
        let function = &module.functions[number];
        if function.is_kernel || !function.counts() {
            continue;
        }
        let name = function.name.clone();
        let inherited = module.functions.iter().find_map(|caller| {
            let reason = *blocked.get(&caller.name)?;
            let mut calls = caller.instructions().filter(|own| own.is("call"));
            calls.any(|call| call.mentions(&name)).then_some(reason)
        });
        match inherited.map_or_else(|| hand_back(module, number, probes, &plan.callees), Err) {
            Ok(returns) => _ = plan.callees.insert(name, returns),
            Err(reason) => _ = plan.declined.insert(name, reason),
        }
    }
    // A call through a pointer may reach its own caller, so it looks like recursion too.
    for (number, function) in module.functions.iter().enumerate() {
        if !function.is_kernel && !order.contains(&number) {
            let code = module
                .reachable(number)
                .into_iter()
                .flat_map(Function::instructions);
            let reason = match code
                .filter_map(Instruction::callee)
                .any(|own| own.starts_with('%'))
            {
                true => Declined::FunctionPointer,
                false => Declined::Recursion,
            };
            plan.declined.insert(function.name.clone(), reason);
        }
    }
}

/// Rewrites one function and its callers. If it declines, it has changed nothing.
fn hand_back(
    module: &mut PtxModule,
    number: usize,
    probes: &ProbeTable,
    callees: &Callees,
) -> Result<Returns, Declined> {
    let function = &module.functions[number];
    let name = function.name.clone();
    let mut plan = CounterPlan::of(function, probes, callees)?;
    let words = plan.fields().words().end;
    if words > MAX_WORDS {
        return Err(Declined::TooManyCounters);
    }
    // Only a kernel knows where to flush.
    if plan.loops.iter().any(|(_, trips)| trips.is_none()) {
        return Err(Declined::LoopInCall);
    }
    let result = WiderResult::of(&function.header, &name, words).ok_or(Declined::UnusualCall)?;
    let callers = module.functions.iter();
    let callers = callers.map(|caller| result.received_by(caller, &name));
    let callers: Vec<_> = callers.collect::<Result<_, _>>()?;

    // Outside functions, only its prototype may name it. Anything else has taken its address.
    let pattern = format!(r"\.func\s+(?:\([^)]*\)\s*)?{}\b", regex::escape(&name));
    let declaration = Regex::new(&pattern).map_err(|_| Declined::UnusualCall)?;
    let outside = module.between.iter().flat_map(|text| text.lines());
    let mut outside = outside.filter(|line| !line.trim_start().starts_with("//"));
    if outside.any(|line| symbols(line).any(|own| own == name) && !declaration.is_match(line)) {
        return Err(Declined::FunctionPointer);
    }

    for (caller, body) in module.functions.iter_mut().zip(callers) {
        caller.body = body;
    }
    let returns = Returns {
        words,
        most: plan.most,
        terms: std::mem::take(&mut plan.terms),
    };
    let function = &mut module.functions[number];
    function.body = plan.into_callee(probes, callees, result.offset);
    let declared = format!(".func ({}) {name}", result.declare("func_retval0"));
    for text in module.between.iter_mut().chain([&mut function.header]) {
        *text = declaration
            .replace_all(text, NoExpand(&declared))
            .into_owned();
    }
    Ok(returns)
}

/// A function's result with some words after it.
struct WiderResult {
    alignment: usize,
    offset: usize,
    words: usize,
}

impl WiderResult {
    fn of(header: &str, name: &str, words: usize) -> Option<Self> {
        let before = header.rsplit_once(&format!(" {name}("))?.0;
        let (alignment, bytes) = match &Parameter::all_in(before)?[..] {
            [own] if own.name == "func_retval0" => {
                (own.alignment.unwrap_or(own.element_bytes), own.bytes)
            }
            _ if before.contains('(') => return None,
            _ => (4, 0),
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

    /// The body of a caller that takes the words after each call of the function `name`.
    fn received_by(&self, caller: &Function, name: &str) -> Result<Vec<Statement>, Declined> {
        let (mut body, mut declarations, mut depth, mut called) =
            (Vec::new(), Vec::new(), 0, false);
        for statement in &caller.body {
            depth += statement.nesting();
            match statement
                .instruction()
                .filter(|instruction| instruction.mentions(name))
            {
                Some(call) if call.is("call") && call.guard.is_none() && depth == 1 => {
                    let (result, rest) = match call.operands.strip_prefix('(') {
                        Some(operands) => {
                            operands.split_once("), ").ok_or(Declined::UnusualCall)?
                        }
                        None => ("counts", call.operands),
                    };
                    let declaration = Statement::Plain(self.declare(result));
                    let declares = |earlier: &&mut Statement| {
                        earlier
                            .instruction()
                            .is_some_and(|i| i.opcode == ".param" && i.mentions(result))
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
                Some(call) if call.is("call") => return Err(Declined::UnusualCall),
                Some(_) => return Err(Declined::FunctionPointer),
                None => body.push(statement.clone()),
            }
            if depth == 0 && std::mem::take(&mut called) {
                body.push(Statement::Returned(name.to_owned()));
            }
        }
        Ok([declarations, body].concat())
    }
}
