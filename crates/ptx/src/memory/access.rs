//! Finds which of a kernel's pointers it may write through or store, whatever their types say.
//!
//! Values are followed through registers and calls, in no order, but not through memory. A write
//! whose address cannot be traced to a pointer from the host is taken to reach anything.

use std::collections::{BTreeSet, HashMap, HashSet};

use branchstat_source::signature::Access;
use branchstat_source::signature::Layout;

use crate::ir::flow::reached;
use crate::ir::syntax::{Function, Instruction, symbols};
use crate::witness::capture::is_value_register;

/// The instructions that only read at their address.
const READS: [&str; 9] = [
    "ld",
    "ldu",
    "ldmatrix",
    "prefetch",
    "prefetchu",
    "tex",
    "tld4",
    "txq",
    "suld",
];

/// A pointer from the host.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Root {
    Argument(usize),
    Constant { variable: usize, offset: usize },
}

/// A register or a word of a parameter: its function, its call if it is an argument or a result,
/// its name, and the word.
type ValueName<'a> = (usize, usize, &'a str, usize);
/// A [`ValueName`] without the word.
type ParameterName<'a> = (usize, usize, &'a str);

/// One way in which a value is made.
enum Definition {
    /// A pointer from the host, or the address of a variable.
    Pointer(Option<Root>),
    /// One of these values.
    Choice(Vec<usize>),
    /// A sum, or an aligning. If any of these is a pointer, it points into the same buffer.
    Sum(Vec<usize>),
    /// The first less the second.
    Difference(usize, usize),
    /// Anything else that is computed from these values, or is loaded.
    Other(Vec<usize>),
}

impl Definition {
    fn inputs(&self) -> Vec<usize> {
        match self {
            Self::Pointer(_) => Vec::new(),
            Self::Choice(inputs) | Self::Sum(inputs) | Self::Other(inputs) => inputs.clone(),
            &Self::Difference(a, b) => vec![a, b],
        }
    }
}

#[derive(Default)]
struct Values<'a> {
    numbers: HashMap<ValueName<'a>, usize>,
    definitions: Vec<(usize, Definition)>,
    /// The addresses of writes, and the values that are put in memory.
    written: Vec<usize>,
    stored: Vec<usize>,
    /// Each argument and result of a call, and what it becomes on the other side.
    links: Vec<(ParameterName<'a>, ParameterName<'a>)>,
    /// The parameters of functions whose addresses are taken.
    exposed: HashSet<ParameterName<'a>>,
}

/// What a kernel may write and store. `functions` are the kernel, then all that it may call, and
/// `variables` are those that the host can set.
pub(crate) fn of(
    functions: &[&Function],
    parameters: &[Layout],
    variables: &[(&str, &Layout)],
) -> Access {
    let mut roots = HashMap::new();
    let mut first_word = 0;
    for (name, layout) in parameter_names(functions[0]).zip(parameters) {
        for (offset, _) in layout.pointers() {
            roots.insert((name, offset / 8), Root::Argument(first_word + offset / 8));
        }
        first_word += layout.words();
    }
    for (variable, &(symbol, layout)) in variables.iter().enumerate() {
        for (offset, _) in layout.pointers() {
            roots.insert((symbol, offset / 8), Root::Constant { variable, offset });
        }
    }
    let mut values = Values::default();
    for function in 0..functions.len() {
        let mut reader = DefinitionReader {
            values: &mut values,
            functions,
            roots: &roots,
            registers: functions[function]
                .instructions()
                .flat_map(Instruction::targets)
                .collect(),
            function,
            call: 1,
        };
        functions[function]
            .instructions()
            .for_each(|i| reader.add(i));
    }
    values.access()
}

/// The names of a function's result, if it has one, and of its parameters.
fn parameter_names(function: &Function) -> impl Iterator<Item = &str> {
    let declarations = function.header.split(".param ").skip(1);
    declarations.filter_map(|own| symbols(own.split([',', ')', '[']).next()?).last())
}

struct DefinitionReader<'a, 'r> {
    values: &'r mut Values<'a>,
    functions: &'r [&'a Function],
    roots: &'r HashMap<(&'a str, usize), Root>,
    function: usize,
    /// Every name that the function writes to. Those of inline PTX need not start with `%`.
    registers: HashSet<&'a str>,
    /// The number of the next call. Every call names its arguments alike.
    call: usize,
}

