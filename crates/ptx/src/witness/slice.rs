//! The part of a kernel that decides what its probes capture.

use std::collections::{HashMap, HashSet};

use super::capture::is_value_register;
use super::purity::{PureFunctions, Purity};
use crate::ir::flow::{Flow, reached};
use crate::ir::syntax::{Instruction, Statement, symbols};

/// Stands for all of a thread's local memory, as if it were a register.
const LOCAL: &str = "local memory";

/// A statement, or the statements between a pair of braces.
#[derive(Default)]
pub(crate) struct Operation<'a> {
    pub block: usize,
    /// The position in its block of the statement after it.
    pub end: usize,
    pub statements: &'a [Statement],
    pub purity: Purity,
    pub captures: bool,
    /// Each register with its type. Local memory has none.
    pub writes: Vec<(&'a str, Option<&'a str>)>,
    reads: Vec<&'a str>,
}

impl Operation<'_> {
    /// Whether the operation reads the thread's position in the grid.
    pub fn reads_position(&self) -> bool {
        let is_position = |name: &&str| ["%tid", "%ctaid", "%laneid"].contains(name);
        self.reads.iter().any(is_position)
    }
}

pub(crate) struct Slice<'a> {
    /// Whether a thread in each block may yet capture a value.
    pub leads_to_capture: Vec<bool>,
    /// The operations in the order of the code. Their `writes` have only the results that matter.
    pub operations: Vec<Operation<'a>>,
}

impl<'a> Slice<'a> {
    /// A register that matters anywhere is taken to matter everywhere. That loses little, since the
    /// compiler writes most registers once. `None` if some register cannot be followed.
    pub fn of(flow: &'a Flow, pure: &PureFunctions) -> Option<Self> {
        let mut operations = OperationReader::new(flow, pure)?.operations(flow);
        let capturing = operations.iter().filter(|operation| operation.captures);
        let capturing = capturing.map(|own| own.block).collect();
        let leads = reached(capturing, &flow.predecessors());
        operations.retain(|operation| leads[operation.block]);

        let (mut pending, mut writers) = (Vec::new(), HashMap::<_, Vec<_>>::new());
        for operation in &operations {
            let reads = operation.reads.iter();
            pending.extend(reads.filter(|name| operation.captures || is_value_register(name)));
            if operation.purity == Purity::Pure {
                for &(register, _) in &operation.writes {
                    writers.entry(register).or_default().push(operation);
                }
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
            pending.extend(own.iter().flat_map(|operation| &operation.reads));
        }

        operations.retain_mut(|own| {
            own.writes.retain(|(register, _)| needed.contains(register));
            own.captures || !own.writes.is_empty()
        });
        Some(Self {
            leads_to_capture: leads,
            operations,
        })
    }

    pub fn capturing(&self) -> impl Iterator<Item = &Operation<'a>> {
        self.operations.iter().filter(|own| own.captures)
    }
}

struct OperationReader<'a, 'p> {
    pure: &'p PureFunctions,
    /// The type of each register of the whole kernel. A family such as `%r<9>` is under `%r<`.
    types: HashMap<&'a str, &'a str>,
    /// Whether only the kernel's own `st.local` can change its local memory.
    owns_local: bool,
    /// The addresses within the constant tables of CUDA's maths.
    tables: HashSet<&'a str>,
}

impl<'a, 'p> OperationReader<'a, 'p> {
    fn new(flow: &'a Flow, pure: &'p PureFunctions) -> Option<Self> {
        let mut reader = Self {
            pure,
            types: HashMap::new(),
            owns_local: !pure.others_use_local,
            tables: HashSet::new(),
        };
        let mut depth = 0;
        for (_, statement) in flow.statements() {
            depth += statement.nesting();
            let Some(instruction) = statement.instruction() else {
                continue;
            };
            if depth == 0 && instruction.opcode.starts_with(".reg") {
                reader.declare(instruction)?;
            }
            reader.owns_local &= !instruction.opcode.starts_with("cvta.local");
            let moves = instruction.is_any(&["mov", "add", "cvta"]);
            if moves && reader.is_in_table(instruction.operand(1)) {
                reader.tables.extend(instruction.targets());
            }
        }
        Some(reader)
    }

    /// `None` unless the declaration is as plain as the compiler's own: inline PTX may declare vectors, say.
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

    fn operations(&self, flow: &'a Flow) -> Vec<Operation<'a>> {
        let mut operations = Vec::new();
        for (block, code) in flow.blocks.iter().enumerate() {
            let (mut depth, mut end) = (0, 0);
            let is_last = |statement: &Statement| {
                depth += statement.nesting();
                depth == 0
            };
            for statements in code.statements.split_inclusive(is_last) {
                end += statements.len();
                let mut operation = Operation {
                    block,
                    end,
                    statements,
                    ..Operation::default()
                };
                statements.iter().for_each(|s| self.add(s, &mut operation));
                operations.push(operation);
            }
        }
        operations
    }

    fn add(&self, statement: &'a Statement, operation: &mut Operation<'a>) {
        operation.captures |= self.pure.captures_of(statement).next().is_some();
        if let Statement::Capture { hit, .. } = statement {
            operation.reads.push(hit);
        }

        let Some(instruction) = statement.instruction().filter(|i| !i.is_directive()) else {
            return;
        };
        let guard = instruction.guard.into_iter().flat_map(symbols);
        operation.reads.extend(guard.chain(instruction.symbols()));
        let typed = |target| Some((target, Some(self.type_of(target)?)));
        let writes = instruction.targets().filter_map(typed);
        operation.writes.extend(writes);

        let is_local = self.owns_local && instruction.opcode.contains(".local");
        if is_local && instruction.is("st") {
            operation.writes.push((LOCAL, None));
        } else if is_local && instruction.is("ld") {
            operation.reads.push(LOCAL);
        } else if !(instruction.is("ld") && self.is_in_table(instruction.address())) {
            let purity = self.pure.purity_of(instruction);
            operation.purity = operation.purity.max(purity);
        }
    }
}
