//! Tells the code that would do the same again from the code that might not.

use std::collections::{BTreeSet, HashMap};

use crate::ir::syntax::{Instruction, PtxModule, Statement, renamed};

const ARITHMETIC: &str = "abs add and bfe bfi bfind bmsk bra brev clz cnot copysign cos cvt cvta div \
    dp2a dp4a ex2 fma fns lg2 lop3 mad mad24 max min mov mul mul24 neg not or popc prmt rcp rem ret \
    rsqrt sad selp set setp shf shl shr sin slct sqrt sub szext tanh testp xor";
/// Instructions whose results can be saved at once. Asynchronous ones, as for matrices, cannot.
const OBSERVATIONS: &str = "activemask addc atom bar barrier call ld ldu madc match redux shfl st \
    subc suld tex tld4 vote";
const CHANGING_REGISTERS: [&str; 5] = ["%clock", "%globaltimer", "%pm", "%smid", "%warpid"];

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Purity {
    /// It only computes, from registers, parameters and constants.
    #[default]
    Pure,
    /// Its results can be saved, but not computed again.
    Volatile,
    Unknown,
}

/// The functions that only compute and capture, each with the witness slots that it reaches.
#[derive(Default)]
pub(crate) struct PureFunctions {
    captures: HashMap<String, BTreeSet<usize>>,
    /// Whether any function that can be called might reach its caller's local memory.
    pub others_use_local: bool,
}

impl PureFunctions {
    /// Finds the pure functions, and gives each that captures values a lean copy that does not.
    pub fn add_lean_copies(module: &mut PtxModule) -> Self {
        let mut pure = Self::default();
        for instruction in module.called_instructions() {
            pure.others_use_local |= instruction.opcode.contains(".local");
        }
        for number in module.callees_first() {
            let function = &module.functions[number];
            let is_pure = |instruction| pure.purity_of(instruction) == Purity::Pure;
            if function.is_kernel || !function.instructions().all(is_pure) {
                continue;
            }
            let name = function.name.clone();
            let captures =
                BTreeSet::from_iter(function.body.iter().flat_map(|s| pure.captures_of(s)));
            if !captures.is_empty() {
                let mut lean = function.clone();
                lean.name = lean_name(&name);
                lean.header = renamed(&lean.header, &name, &lean.name);
                pure.remove_captures(&mut lean.body);
                module.add(lean);
            }
            pure.captures.insert(name, captures);
        }
        pure
    }

    pub fn has(&self, name: &str) -> bool {
        self.captures.contains_key(name)
    }

    pub fn purity_of(&self, instruction: Instruction) -> Purity {
        let (opcode, name) = (instruction.opcode, instruction.name());
        let is_among = |names: &str| names.split(' ').any(|own| own == name);
        let reads = |register| instruction.operands.contains(register);
        let varies = opcode.contains(".cc") || CHANGING_REGISTERS.into_iter().any(reads);
        let private = ["ld.param", "st.param", "ld.const", "."];
        let is_private = private.iter().any(|start| opcode.starts_with(start));
        if is_private || (is_among(ARITHMETIC) && !varies) || self.callee(instruction).is_some() {
            Purity::Pure
        } else if is_among(ARITHMETIC) || is_among(OBSERVATIONS) {
            Purity::Volatile
        } else {
            Purity::Unknown
        }
    }

    /// The witness slots that a statement marks, or reaches through pure functions.
    pub fn captures_of(&self, statement: &Statement) -> impl Iterator<Item = usize> {
        let callee = statement.instruction().and_then(|call| self.callee(call));
        let reached = callee.into_iter().flat_map(|(_, captures)| captures);
        reached.copied().chain(statement.captured_slot())
    }

    /// Drops the captures of some code, and has it call the lean copies of functions.
    pub fn remove_captures(&self, code: &mut Vec<Statement>) {
        code.retain(|statement| statement.captured_slot().is_none());
        for statement in code {
            let callee = statement.instruction().and_then(|call| self.callee(call));
            if let Some((name, _)) = callee.filter(|(_, captures)| !captures.is_empty()) {
                statement.rename(name, &lean_name(name));
            }
        }
    }

    fn callee(&self, call: Instruction) -> Option<(&String, &BTreeSet<usize>)> {
        self.captures.get_key_value(call.callee()?)
    }
}

fn lean_name(name: &str) -> String {
    format!("{name}_branchstat_lean")
}