impl<'a> DefinitionReader<'a, '_> {
    fn register(&mut self, name: &'a str) -> usize {
        self.values.number((self.function, 0, name, 0))
    }

    fn is_variable(&self, name: &str) -> bool {
        !name.starts_with(|c: char| c == '%' || c.is_ascii_digit())
            && !self.registers.contains(name)
    }

    fn define(&mut self, value: usize, definition: Definition) {
        self.values.definitions.push((value, definition));
    }

    fn add(&mut self, instruction: Instruction<'a>) {
        if instruction.is_directive() || instruction.targets().any(is_value_register) {
            return;
        }
        if let Some(callee) = instruction.callee() {
            self.add_call(callee, instruction);
        } else if let Some((_, address, data)) = instruction.around_address() {
            self.add_memory(instruction, address, data);
        } else if !instruction.is("setp") && !instruction.is_transfer() {
            self.add_arithmetic(instruction);
        }
    }

    fn add_arithmetic(&mut self, instruction: Instruction<'a>) {
        let names = Vec::from_iter(instruction.inputs());
        let inputs = Vec::from_iter(names.iter().map(|name| self.register(name)));
        // Through the address of a parameter, the pointers in it are loaded like any others.
        let exposed = self
            .roots
            .iter()
            .filter(|((name, _), _)| names.contains(name));
        for (&(name, word), &root) in exposed {
            let pointer = self.values.number((0, 0, name, word));
            self.define(pointer, Definition::Pointer(Some(root)));
            self.values.stored.push(pointer);
        }
        let variable = names.first().copied().filter(|name| self.is_variable(name));
        self.values
            .exposed
            .extend(variable.map(|name| (self.function, 0, name)));
        let is_on_chip = ["cvta.shared", "cvta.local"]
            .iter()
            .any(|own| instruction.opcode.starts_with(own));
        let aligns = instruction
            .operand(2)
            .is_some_and(|mask| mask.starts_with('-'));
        for target in instruction.targets() {
            let definition = match (instruction.name(), &inputs[..]) {
                ("mov" | "cvta", [_]) if variable.is_some() || is_on_chip => {
                    Definition::Pointer(None)
                }
                ("mov" | "cvta", &[from]) => Definition::Choice(vec![from]),
                ("selp", &[a, b, _]) => Definition::Choice(vec![a, b]),
                ("add" | "or", _) => Definition::Sum(inputs.clone()),
                ("and", &[address, _]) if aligns => Definition::Sum(vec![address]),
                ("mad", &[_, _, base]) => Definition::Sum(vec![base]),
                ("sub", &[a, b]) => Definition::Difference(a, b),
                _ => Definition::Other(inputs.clone()),
            };
            let target = self.register(target);
            self.define(target, definition);
        }
    }

    fn add_memory(&mut self, instruction: Instruction<'a>, address: &'a str, data: &'a str) {
        let mut parts = symbols(address);
        let base = parts.next().unwrap_or_default();
        let offset = parts.next().and_then(|digits| digits.parse().ok());
        let modifiers = || instruction.opcode.split(['.', ':']);
        let spaces = ["param", "const", "shared", "local", "global"];
        let space = modifiers().find(|modifier| spaces.contains(modifier));
        let bits = modifiers()
            .next_back()
            .and_then(|kind| kind.get(1..)?.parse().ok());
        let bytes = bits.unwrap_or(0_usize) / 8;
        let word = |element: usize| (offset.unwrap_or(0) + element * bytes) / 8;
        let whole_or_part = |from| match bytes {
            8 => Definition::Choice(vec![from]),
            _ => Definition::Other(vec![from]),
        };

        for (element, target) in instruction.targets().enumerate() {
            let root = self.roots.get(&(base, word(element)));
            let definition = match (space, root) {
                (Some("param" | "const"), Some(&root)) => {
                    let pointer = self.values.number((0, 0, base, word(element)));
                    self.define(pointer, Definition::Pointer(Some(root)));
                    whole_or_part(pointer)
                }
                // A result is read after its call.
                (Some("param"), None) if !base.starts_with('%') => {
                    whole_or_part(self.parameter(base, word(element), 1))
                }
                _ => Definition::Other(Vec::new()),
            };
            let target = self.register(target);
            self.define(target, definition);
        }
        if instruction.is_any(&READS) || modifiers().any(|own| own == "load") {
            return;
        }
        // A second address is only read from.
        let data = symbols(data.split('[').next().unwrap_or_default());
        for (element, name) in data.enumerate() {
            let value = self.register(name);
            if space == Some("param") && !base.starts_with('%') {
                let parameter = self.parameter(base, word(element), 0);
                self.define(parameter, whole_or_part(value));
            } else {
                self.values.stored.push(value);
            }
        }
        if matches!(space, None | Some("global")) && !self.is_variable(base) {
            let address = self.register(base);
            self.values.written.push(address);
        }
    }

    /// The value of a word of the function's own parameter or result. Any other name belongs to
    /// the next call, or to the last if `calls_back` is 1.
    fn parameter(&mut self, name: &'a str, word: usize, calls_back: usize) -> usize {
        let is_own = parameter_names(self.functions[self.function]).any(|own| own == name);
        let call = if is_own { 0 } else { self.call - calls_back };
        self.values.number((self.function, call, name, word))
    }

    fn add_call(&mut self, callee: &str, call: Instruction<'a>) {
        let actual = call.symbols().filter(|&name| name != callee);
        let actual = Vec::from_iter(actual);
        let callees = self.functions.iter().enumerate().skip(1);
        let callees = callees.filter(|(_, own)| own.name == callee || callee.starts_with('%'));
        for (number, function) in callees {
            let formal = parameter_names(function).zip(&actual).enumerate();
            for (position, (formal, actual)) in formal {
                let (theirs, ours) = ((number, 0, formal), (self.function, self.call, *actual));
                let is_result = position == 0 && call.operands.starts_with('(');
                self.values.links.push(if is_result {
                    (theirs, ours)
                } else {
                    (ours, theirs)
                });
            }
        }
        self.call += 1;
    }
}

