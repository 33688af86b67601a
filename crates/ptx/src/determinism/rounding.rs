//! Decides which multiplications and additions are fused, so that `ptxas` cannot.
//!
//! `ptxas` may fuse any such pair that names no rounding, and chooses anew in each copy of a kernel.
//! This step makes its usual choice once, before any copy is made, and names the rounding.

use std::collections::{BTreeMap, HashMap};

use crate::ir::syntax::{Function, Instruction, Statement, counted, guard_prefix, ptx};
use crate::witness::capture::is_value_register;

/// Each format, with its bits if it can be negated. Only those are fused.
const FLOATS: [(&str, Option<u32>); 7] = [
    ("f16", Some(16)),
    ("bf16", Some(16)),
    ("f16x2", Some(32)),
    ("bf16x2", Some(32)),
    ("f32", Some(32)),
    ("f64", Some(64)),
    ("f32x2", None),
];

/// An operand of an addition, which a multiplication has made.
struct Product<'a> {
    /// The operand's position: 1 or 2.
    operand: usize,
    register: &'a str,
    /// The position of the multiplication.
    made: usize,
    bits: u32,
}

/// The modifiers of an operation whose rounding is left to `ptxas`.
#[derive(Clone, Copy, PartialEq)]
struct Format<'a> {
    modifiers: &'a str,
    bits: Option<u32>,
}

impl<'a> Format<'a> {
    fn of(instruction: Instruction<'a>, names: &[&str]) -> Option<Self> {
        let (name, modifiers) = instruction.opcode.split_once('.')?;
        let has = |modifier| instruction.has_modifier(modifier);
        let is_open = names.contains(&name) && !["rn", "rz", "rm", "rp"].into_iter().any(has);
        let (plain, bits) = FLOATS
            .into_iter()
            .find(|(float, _)| is_open && has(float))?;
        let can_fuse = instruction.guard.is_none() && modifiers.trim_start_matches("ftz.") == plain;
        Some(Self {
            modifiers,
            bits: bits.filter(|_| can_fuse),
        })
    }
}

/// A function's body in which every addition and multiplication names its rounding.
pub(crate) fn settle(function: &Function, may_fuse: bool) -> Vec<Statement> {
    let (products, mentions) = (products(function), mentions(&function.body));
    let additions = counted(products.iter().flatten().map(|product| product.register));
    // A product is fused only if no other use needs it rounded. One mention is its own making.
    let is_fusable = |own: &&Product| {
        may_fuse && mentions.get(own.register) == Some(&(additions[own.register] + 1))
    };
    let chosen = Vec::from_iter(products.iter().map(|of_sum| {
        let fusable = of_sum.iter().filter(is_fusable);
        fusable.min_by_key(|product| additions[product.register])
    }));

    // The factors are copied where they are multiplied, since they may change before the sum.
    let copied = BTreeMap::from_iter(chosen.iter().flatten().map(|own| (own.made, own.bits)));
    let declare = |(made, bits)| ptx!(".reg .b{bits} %left{made}, %right{made};");
    let mut settled = Vec::from_iter(copied.iter().flat_map(declare));
    for (position, (statement, product)) in function.body.iter().zip(chosen).enumerate() {
        let instruction = statement.instruction();
        if let Some((bits, product)) = copied.get(&position).zip(instruction) {
            let [a, b] = [1, 2].map(|factor| product.operand(factor).unwrap_or_default());
            settled.extend(ptx!(
                "mov.b{bits} %left{position}, {a}; mov.b{bits} %right{position}, {b};"
            ));
        }
        let replacement = instruction
            .and_then(|own| product.map_or_else(|| rounded(own), |product| fused(own, product)));
        settled.extend(replacement.unwrap_or_else(|| vec![statement.clone()]));
    }
    settled
}

/// How often the code names each register, apart from handing it to a probe as a value.
fn mentions(body: &[Statement]) -> HashMap<&str, usize> {
    let instructions = || body.iter().filter_map(Statement::instruction);
    let mut mentions = counted(instructions().flat_map(Instruction::symbols));
    for instruction in instructions().rev().filter(|i| i.is("mov") || i.is("cvt")) {
        let is_unused = |target| is_value_register(target) || mentions.get(target) == Some(&1);
        if instruction.targets().all(is_unused) {
            for name in instruction.symbols() {
                mentions.entry(name).and_modify(|count| *count -= 1);
            }
        }
    }
    mentions
}

