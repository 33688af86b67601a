//! Tells the code that would do the same again from the code that might not.

use std::collections::{BTreeSet, HashMap};

use crate::ir::syntax::{Function, Instruction, PtxModule, Statement, renamed};

const ARITHMETIC: &str = "abs add and bfe bfi bfind bmsk bra brev clz cnot copysign cos cvt cvta div \
    dp2a dp4a ex2 fma fns lg2 lop3 mad mad24 max min mov mul mul24 neg not or popc prmt rcp rem ret \
    rsqrt sad selp set setp shf shl shr sin slct sqrt sub szext tanh testp xor";
/// Instructions whose results can be saved at once. Asynchronous ones, as for matrices, cannot.
const OBSERVATIONS: &str = "activemask addc atom bar barrier call ld ldu madc match redux shfl st \
    subc suld tex tld4 vote";
const CHANGING_REGISTERS: [&str; 5] = ["%clock", "%globaltimer", "%pm", "%smid", "%warpid"];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Purity {
    /// It only computes, from registers, parameters and constants.
    Pure,
    /// Its results can be saved, but not computed again.
    Volatile,
    Unknown,
}

/// The functions that only compute and capture, each with the keys of the witness slots that it reaches.
pub(crate) struct PureFunctions {
    captures: HashMap<String, BTreeSet<u64>>,
    /// Whether any function that can be called might reach its caller's local memory.
    pub others_use_local: bool,
}

impl PureFunctions {
    /// Finds the pure functions, and gives each that captures values a lean copy that does not.
    pub fn add_lean_copies(module: &mut PtxModule) -> Self {
        let mut pure = Self {
            captures: HashMap::new(),
            others_use_local: module
                .called_instructions()
                .any(|i| i.opcode.contains(".local")),
        };
        for number in module.callees_first() {
            let Function {
                name,
                header,
                body,
                is_kernel,
            } = &module.functions[number];
            let is_pure = |instruction| pure.purity_of(instruction) == Purity::Pure;
            if *is_kernel || !body.iter().filter_map(Statement::instruction).all(is_pure) {
                continue;
            }
            let captures: BTreeSet<_> = body.iter().flat_map(|s| pure.captures_of(s)).collect();
            let lean = (!captures.is_empty()).then(|| Function {
                name: lean_name(name),
                is_kernel: false,
                header: renamed(header, name, &lean_name(name)),
                body: body
                    .iter()
                    .filter_map(|s| pure.without_captures(s))
                    .collect(),
            });
            pure.captures.insert(name.clone(), captures);
            lean.into_iter().for_each(|lean| module.add(lean));
        }
        pure
    }

    pub fn has(&self, name: &str) -> bool {
        self.captures.contains_key(name)
    }

    pub fn purity_of(&self, instruction: Instruction) -> Purity {
        let Instruction {
            opcode, operands, ..
        } = instruction;
        let own = instruction.name();
        let is_among = |names: &str| names.split(' ').any(|name| name == own);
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

    /// The keys of the witness slots that a statement marks, or reaches through pure functions.
    pub fn captures_of(&self, statement: &Statement) -> impl Iterator<Item = u64> {
        let callee = statement.instruction().and_then(|call| self.callee(call));
        let reached = callee.into_iter().flat_map(|(_, captures)| captures);
        reached.copied().chain(statement.capture_key())
    }

    pub fn without_captures(&self, statement: &Statement) -> Option<Statement> {
        let callee = statement.instruction().and_then(|call| self.callee(call));
        match (statement, callee) {
            (Statement::Capture { .. }, _) => None,
            (Statement::Plain(call), Some((name, captures))) if !captures.is_empty() => {
                Some(Statement::Plain(renamed(call, name, &lean_name(name))))
            }
            _ => Some(statement.clone()),
        }
    }

    fn callee(&self, call: Instruction) -> Option<(&String, &BTreeSet<u64>)> {
        self.captures.get_key_value(call.callee()?)
    }
}

fn lean_name(name: &str) -> String {
    format!("{name}_branchstat_lean")
}