impl<'a> Values<'a> {
    fn number(&mut self, name: ValueName<'a>) -> usize {
        let next = self.numbers.len();
        *self.numbers.entry(name).or_insert(next)
    }

    /// Passes each word that is set in an argument or a result to the other side of its call.
    fn link_calls(&mut self) {
        let mut words = HashMap::<_, Vec<_>>::new();
        for (&(function, call, name, word), &value) in &self.numbers {
            words
                .entry((function, call, name))
                .or_default()
                .push((word, value));
        }
        for (from, to) in std::mem::take(&mut self.links) {
            for &(word, value) in words.get(&from).into_iter().flatten() {
                let target = self.number((to.0, to.1, to.2, word));
                self.definitions
                    .push((target, Definition::Choice(vec![value])));
                self.stored
                    .extend(self.exposed.contains(&to).then_some(value));
            }
        }
    }

    /// For each value, whether it surely points into what the host gave, or into a variable.
    fn traced(&self) -> Vec<bool> {
        let mut is_traced = vec![false; self.numbers.len()];
        let mut users = vec![Vec::new(); self.numbers.len()];
        for (number, (value, definition)) in self.definitions.iter().enumerate() {
            is_traced[*value] = true;
            definition
                .inputs()
                .into_iter()
                .for_each(|input| users[input].push(number));
        }
        // The distance between two pointers is no pointer.

        let made =
            |numbers: &Vec<usize>| numbers.iter().map(|&own| self.definitions[own].0).collect();
        let pointers = self
            .definitions
            .iter()
            .filter(|(_, own)| matches!(own, Definition::Pointer(_)));
        let may_point = reached(
            pointers.map(|&(value, _)| value).collect(),
            &Vec::from_iter(users.iter().map(made)),
        );

        let mut pending = Vec::from_iter(0..self.definitions.len());
        while let Some(number) = pending.pop() {
            let (value, definition) = &self.definitions[number];
            let holds = match definition {
                Definition::Pointer(_) => true,
                Definition::Choice(inputs) => inputs.iter().all(|&own| is_traced[own]),
                Definition::Sum(inputs) => inputs.iter().any(|&own| is_traced[own]),
                &Definition::Difference(a, b) => is_traced[a] && !may_point[b],
                Definition::Other(_) => false,
            };
            if !holds && std::mem::take(&mut is_traced[*value]) {
                pending.extend(&users[*value]);
            }
        }
        is_traced
    }

    fn access(mut self) -> Access {
        self.link_calls();
        let is_traced = self.traced();
        let mut inputs = vec![Vec::new(); self.numbers.len()];
        for (value, definition) in &self.definitions {
            inputs[*value].extend(definition.inputs());
        }
        let roots_of = |values: &[usize]| {
            let is_source = reached(values.to_vec(), &inputs);
            let sources = self
                .definitions
                .iter()
                .filter(|(value, _)| is_source[*value]);
            BTreeSet::from_iter(sources.filter_map(|(_, definition)| match definition {
                Definition::Pointer(root) => *root,
                _ => None,
            }))
        };
        let mut access = Access {
            writes_through_stored: self.written.iter().any(|&address| !is_traced[address]),
            ..Access::default()
        };
        for root in roots_of(&self.written) {
            match root {
                Root::Argument(word) => access.written.push(word),
                Root::Constant { variable, offset } => {
                    access.written_constants.push((variable, offset));
                }
            }
        }
        for root in roots_of(&self.stored) {
            if let Root::Argument(word) = root {
                access.stored.push(word);
            }
        }
        access
    }
}