/// An operation that now names its rounding. `None` if it did already, or needs none.
fn rounded(operation: Instruction) -> Option<Vec<Statement>> {
    let modifiers = Format::of(operation, &["add", "sub", "mul"])?.modifiers;
    let (guard, name) = (guard_prefix(operation.guard), operation.name());
    Some(ptx!("{guard}{name}.rn.{modifiers} {};", operation.operands))
}

fn fused(sum: Instruction, product: &Product) -> Option<Vec<Statement>> {
    let modifiers = Format::of(sum, &["add", "sub"])?.modifiers;
    let (target, c) = (sum.operand(0)?, sum.operand(3 - product.operand)?);
    let [a, b] = ["left", "right"].map(|side| format!("%{side}{}", product.made));
    let (negated, operands) = match product.operand {
        _ if sum.is("add") => return Some(ptx!("fma.rn.{modifiers} {target}, {a}, {b}, {c};")),
        1 => (c, format!("{a}, {b}, %negated")),
        _ => (a.as_str(), format!("%negated, {b}, {c}")),
    };
    Some(ptx!(
        "{{ .reg .b{} %negated; neg.{modifiers} %negated, {negated};
         fma.rn.{modifiers} {target}, {operands}; }}",
        product.bits
    ))
}

/// The multiplications that may be fused with a sum in another block, by their results. `ptxas`
/// does that where a factor is a literal or a kernel's argument, and so takes no register.
fn movable_products(function: &Function) -> HashMap<&str, usize> {
    let writes = counted(function.instructions().flat_map(Instruction::targets));
    let code = || {
        let code = function.body.iter().enumerate();
        let code = code.filter_map(|(position, own)| Some((position, own.instruction()?)));
        code.filter(|(_, own)| own.targets().all(|target| writes[target] == 1))
    };
    let is_argument = |load: &Instruction| {
        load.opcode.starts_with("ld.param") && load.operands.contains(&function.name)
    };
    let loads = code()
        .map(|(_, own)| own)
        .filter(|own| function.is_kernel && is_argument(own));
    let arguments = counted(loads.flat_map(Instruction::targets));
    let is_free = |factor: &str| factor.starts_with('0') || arguments.contains_key(factor);
    let products = code().filter(|(_, own)| own.is("mul") && own.symbols().any(is_free));
    let results = products.filter_map(|(position, own)| Some((own.operand(0)?, position)));
    results.collect()
}

/// For each statement that is an addition, the products that it could be fused with.
fn products(function: &Function) -> Vec<Vec<Product<'_>>> {
    let (body, movable) = (&function.body, movable_products(function));
    // Where each register was last written in this block, and whether within braces that declare
    // registers, where a name may mean another register.
    let mut written = HashMap::<&str, (usize, bool)>::new();
    let (mut all, mut scopes_declare) = (Vec::new(), Vec::new());
    for (position, statement) in body.iter().enumerate() {
        let (instruction, is_scoped) = (statement.instruction(), scopes_declare.contains(&true));
        let product = |operand| {
            // `x - x` tests for NaN, and must stay 0 otherwise.
            let sum = instruction.filter(|sum| !is_scoped && sum.operand(1) != sum.operand(2))?;
            let format = Format::of(sum, &["add", "sub"])?;
            let register = sum.operand(operand)?;
            let made = match written.get(register) {
                Some(&(made, is_scoped)) => (!is_scoped).then_some(made)?,
                None => *movable.get(register)?,
            };
            (format == Format::of(body[made].instruction()?, &["mul"])?).then_some(Product {
                operand,
                register,
                made,
                bits: format.bits?,
            })
        };
        all.push([1, 2].into_iter().filter_map(product).collect());

        match (statement, instruction) {
            (Statement::Open, _) => scopes_declare.push(false),
            (Statement::Close, _) => _ = scopes_declare.pop(),
            (Statement::Label(_), _) => written.clear(),
            (_, Some(transfer)) if transfer.is_transfer() => written.clear(),
            (_, Some(declaration)) if declaration.opcode.starts_with(".reg") => {
                if let Some(declares) = scopes_declare.last_mut() {
                    *declares = true;
                }
            }
            (_, Some(other)) => {
                written.extend(other.targets().map(|own| (own, (position, is_scoped))));
            }
            (_, None) => {}
        }
    }
    all
}
