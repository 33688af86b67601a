//! The part of a kernel that decides what its probes keep.

use std::collections::{HashMap, HashSet};

use super::capture::is_value_register;
use super::purity::{PureFunctions, Purity};
use crate::ir::flow::Flow;
use crate::ir::syntax::{Instruction, Statement, symbols};

/// Stands for all of a thread's local memory, as if it were a register.
const LOCAL: &str = "local memory";

/// A statement, or the statements between a pair of braces.
pub(crate) struct Step<'a> {
    pub block: usize,
    /// The position in its block of the statement after it.
    pub end: usize,
    pub statements: &'a [Statement],
    pub nature: Purity,
    pub keeps: bool,
    /// Each register with its type. Local memory has none.
    pub writes: Vec<(&'a str, Option<&'a str>)>,
    reads: Vec<&'a str>,
}

impl Step<'_> {
    /// Whether it asks where the thread is.
    pub fn reads_position(&self) -> bool {
        let is_position = |name: &&str| ["%tid", "%ctaid", "%laneid"].contains(name);
        self.reads.iter().any(is_position)
    }
}

pub(crate) struct Slice<'a> {
    /// Whether a thread in each block may yet keep a value.
    pub leads_to_keeping: Vec<bool>,
    /// In the order of the code. Only the results that matter are among their writes.
    pub steps: Vec<Step<'a>>,
}

impl<'a> Slice<'a> {
    /// It takes a register to matter everywhere if it matters anywhere. That loses little, since the
    /// compiler writes most in one place. `None` if there are registers that it cannot follow.
    pub fn of(flow: &'a Flow, pure: &PureFunctions) -> Option<Self> {
        let mut steps = Reader::new(flow, pure)?.steps(flow);
        let keeping = steps.iter().filter(|step| step.keeps);
        let leads = flow.reached_from(keeping.map(|step| step.block), &flow.predecessors());
        steps.retain(|step| leads[step.block]);

        let (mut pending, mut writers) = (Vec::new(), HashMap::<_, Vec<_>>::new());
        for step in &steps {
            pending.extend(
                step.reads
                    .iter()
                    .filter(|name| step.keeps || is_value_register(name)),
            );
            for &(register, _) in step.writes.iter().filter(|_| step.nature == Purity::Pure) {
                writers.entry(register).or_default().push(step);
            }
        }
        for (block, successors) in flow.blocks.iter().zip(flow.successors()) {
            if successors.into_iter().any(|to| leads[to]) {
                let guards = block.edges.iter().filter_map(|edge| edge.guard.as_deref());
                pending.extend(guards.flat_map(symbols));
            }
        }
        let mut needed = HashSet::new();
        while let Some(register) = pending.pop() {
            needed.insert(register);
            let own = writers.remove(register).unwrap_or_default();
            pending.extend(own.iter().flat_map(|step| &step.reads));
        }

        steps.retain_mut(|step| {
            step.writes
                .retain(|(register, _)| needed.contains(register));
            step.keeps || !step.writes.is_empty()
        });
        Some(Self {
            leads_to_keeping: leads,
            steps,
        })
    }

    pub fn keeping(&self) -> impl Iterator<Item = &Step<'a>> {
        self.steps.iter().filter(|step| step.keeps)
    }
}

struct Reader<'a, 'p> {
    pure: &'p PureFunctions,
    /// The type of each register of the whole kernel. A family such as `%r<9>` is under `%r<`.
    types: HashMap<&'a str, &'a str>,
    /// Whether only the kernel's own `st.local` can change its local memory.
    owns_local: bool,
    /// The addresses within the constant tables of CUDA's maths.
    tables: HashSet<&'a str>,
}

impl<'a, 'p> Reader<'a, 'p> {
    fn new(flow: &'a Flow, pure: &'p PureFunctions) -> Option<Self> {
        let statements = || flow.blocks.iter().flat_map(|block| &block.statements);
        let mut reader = Self {
            pure,
            types: HashMap::new(),
            owns_local: !pure.others_use_local,
            tables: HashSet::new(),
        };
        let mut depth = 0;
        for statement in statements() {
            depth += statement.nesting();
            let Some(instruction) = statement.instruction() else {
                continue;
            };
            if depth == 0 && instruction.opcode.starts_with(".reg") {
                reader.declare(instruction)?;
            }
            reader.owns_local &= !instruction.opcode.starts_with("cvta.local");
            let moves = ["mov", "add", "cvta"]
                .iter()
                .any(|name| instruction.is(name));
            if moves && reader.is_in_table(instruction.operand(1)) {
                reader.tables.extend(instruction.targets());
            }
        }
        Some(reader)
    }

    /// `None` unless it is as plain as the compiler's own: inline PTX may declare vectors, say.
    fn declare(&mut self, declaration: Instruction<'a>) -> Option<()> {
        let (kind, names) = declaration.operands.split_once(' ')?;
        let is_plain =
            declaration.opcode == ".reg" && kind.rfind('.') == Some(0) && !names.contains('.');
        for name in is_plain.then_some(names)?.split(',') {
            let name = name.trim().split_inclusive('<').next()?;
            (!name.contains(' ')).then(|| self.types.insert(name, kind))?;
        }
        Some(())
    }

    fn is_in_table(&self, address: Option<&str>) -> bool {
        let base = address.and_then(|address| symbols(address).next());
        base.is_some_and(|base| base.starts_with("__cudart_") || self.tables.contains(base))
    }

    fn type_of(&self, register: &str) -> Option<&'a str> {
        let family = register.trim_end_matches(|c: char| c.is_ascii_digit());
        let in_family = || self.types.get(format!("{family}<").as_str());
        self.types.get(register).or_else(in_family).copied()
    }

    fn steps(&self, flow: &'a Flow) -> Vec<Step<'a>> {
        let mut steps = Vec::new();
        for (block, code) in flow.blocks.iter().enumerate() {
            let (mut depth, mut end) = (0, 0);
            let is_last = |statement: &Statement| {
                depth += statement.nesting();
                depth == 0
            };
            for statements in code.statements.split_inclusive(is_last) {
                end += statements.len();
                let mut step = Step {
                    block,
                    end,
                    statements,
                    nature: Purity::Pure,
                    keeps: false,
                    writes: Vec::new(),
                    reads: Vec::new(),
                };
                statements.iter().for_each(|s| self.add(s, &mut step));
                steps.push(step);
            }
        }
        steps
    }

    fn add(&self, statement: &'a Statement, step: &mut Step<'a>) {
        step.keeps |= self.pure.keepers_of(statement).next().is_some();
        if let Statement::Keep { hit, .. } = statement {
            step.reads.push(hit);
        }
        let is_declaration = |instruction: &Instruction| instruction.opcode.starts_with('.');
        let Some(instruction) = statement.instruction().filter(|i| !is_declaration(i)) else {
            return;
        };
        step.reads
            .extend(instruction.guard.into_iter().flat_map(symbols));
        step.reads.extend(symbols(instruction.operands));
        let typed = |target| Some((target, Some(self.type_of(target)?)));
        step.writes.extend(instruction.targets().filter_map(typed));

        let is_local = self.owns_local && instruction.opcode.contains(".local");
        let address = instruction.operands.split_once('[').map(|(_, rest)| rest);
        if is_local && instruction.is("st") {
            step.writes.push((LOCAL, None));
        } else if is_local && instruction.is("ld") {
            step.reads.push(LOCAL);
        } else if !(instruction.is("ld") && self.is_in_table(address)) {
            let nature = self.pure.nature_of(instruction);
            step.nature = step.nature.max(nature);
        }
    }
}
