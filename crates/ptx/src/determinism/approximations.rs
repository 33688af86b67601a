//! Has the card, and not `ptxas`, work out each approximate function whose input may vary.
//!
//! If `ptxas` knows the input of an `ex2.approx`, say, it computes the result itself, and more
//! exactly than the card. What it knows depends on how it unrolls and inlines each copy of a kernel.
//! So such inputs are hidden from it, but for literals, which every copy knows alike.

use std::collections::HashSet;

use crate::ir::syntax::{Function, Instruction, PtxModule, Statement, counted, guard_prefix, ptx};

/// A constant that holds 0. The host could change it, so `ptxas` cannot know that.
pub(crate) const UNKNOWN_ZERO: &str = "branchstat_zero";

/// Changes only the functions that have these numbers.
pub(crate) fn hide_inputs(module: &mut PtxModule, chosen: &HashSet<usize>) {
    if chosen.is_empty() {
        return;
    }
    module.declare(&format!(".weak .const .align 8 .b64 {UNKNOWN_ZERO} = 0"));
    let given_constants = given_constants(module);
    for (number, function) in module.functions.iter_mut().enumerate() {
        if !chosen.contains(&number) || !function.instructions().any(is_approximate) {
            continue;
        }
        let original = function.clone();
        let constants = constants(&original, given_constants.contains(&number));
        let literals = literals(&original);
        let is_at_risk = |input: &str| is_known(input, &constants) && !is_known(input, &literals);
        function.replace(|statement| hide(statement.instruction()?, &is_at_risk));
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
        let constants = constants(caller, given.contains(&number));
        let stores = caller.code().filter(|i| i.opcode.starts_with("st.param"));
        let mut arguments = stores.flat_map(|store| store.symbols().skip(1));
        if arguments.any(|argument| constants.contains(argument)) {
            callers.extend(callees.into_iter().filter(|&callee| given.insert(callee)));
        }
    }
    given
}

/// Whether an input is a number, or one of the `known` registers.
fn is_known(input: &str, known: &HashSet<&str>) -> bool {
    input.starts_with(|c: char| c.is_ascii_digit()) || known.contains(input)
}

/// The registers that hold one value, computed from literals, whichever way the code goes.
fn literals(function: &Function) -> HashSet<&str> {
    let writes = counted(function.code().flat_map(Instruction::targets));
    let mut literals = HashSet::new();
    for own in function.code() {
        let is_plain = own.guard.is_none() && own.address().is_none();
        if is_plain && own.inputs().all(|input| is_known(input, &literals)) {
            literals.extend(own.targets().filter(|target| writes[target] == 1));
        }
    }
    literals
}

/// The registers whose values `ptxas` may work out, as by unrolling a loop.
fn constants(function: &Function, knows_parameters: bool) -> HashSet<&str> {
    let (mut open, mut constants) = (Vec::from_iter(function.code()), HashSet::new());
    loop {
        let before = constants.len();
        open.retain(|own| {
            let knows = |input| is_known(input, &constants);
            let knows_operand = |position| own.operand(position).is_some_and(knows);
            let knows_result = match own.name() {
                "selp" => knows_operand(3) && (knows_operand(1) || knows_operand(2)),
                "ld" if own.opcode.contains(".param") => knows_parameters,
                // `ptxas` may move a local array to registers.
                "ld" => own.opcode.contains(".local"),
                _ => own.address().is_none() && own.inputs().all(knows),
            };
            constants.extend(own.targets().filter(|_| knows_result));
            !knows_result
        });
        if constants.len() == before {
            return constants;
        }
    }
}
