//! Finds which of a kernel's pointers it may write through or store, whatever their types say.
//!
//! Values are followed through registers and calls, in no order, but not through memory. A write
//! whose address cannot be traced to a pointer from the host is taken to reach anything.

use std::collections::{BTreeSet, HashMap, HashSet};

use branchstat_source::signature::{Access, Layout};

use crate::ir::flow::reached;
use crate::ir::syntax::{Function, Instruction, symbols};
use crate::witness::capture::is_value_register;

/// The instructions that only read at their address.
const READS: &str = "ld ldu ldmatrix prefetch prefetchu tex tld4 txq suld";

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

/// How a value is made from its inputs.
#[derive(Clone, Copy)]
enum Rule {
    /// It is a pointer from the host, or the address of a variable.
    Pointer(Option<Root>),
    /// It is one of them.
    Choice,
    /// It is a sum, or an aligning. If any of them is a pointer, it points into the same buffer.
    Sum,
    /// It is the first less the second.
    Difference,
    /// It is computed from them in any other way, or is loaded.
    Other,
}

/// The values of a kernel and its callees, which are read one function after another.
#[derive(Default)]
struct Values<'a> {
    functions: &'a [&'a Function],
    /// The pointers from the host, by their parameter or variable and their word in it.
    roots: HashMap<(&'a str, usize), Root>,
    numbers: HashMap<ValueName<'a>, usize>,
    /// Each way in which a value is made: the value, the rule and the inputs.
    definitions: Vec<(usize, Rule, Vec<usize>)>,
    /// The addresses of writes, and the values that are put in memory.
    written: Vec<usize>,
    stored: Vec<usize>,
    /// Each argument and result of a call, and what it becomes on the other side.
    links: Vec<(ParameterName<'a>, ParameterName<'a>)>,
    /// The parameters of functions whose addresses are taken.
    exposed: HashSet<ParameterName<'a>>,

    /// The function that is being read.
    function: usize,
    /// Every name that it writes to. Those of inline PTX need not start with `%`.
    registers: HashSet<&'a str>,
    /// The number of its next call. Every call names its arguments alike.
    call: usize,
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
    let mut values = Values {
        functions,
        roots,
        ..Values::default()
    };
    for (number, function) in functions.iter().enumerate() {
        values.registers = function
            .instructions()
            .flat_map(Instruction::targets)
            .collect();
        (values.function, values.call) = (number, 1);
        function.code().for_each(|own| values.add(own));
    }
    values.access()
}

/// The names of a function's result, if it has one, and of its parameters.
fn parameter_names(function: &Function) -> impl Iterator<Item = &str> {
    let declarations = function.header.split(".param ").skip(1);
    declarations.filter_map(|own| symbols(own.split([',', ')', '[']).next()?).last())
}

impl<'a> Values<'a> {
    fn number(&mut self, name: ValueName<'a>) -> usize {
        let next = self.numbers.len();
        *self.numbers.entry(name).or_insert(next)
    }

    fn register(&mut self, name: &'a str) -> usize {
        self.number((self.function, 0, name, 0))
    }

    fn is_variable(&self, name: &str) -> bool {
        !name.starts_with(|c: char| c == '%' || c.is_ascii_digit())
            && !self.registers.contains(name)
    }

    /// The value of a word of a parameter or a variable, if the host has put a pointer there.
    fn root(&mut self, name: &'a str, word: usize) -> Option<usize> {
        let rule = Rule::Pointer(Some(*self.roots.get(&(name, word))?));
        let pointer = self.number((0, 0, name, word));
        self.definitions.push((pointer, rule, Vec::new()));
        Some(pointer)
    }

