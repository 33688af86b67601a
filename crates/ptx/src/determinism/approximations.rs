//! Has the card, and not `ptxas`, work out each approximate function whose input may vary.
//!
//! If `ptxas` knows the input of an `ex2.approx`, say, it computes the result itself, and more
//! exactly than the card. What it knows depends on how it unrolls and inlines each copy of a kernel.
//! So such inputs are hidden from it, but for literals, which every copy knows alike.

use std::collections::{HashMap, HashSet};

use crate::ir::syntax::{Function, Instruction, PtxModule, Statement, guard_prefix, ptx};

/// A constant that holds 0. The host could change it, so `ptxas` cannot know that.
pub(crate) const UNKNOWN_ZERO: &str = "branchstat_zero";

pub(crate) fn hide_inputs(module: &mut PtxModule) {
    module.declare(&format!(".visible .const .align 8 .b64 {UNKNOWN_ZERO} = 0"));
    let given_constants = given_constants(module);
    for (number, function) in module.functions.iter_mut().enumerate() {
        if !function.instructions().any(is_approximate) {
            continue;
        }
        let constants = Constants::of(function, given_constants.contains(&number));
        let literals = literals(function);
        let is_at_risk = |input: &str| constants.has(input) && !is_literal(input, &literals);
        function.body = function.replaced(|own| hide(own, &is_at_risk));
    }
}

fn is_approximate(instruction: Instruction) -> bool {
    instruction.has_modifier("approx") || instruction.has_modifier("full")
}

/// Hides an operation's last operand, which is the one that is approximated:
/// a division multiplies by its reciprocal.
fn hide(operation: Instruction, is_at_risk: &impl Fn(&str) -> bool) -> Option<Vec<Statement>> {
    let (others, input) = operation.operands.rsplit_once(',')?;
    (is_approximate(operation) && is_at_risk(input.trim())).then_some(())?;
    let bits = match operation.opcode.rsplit('.').next()? {
        "f16" | "bf16" => 16,
        "f64" => 64,
        _ => 32,
    };

    Some(ptx!(
        "{{ .reg .b{bits} %hidden; ld.const.b{bits} %hidden, [{UNKNOWN_ZERO}];
         or.b{bits} %hidden, %hidden, {input}; {}{} {others}, %hidden; }}",
        guard_prefix(operation.guard),
        operation.opcode
    ))
}

/// The functions to which some call may pass a value that `ptxas` knows.
fn given_constants(module: &PtxModule) -> HashSet<usize> {
    let (mut given, mut callers) = (HashSet::new(), Vec::from_iter(0..module.functions.len()));
    while let Some(number) = callers.pop() {
        let (caller, callees) = (&module.functions[number], module.callees(number));
        if callees.iter().all(|callee| given.contains(callee)) {
            continue;
        }
        let constants = Constants::of(caller, given.contains(&number));
        let stores = caller
            .instructions()
            .filter(|i| i.opcode.starts_with("st.param"));
        let mut arguments = stores.flat_map(|store| store.symbols().skip(1));
        if arguments.any(|argument| constants.0.contains(argument)) {
            callers.extend(callees.into_iter().filter(|&callee| given.insert(callee)));
        }
    }
    given
}

fn is_literal(input: &str, literals: &HashSet<&str>) -> bool {
    input.starts_with(|c: char| c.is_ascii_digit()) || literals.contains(input)
}

/// The registers that hold one value, computed from literals, whichever way the code goes.
fn literals(function: &Function) -> HashSet<&str> {
    let mut writes = HashMap::<_, usize>::new();
    function
        .code()
        .flat_map(Instruction::targets)
        .for_each(|target| *writes.entry(target).or_default() += 1);
    let mut literals = HashSet::new();
    for instruction in function
        .code()
        .filter(|i| i.guard.is_none() && i.address().is_none())
    {
        if instruction
            .inputs()
            .all(|input| is_literal(input, &literals))
        {
            literals.extend(instruction.targets().filter(|target| writes[target] == 1));
        }
    }
    literals
}

/// The registers whose values `ptxas` may work out, as by unrolling a loop.
struct Constants<'a>(HashSet<&'a str>);

impl<'a> Constants<'a> {
    fn of(function: &'a Function, knows_parameters: bool) -> Self {
        let mut open = Vec::from_iter(function.code());
        let mut constants = Self(HashSet::new());
        loop {
            let before = constants.0.len();
            open.retain(|&instruction| {
                let is_known = constants.may_know_result(instruction, knows_parameters);
                constants
                    .0
                    .extend(instruction.targets().filter(|_| is_known));
                !is_known
            });
            if constants.0.len() == before {
                return constants;
            }
        }
    }

    fn has(&self, input: &str) -> bool {
        is_literal(input, &self.0)
    }

    fn may_know_result(&self, instruction: Instruction, knows_parameters: bool) -> bool {
        let is_known_at = |position| instruction.operand(position).is_some_and(|i| self.has(i));
        match instruction.name() {
            "selp" => is_known_at(3) && (is_known_at(1) || is_known_at(2)),
            "ld" if instruction.opcode.contains(".param") => knows_parameters,
            // `ptxas` may move a local array to registers.
            "ld" => instruction.opcode.contains(".local"),
            _ => instruction.address().is_none() && instruction.inputs().all(|i| self.has(i)),
        }
    }
}
