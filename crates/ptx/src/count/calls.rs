//! Counting in functions that were not inlined.
//!
//! Registers cannot be shared across a call. So such a function counts in its own, and hands the
//! words back after its result for the caller to add to theirs.

use regex::{NoExpand, Regex};

use super::ModulePlan;
use super::plan::CounterPlan;
use crate::ir::probes::ProbeTable;
use crate::ir::syntax::{Function, Instruction, Parameter, PtxModule, Statement, ptx, symbols};
use crate::{Declined, Term};

/// What each call of a function hands back.
pub(crate) struct Callee {
    pub name: String,
    /// Whole words of 16-bit fields.
    pub words: usize,
    /// The most that one call puts in a field.
    pub most: usize,
    /// The terms that have no counter are added once for each call.
    pub terms: Vec<Term>,
}

/// Rewrites one function and its callers. If it declines, it has changed nothing.
pub(super) fn hand_back(
    module: &mut PtxModule,
    number: usize,
    probes: &ProbeTable,
    earlier: &ModulePlan,
) -> Result<Callee, Declined> {
    let function = &module.functions[number];
    let name = function.name.clone();
    let plan = CounterPlan::of(function, probes, earlier)?;
    let words = plan.fields.words().end;
    let result = WiderResult::of(&function.header, &name, words).ok_or(Declined::UnusualCall)?;
    let callers = module.functions.iter();
    let callers = callers.map(|caller| result.received_by(caller, &name, earlier.callees.len()));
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
    let (most, terms) = (plan.most, plan.terms.clone());
    let function = &mut module.functions[number];
    function.body = plan.into_callee(&earlier.callees, result.offset);
    let declared = format!(".func ({}) {name}", result.declare("func_retval0"));
    for text in module.between.iter_mut().chain([&mut function.header]) {
        *text = declaration.replace_all(text, NoExpand(&declared)).into();
    }
    Ok(Callee {
        name,
        words,
        most,
        terms,
    })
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
        let size = (self.offset + 4 * self.words).max(1);
        let size = size.next_multiple_of(self.alignment);
        format!(".param .align {} .b8 {name}[{size}]", self.alignment)
    }

    /// The body of a caller that takes the words after each call of `name`, which is `callee`.
    fn received_by(
        &self,
        caller: &Function,
        name: &str,
        callee: usize,
    ) -> Result<Vec<Statement>, Declined> {
        let (mut body, mut declarations) = (Vec::new(), Vec::new());
        let (mut depth, mut has_called) = (0, false);
        for statement in &caller.body {
            depth += statement.nesting();
            match statement.instruction().filter(|own| own.mentions(name)) {
                None => body.push(statement.clone()),
                Some(other) if !other.is("call") => return Err(Declined::FunctionPointer),
                Some(call) if call.guard.is_some() || depth != 1 => {
                    return Err(Declined::UnusualCall);
                }
                Some(call) => {
                    let (result, rest) = match call.operands.strip_prefix('(') {
                        Some(rest) => rest.split_once("), ").ok_or(Declined::UnusualCall)?,
                        None => ("counts", call.operands),
                    };
                    self.redeclare(result, &mut body);
                    body.extend(ptx!("{} ({result}), {rest};", call.opcode));
                    for word in 0..self.words {
                        let at = self.offset + 4 * word;
                        body.extend(ptx!("ld.param.b32 %from_{name}_{word}, [{result}+{at}];"));
                    }
                    declarations = ptx!(".reg .b32 %from_{name}_<{}>;", self.words.max(1));
                    has_called = true;
                }
            }
            if depth == 0 && std::mem::take(&mut has_called) {
                body.push(Statement::Returned(callee));
            }
        }
        Ok([declarations, body].concat())
    }

    /// Widens the declaration of a call's result within the call's braces, or adds one.
    fn redeclare(&self, result: &str, body: &mut Vec<Statement>) {
        let declaration = Statement::Plain(self.declare(result));
        let declares = |own: Instruction| own.opcode == ".param" && own.mentions(result);
        let mut scope = body.iter_mut().rev().take_while(|s| **s != Statement::Open);
        match scope.find(|earlier| earlier.instruction().is_some_and(declares)) {
            Some(earlier) => *earlier = declaration,
            None => body.push(declaration),
        }
    }
}