    fn add(&mut self, instruction: Instruction<'a>) {
        if instruction.targets().any(is_value_register) {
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
        let exposed = self.roots.keys().filter(|(name, _)| names.contains(name));
        for (name, word) in Vec::from_iter(exposed.copied()) {
            let pointer = self.root(name, word);
            self.stored.extend(pointer);
        }
        let variable = names.first().copied().filter(|name| self.is_variable(name));
        self.exposed
            .extend(variable.map(|name| (self.function, 0, name)));
        let opcode = instruction.opcode;
        let is_on_chip = opcode.starts_with("cvta.shared") || opcode.starts_with("cvta.local");
        let mask = instruction.operand(2).unwrap_or_default();
        let (rule, inputs) = match (instruction.name(), &inputs[..]) {
            ("mov" | "cvta", [_]) if variable.is_some() || is_on_chip => {
                (Rule::Pointer(None), vec![])
            }
            ("mov" | "cvta", [_]) => (Rule::Choice, inputs),
            ("selp", &[a, b, _]) => (Rule::Choice, vec![a, b]),
            ("add" | "or", _) => (Rule::Sum, inputs),
            ("and", &[address, _]) if mask.starts_with('-') => (Rule::Sum, vec![address]),
            ("mad", &[_, _, base]) => (Rule::Sum, vec![base]),
            ("sub", [_, _]) => (Rule::Difference, inputs),
            _ => (Rule::Other, inputs),
        };
        for target in instruction.targets() {
            let target = self.register(target);
            self.definitions.push((target, rule, inputs.clone()));
        }
    }

    fn add_memory(&mut self, instruction: Instruction<'a>, address: &'a str, data: &'a str) {
        let mut parts = symbols(address);
        let base = parts.next().unwrap_or_default();
        let offset = parts.next().and_then(|digits| digits.parse().ok());
        let modifiers = || instruction.opcode.split(['.', ':']);
        let spaces = ["param", "const", "shared", "local", "global"];
        let space = modifiers().find(|modifier| spaces.contains(modifier));
        let kind = modifiers().next_back().and_then(|kind| kind.get(1..));
        let bytes = kind.and_then(|bits| bits.parse().ok()).unwrap_or(0_usize) / 8;
        let word = |element: usize| (offset.unwrap_or(0) + element * bytes) / 8;
        let whole_or_part = if bytes == 8 {
            Rule::Choice
        } else {
            Rule::Other
        };
        let is_parameter = space == Some("param") && !base.starts_with('%');

        for (element, target) in instruction.targets().enumerate() {
            let mut from = None;
            if matches!(space, Some("param" | "const")) {
                from = self.root(base, word(element));
            }
            if is_parameter && from.is_none() {
                // A result is read after its call.
                from = Some(self.parameter(base, word(element), 1));
            }
            let (target, rule) = (
                self.register(target),
                from.map_or(Rule::Other, |_| whole_or_part),
            );
            self.definitions.push((target, rule, Vec::from_iter(from)));
        }
        let is_read = READS.split(' ').any(|name| instruction.is(name));
        if is_read || modifiers().any(|own| own == "load") {
            return;
        }
        // A second address is only read from.
        let data = symbols(data.split('[').next().unwrap_or_default());
        for (element, name) in data.enumerate() {
            let value = self.register(name);
            if is_parameter {
                let parameter = self.parameter(base, word(element), 0);
                self.definitions
                    .push((parameter, whole_or_part, vec![value]));
            } else {
                self.stored.push(value);
            }
        }
        if matches!(space, None | Some("global")) && !self.is_variable(base) {
            let address = self.register(base);
            self.written.push(address);
        }
    }

    /// The value of a word of the function's own parameter or result. Any other name belongs to
    /// the next call, or to the last if `calls_back` is 1.
    fn parameter(&mut self, name: &'a str, word: usize, calls_back: usize) -> usize {
        let is_own = parameter_names(self.functions[self.function]).any(|own| own == name);
        let call = if is_own { 0 } else { self.call - calls_back };
        self.number((self.function, call, name, word))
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
                let link = if is_result {
                    (theirs, ours)
                } else {
                    (ours, theirs)
                };
                self.links.push(link);
            }
        }
        self.call += 1;
    }

    /// Passes each word that is set in an argument or a result to the other side of its call.
    fn link_calls(&mut self) {
        let mut words = HashMap::<_, Vec<_>>::new();
        for (&(function, call, name, word), &value) in &self.numbers {
            let of_parameter = words.entry((function, call, name)).or_default();
            of_parameter.push((word, value));
        }
        for (from, to) in std::mem::take(&mut self.links) {
            for &(word, value) in words.get(&from).into_iter().flatten() {
                let target = self.number((to.0, to.1, to.2, word));
                self.definitions.push((target, Rule::Choice, vec![value]));
                if self.exposed.contains(&to) {
                    self.stored.push(value);
                }
            }
        }
    }

    /// For each value, whether it surely points into what the host gave, or into a variable.
    fn traced(&self) -> Vec<bool> {
        let mut is_traced = vec![false; self.numbers.len()];
        // For each value, the definitions that use it and the values that those make.
        let mut users = vec![Vec::new(); self.numbers.len()];
        let (mut made, mut pointers) = (users.clone(), Vec::new());
        for (number, (value, rule, inputs)) in self.definitions.iter().enumerate() {
            is_traced[*value] = true;
            pointers.extend(matches!(rule, Rule::Pointer(_)).then_some(*value));
            for &input in inputs {
                users[input].push(number);
                made[input].push(*value);
            }
        }
        let may_point = reached(pointers, &made);

        let mut pending = Vec::from_iter(0..self.definitions.len());
        while let Some(number) = pending.pop() {
            let (value, rule, inputs) = &self.definitions[number];
            let holds = match rule {
                Rule::Pointer(_) => true,
                Rule::Choice => inputs.iter().all(|&own| is_traced[own]),
                Rule::Sum => inputs.iter().any(|&own| is_traced[own]),
                // The distance between two pointers is no pointer.
                Rule::Difference => is_traced[inputs[0]] && !may_point[inputs[1]],
                Rule::Other => false,
            };
            if !holds && std::mem::take(&mut is_traced[*value]) {
                pending.extend(&users[*value]);
            }
        }
        is_traced
    }

    /// The pointers from the host that any of these values may be made from.
    fn roots_of(&self, values: &[usize]) -> BTreeSet<Root> {
        let mut sources = vec![Vec::new(); self.numbers.len()];
        for (value, _, inputs) in &self.definitions {
            sources[*value].extend(inputs);
        }
        let is_source = reached(values.to_vec(), &sources);
        let roots = self.definitions.iter().filter_map(|own| match *own {
            (value, Rule::Pointer(root), _) if is_source[value] => root,
            _ => None,
        });
        roots.collect()
    }

    fn access(mut self) -> Access {
        self.link_calls();
        let (is_traced, mut access) = (self.traced(), Access::default());
        access.writes_through_stored = self.written.iter().any(|&address| !is_traced[address]);
        for root in self.roots_of(&self.written) {
            match root {
                Root::Argument(word) => access.written.push(word),
                Root::Constant { variable, offset } => {
                    access.written_constants.push((variable, offset));
                }
            }
        }
        for root in self.roots_of(&self.stored) {
            if let Root::Argument(word) = root {
                access.stored.push(word);
            }
        }
        access
    }
}
