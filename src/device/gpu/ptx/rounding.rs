//! Makes two copies of some code round alike, or tells where they might not.
//!
//! The assembler may fuse any addition that names no rounding with a multiplication. This makes its
//! usual choice, and names the rounding.

use std::collections::{HashMap, HashSet};

use super::syntax::{Instruction, Statement, ptx, symbols};

const FLOATS: [&str; 7] = ["f16", "f16x2", "bf16", "bf16x2", "f32", "f32x2", "f64"];

/// An operand of an addition, which a multiplication in the same block has made.
struct Product<'a> {
    /// 1 or 2.
    operand: usize,
    register: &'a str,
    factors: [&'a str; 2],
}

/// Whether the assembler may still choose how it rounds.
pub(super) fn is_unsettled(instruction: Instruction) -> bool {
    let has = |any: &[&str]| instruction.opcode.split('.').any(|own| any.contains(&own));
    (instruction.is("add") || instruction.is("sub"))
        && has(&FLOATS)
        && !has(&["rn", "rz", "rm", "rp"])
}

/// The registers that the assembler may work out for itself, as by unrolling a loop.
pub(super) struct Constants<'a>(HashSet<&'a str>);

impl<'a> Constants<'a> {
    pub fn of(statements: impl Iterator<Item = &'a Statement>) -> Self {
        let mut open: Vec<_> = statements.filter_map(Statement::instruction).collect();
        open.retain(|instruction| !instruction.opcode.starts_with('.'));
        let mut constants = Self(HashSet::new());
        loop {
            let before = constants.0.len();
            open.retain(|&instruction| {
                let is_known = constants.may_know_result(instruction);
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

    /// Whether the assembler may compute an approximation itself. It does so more exactly than the
    /// card, and perhaps in only one copy of the code.
    pub fn may_fold(&self, instruction: Instruction) -> bool {
        let is_rough = |modifier| modifier == "approx" || modifier == "full";
        instruction.opcode.split('.').any(is_rough) && self.may_know_result(instruction)
    }

    fn may_know_result(&self, instruction: Instruction) -> bool {
        let is_known =
            |input: &str| input.starts_with(|c: char| c.is_ascii_digit()) || self.0.contains(input);
        let is_known_at = |position| instruction.operand(position).is_some_and(is_known);
        let mut inputs = symbols(instruction.operands).skip(instruction.targets().count());
        match instruction.opcode.split('.').next() {
            Some("selp") => is_known_at(3) && (is_known_at(1) || is_known_at(2)),
            // It may move a local array to registers.
            Some("ld") => instruction.opcode.contains(".local"),
            _ => !instruction.operands.contains('[') && inputs.all(is_known),
        }
    }
}

/// The modifiers of a plain `float` or `double` operation.
fn format_of<'a>(instruction: Instruction<'a>, names: &[&str]) -> Option<&'a str> {
    let (name, format) = instruction.opcode.split_once('.')?;
    let is_plain = instruction.guard.is_none() && ["f32", "ftz.f32", "f64"].contains(&format);
    (is_plain && names.contains(&name)).then_some(format)
}

pub(super) fn settle(body: &[Statement]) -> Vec<Statement> {
    let products = products(body);
    let instructions = body.iter().filter_map(Statement::instruction);
    let mentions = counted(instructions.flat_map(|instruction| symbols(instruction.operands)));
    let additions = counted(products.iter().flatten().map(|product| product.register));
    // A product is fused only if no other use needs it rounded. One mention is its own making.
    let is_fusable =
        |own: &&Product| mentions.get(own.register) == Some(&(additions[own.register] + 1));

    let mut settled = Vec::new();
    for (statement, products) in body.iter().zip(&products) {
        let fusable = products.iter().filter(is_fusable);
        let product = fusable.min_by_key(|product| additions[product.register]);
        let sum = statement
            .instruction()
            .and_then(|sum| rounded(sum, product));
        settled.extend(sum.unwrap_or_else(|| vec![statement.clone()]));
    }
    settled
}

fn counted<'a>(names: impl Iterator<Item = &'a str>) -> HashMap<&'a str, usize> {
    let mut counts = HashMap::new();
    names.for_each(|name| *counts.entry(name).or_default() += 1);
    counts
}

/// An addition that names its rounding, fused with any product. `None` for other instructions.
fn rounded(sum: Instruction, product: Option<&Product>) -> Option<Vec<Statement>> {
    let format = format_of(sum, &["add", "sub"])?;
    let Some(product) = product else {
        return Some(ptx!("{}.rn.{format} {};", &sum.opcode[..3], sum.operands));
    };
    let (target, [a, b], c) = (
        sum.operand(0)?,
        product.factors,
        sum.operand(3 - product.operand)?,
    );
    let (negated, operands) = match product.operand {
        _ if sum.is("add") => return Some(ptx!("fma.rn.{format} {target}, {a}, {b}, {c};")),
        1 => (c, format!("{a}, {b}, %negated")),
        _ => (a, format!("%negated, {b}, {c}")),
    };
    Some(ptx!(
        "{{ .reg .{} %negated; neg.{format} %negated, {negated};
         fma.rn.{format} {target}, {operands}; }}",
        format.trim_start_matches("ftz.")
    ))
}

/// For each statement that is an addition, the products that it could be fused with.
fn products(body: &[Statement]) -> Vec<Vec<Product<'_>>> {
    // Where each register was last written in this block, and whether inside braces, where names
    // may mean other registers.
    let mut written = HashMap::<&str, (usize, bool)>::new();
    let (mut all, mut depth) = (Vec::new(), 0);
    for (position, statement) in body.iter().enumerate() {
        let instruction = statement.instruction();
        let product = |operand| {
            // `x - x` tests for NaN, and must stay 0 otherwise.
            let sum = instruction.filter(|sum| depth == 0 && sum.operand(1) != sum.operand(2))?;
            let register = sum.operand(operand)?;
            let &(made, _) = written.get(register).filter(|(_, is_nested)| !is_nested)?;
            let multiplication = body[made].instruction()?;
            let factors = [multiplication.operand(1)?, multiplication.operand(2)?];
            let are_intact = factors
                .iter()
                .all(|factor| written.get(factor).is_none_or(|&(at, _)| at < made));
            let are_alike =
                format_of(sum, &["add", "sub"])? == format_of(multiplication, &["mul"])?;
            (are_intact && are_alike).then_some(Product {
                operand,
                register,
                factors,
            })
        };
        all.push([1, 2].into_iter().filter_map(product).collect());

        depth += statement.nesting();
        match instruction {
            Some(instruction) if !instruction.is_transfer() => {
                let here = (position, depth > 0);
                written.extend(instruction.targets().map(|target| (target, here)));
            }
            None if !matches!(statement, Statement::Label(_)) => {}
            _ => written.clear(),
        }
    }
    all
}
