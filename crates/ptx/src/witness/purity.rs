//! Tells the code that would do the same again from the code that might not.

use std::collections::{BTreeSet, HashMap};

use crate::count::calls::callees_first;
use crate::ir::syntax::{Function, Instruction, Module, Statement, renamed};

const ARITHMETIC: &str = "abs add and bfe bfi bfind bmsk bra brev clz cnot copysign cos cvt cvta div \
    dp2a dp4a ex2 fma fns lg2 lop3 mad mad24 max min mov mul mul24 neg not or popc prmt rcp rem ret \
    rsqrt sad selp set setp shf shl shr sin slct sqrt sub szext tanh testp xor";
/// These give their results at once, as some that work on matrices do not.
const OBSERVATIONS: &str = "activemask addc atom bar barrier call ld ldu madc match redux shfl st \
    subc suld tex tld4 vote";
const CHANGING_REGISTERS: [&str; 5] = ["%clock", "%globaltimer", "%pm", "%smid", "%warpid"];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Purity {
    /// It only computes, from registers, parameters and constants.
    Pure,
    /// Its results can be saved, but not had again.
    Volatile,
    Unknown,
}

/// The functions that only compute and keep values, each with the keys of the keepers it reaches.
pub(crate) struct PureFunctions {
    keepers: HashMap<String, BTreeSet<u64>>,
    /// Whether any function that can be called might reach its caller's local memory.
    pub others_use_local: bool,
}

impl PureFunctions {
    /// Each pure function that keeps values gains a copy that does not.
    pub fn add_lean_copies(module: &mut Module) -> Self {
        let callable = module.functions.iter().filter(|f| !f.is_kernel);
        let mut pure = Self {
            keepers: HashMap::new(),
            others_use_local: callable
                .flat_map(Function::instructions)
                .any(|i| i.opcode.contains(".local")),
        };
        for number in callees_first(module) {
            let Function {
                name,
                header,
                body,
                is_kernel,
            } = &module.functions[number];
            let is_pure = |instruction| pure.nature_of(instruction) == Purity::Pure;
            if *is_kernel || !body.iter().filter_map(Statement::instruction).all(is_pure) {
                continue;
            }
            let keepers: BTreeSet<_> = body.iter().flat_map(|s| pure.keepers_of(s)).collect();
            let lean = (!keepers.is_empty()).then(|| Function {
                name: lean_name(name),
                is_kernel: false,
                header: renamed(header, name, &lean_name(name)),
                body: body
                    .iter()
                    .filter_map(|s| pure.without_keeping(s))
                    .collect(),
            });
            pure.keepers.insert(name.clone(), keepers);
            lean.into_iter().for_each(|lean| module.add(lean));
        }
        pure
    }

    pub fn nature_of(&self, instruction: Instruction) -> Purity {
        let Instruction {
            opcode, operands, ..
        } = instruction;
        let is_among = |names: &str| names.split(' ').any(|name| instruction.is(name));
        let varies = opcode.contains(".cc")
            || CHANGING_REGISTERS
                .iter()
                .any(|name| operands.contains(name));
        let is_private = ["ld.param", "st.param", "ld.const", "."]
            .iter()
            .any(|start| opcode.starts_with(start));
        if is_private || (is_among(ARITHMETIC) && !varies) || self.callee(instruction).is_some() {
            Purity::Pure
        } else if is_among(ARITHMETIC) || is_among(OBSERVATIONS) {
            Purity::Volatile
        } else {
            Purity::Unknown
        }
    }

    /// The keys of the keepers that a statement marks, or reaches through pure functions.
    pub fn keepers_of(&self, statement: &Statement) -> impl Iterator<Item = u64> {
        let callee = statement.instruction().and_then(|call| self.callee(call));
        let reached = callee.into_iter().flat_map(|(_, keepers)| keepers);
        reached.copied().chain(statement.keeper_key())
    }

    pub fn without_keeping(&self, statement: &Statement) -> Option<Statement> {
        let callee = statement.instruction().and_then(|call| self.callee(call));
        match (statement, callee) {
            (Statement::Keep { .. }, _) => None,
            (Statement::Plain(call), Some((name, keepers))) if !keepers.is_empty() => {
                Some(Statement::Plain(renamed(call, name, &lean_name(name))))
            }
            _ => Some(statement.clone()),
        }
    }

    fn callee(&self, call: Instruction) -> Option<(&String, &BTreeSet<u64>)> {
        self.keepers.get_key_value(call.callee()?)
    }
}

fn lean_name(name: &str) -> String {
    format!("{name}_branchstat_lean")
}
