//! A PTX module as functions and statements: just enough structure to add code to it.

use std::collections::{HashMap, HashSet};
use std::fmt::{self, Write};
use std::sync::LazyLock;

use indexmap::IndexSet;
use regex::Regex;

use crate::abi::MARKER;

#[derive(Clone)]
pub(crate) struct PtxModule {
    pub functions: Vec<Function>,
    /// The text before each function, and after the last.
    pub between: Vec<String>,
}

#[derive(Clone)]
pub(crate) struct Function {
    pub name: String,
    pub is_kernel: bool,
    /// Everything before the body's opening brace.
    pub header: String,
    pub body: Vec<Statement>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Statement {
    Label(String),
    /// An instruction or a declaration, on one line and without its semicolon.
    Plain(String),
    Open,
    Close,
    /// A `.loc` directive, which gives the code after it a line of source for debuggers and profilers.
    Location(String),
    /// A probe, written as `// branchstat KEY HIT`. The register `hit` holds 1 for a hit.
    Marker {
        probe: usize,
        hit: String,
    },
    /// On a hit, captures the value registers in a witness slot. It is written as
    /// `// branchstat capture KEY WIDE HIT`, and `wide` has a bit set for each value of 64 bits.
    Capture {
        slot: usize,
        wide: u32,
        hit: String,
    },
    /// A capture whose key names no witness slot, because its values are not wanted.
    UnwantedCapture,
    /// A call has just handed back its counts. This is the callee's number in the module's plan.
    Returned(usize),
}

/// Reads what follows [`MARKER`] in a line.
type MarkerReader<'a> = &'a dyn Fn(&str) -> Option<Statement>;

impl PtxModule {
    /// Reads PTX that is laid out as NVRTC and nvcc lay it out.
    pub fn parse(ptx: &str, read_marker: MarkerReader) -> Option<Self> {
        let (mut functions, mut between) = (Vec::new(), Vec::new());
        let mut rest = ptx;
        while let Some(brace) = rest.find("\n{\n") {
            let is_keyword = |word: &str| word == ".entry" || word == ".func";
            let is_start =
                |line: &&str| line.starts_with('.') && line.split_whitespace().any(is_keyword);
            let first_line = rest[..brace].lines().rev().find(is_start)?;
            let start = first_line.as_ptr() as usize - rest.as_ptr() as usize;
            let (body, after) = statements(&rest[brace + 3..], read_marker)?;
            // What a function returns is in parentheses before its name.
            let mut names = first_line.rsplit(") ").next()?.split(['(', ' ']);
            let name = names.find(|word| !word.is_empty() && !word.starts_with('.'))?;
            functions.push(Function {
                name: name.to_owned(),
                is_kernel: first_line.contains(".entry "),
                header: rest[start..brace].to_owned(),
                body,
            });
            between.push(rest[..start].to_owned());
            rest = after;
        }
        between.push(rest.to_owned());
        let has_stray_marker = between.iter().any(|text| text.contains(MARKER));
        (!has_stray_marker).then_some(Self { functions, between })
    }

    /// Declares something before the first function.
    pub fn declare(&mut self, declaration: &str) {
        self.between[0] += &format!("{declaration};\n");
    }

    /// Adds a function that any other may call.
    pub fn add(&mut self, function: Function) {
        self.declare(&function.header);
        self.functions.push(function);
        self.between.push("\n".to_owned());
    }

    /// The functions that a function may call. A call through a pointer may reach any.
    pub fn callees(&self, number: usize) -> Vec<usize> {
        let instructions = self.functions[number].instructions();
        let named: HashSet<_> = instructions.filter_map(Instruction::callee).collect();
        let is_indirect = named.iter().any(|symbol| symbol.starts_with('%'));
        let may_call = |callee: &Function| {
            !callee.is_kernel && (is_indirect || named.contains(callee.name.as_str()))
        };
        (0..self.functions.len())
            .filter(|&callee| may_call(&self.functions[callee]))
            .collect()
    }

    /// The instructions of every function that is not a kernel.
    pub fn called_instructions(&self) -> impl Iterator<Item = Instruction<'_>> {
        let callable = self.functions.iter().filter(|own| !own.is_kernel);
        callable.flat_map(Function::instructions)
    }

    /// The functions in an order that has each after those that it calls. Recursive functions and
    /// their callers are left out.
    pub fn callees_first(&self) -> Vec<usize> {
        let numbers = 0..self.functions.len();
        let mut waiting = Vec::from_iter(numbers.map(|number| (number, self.callees(number))));
        let mut order = Vec::new();
        while let Some(ready) = waiting
            .iter()
            .position(|(_, callees)| callees.iter().all(|callee| order.contains(callee)))
        {
            order.push(waiting.swap_remove(ready).0);
        }
        order
    }

    /// A function, then all that its calls can lead to.
    pub fn reachable(&self, number: usize) -> Vec<&Function> {
        let numbers = self.reachable_numbers(number).into_iter();
        numbers.map(|own| &self.functions[own]).collect()
    }

    pub fn reachable_numbers(&self, number: usize) -> IndexSet<usize> {
        let (mut reached, mut next) = (IndexSet::from([number]), 0);
        while let Some(&function) = reached.get_index(next) {
            reached.extend(self.callees(function));
            next += 1;
        }
        reached
    }
}

/// The statements of a body, and the text after its closing brace.
fn statements<'a>(
    mut rest: &'a str,
    read_marker: MarkerReader,
) -> Option<(Vec<Statement>, &'a str)> {
    let (mut body, mut depth) = (Vec::new(), 0);
    loop {
        rest = rest.trim_start();
        let name = rest.find(|c| !is_symbol(c)).map(|end| rest.split_at(end));
        if let Some(marker) = rest.strip_prefix(MARKER) {
            let (line, after) = marker.split_once('\n')?;
            body.push(read_marker(line)?);
            rest = after;
        } else if rest.starts_with(".loc\t") || rest.starts_with(".loc ") {
            let (line, after) = rest.split_once('\n')?;
            body.push(Statement::Location(line.to_owned()));
            rest = after;
        } else if rest.starts_with("//") {
            rest = rest.split_once('\n')?.1;
        } else if rest.starts_with("/*") {
            rest = rest.split_once("*/")?.1;
        } else if let Some(after) = rest.strip_prefix('{') {
            body.push(Statement::Open);
            (rest, depth) = (after, depth + 1);
        } else if let Some(after) = rest.strip_prefix('}') {
            if depth == 0 {
                return Some((body, after));
            }
            body.push(Statement::Close);
            (rest, depth) = (after, depth - 1);
        } else if let Some((label, after)) = name.filter(|(_, after)| is_label_end(after)) {
            body.push(Statement::Label(label.to_owned()));
            rest = &after.trim_start()[1..];
        } else {
            let text;
            (text, rest) = without_comments(rest)?;
            let words = Vec::from_iter(text.split_whitespace());
            body.push(Statement::Plain(words.join(" ")));
        }
    }
}

/// The statement that begins the text, and what follows its semicolon. Inline PTX may have comments anywhere.
fn without_comments(mut rest: &str) -> Option<(String, &str)> {
    let mut text = String::new();
    loop {
        let (before, after) = rest.split_at(rest.find([';', '/'])?);
        text += before;
        rest = match after.as_bytes() {
            [b';', ..] => return Some((text, &after[1..])),
            [_, b'/', ..] => &after[after.find('\n')?..],
            [_, b'*', ..] => {
                text.push(' ');
                after.split_once("*/")?.1
            }
            _ => {
                text.push('/');
                &after[1..]
            }
        };
    }
}

/// A label before a directive names that directive, and cannot be jumped to.
fn is_label_end(after: &str) -> bool {
    let directive = after.trim_start().strip_prefix(':').map(str::trim_start);
    directive.is_some_and(|next| !next.starts_with(".call") && !next.starts_with(".branchtargets"))
}

pub(crate) fn is_symbol(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '$' | '%')
}

pub(crate) fn symbols(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c| !is_symbol(c))
        .filter(|word| !word.is_empty())
}

/// How often each name occurs.
pub(crate) fn counted<'a>(names: impl Iterator<Item = &'a str>) -> HashMap<&'a str, usize> {
    let mut counts = HashMap::new();
    names.for_each(|name| *counts.entry(name).or_default() += 1);
    counts
}

/// The text with its first mention of a symbol replaced.
pub(crate) fn renamed(text: &str, old: &str, new: &str) -> String {
    let mut renamed = text.to_owned();
    if let Some(found) = symbols(text).find(|&symbol| symbol == old) {
        let start = found.as_ptr() as usize - text.as_ptr() as usize;
        renamed.replace_range(start..start + old.len(), new);
    }
    renamed
}

impl Function {
    pub fn instructions(&self) -> impl Iterator<Item = Instruction<'_>> {
        self.body.iter().filter_map(Statement::instruction)
    }

    /// Its instructions without its directives.
    pub fn code(&self) -> impl Iterator<Item = Instruction<'_>> {
        self.instructions().filter(|own| !own.is_directive())
    }

    /// Puts other statements in place of each statement that has a `replacement`.
    pub fn replace(&mut self, mut replacement: impl FnMut(&Statement) -> Option<Vec<Statement>>) {
        for old in std::mem::take(&mut self.body) {
            match replacement(&old) {
                Some(new) => self.body.extend(new),
                None => self.body.push(old),
            }
        }
    }

    /// Whether separate compilation lets other files call it, or replace it by their own copy.
    pub fn is_exported(&self) -> bool {
        self.header.starts_with(".visible") || self.is_weak()
    }

    pub fn is_weak(&self) -> bool {
        self.header.starts_with(".weak")
    }

    pub fn counts(&self) -> bool {
        self.body.iter().any(Statement::counts)
    }

    pub fn captures(&self) -> bool {
        self.body.iter().any(|s| s.captured_slot().is_some())
    }
}

/// A parameter or a result, as a function's header declares it.
pub(crate) struct Parameter<'a> {
    pub name: &'a str,
    /// The alignment, if the header states one.
    pub alignment: Option<usize>,
    pub element_bytes: usize,
    pub bytes: usize,
}

impl<'a> Parameter<'a> {
    /// Those that some part of a header declares. `None` if any cannot be read.
    pub fn all_in(text: &'a str) -> Option<Vec<Self>> {
        static PARAMETER: LazyLock<Regex> = LazyLock::new(|| {
            let pattern = r"\.param (?:\.align (\d+) )?\.[a-z](\d+) (?:\.[a-z]+ |\d+ )*([\w$]+)(?:\[(\d+)\])?";
            Regex::new(pattern).expect("a valid pattern")
        });
        let found = PARAMETER.captures_iter(text).filter_map(|parts| {
            let number = |group| Some(parts.get(group)?.as_str().parse::<u32>().ok()? as usize);
            let element_bytes = number(2)? / 8;
            Some(Self {
                name: parts.get(3)?.as_str(),
                alignment: number(1),
                element_bytes,
                bytes: element_bytes * number(4).unwrap_or(1),
            })
        });
        Some(Vec::from_iter(found)).filter(|all| all.len() == text.matches(".param ").count())
    }
}

/// A statement taken apart, as in `@%p1`, `bra.uni` and `$L__BB0_2`.
#[derive(Clone, Copy)]
pub(crate) struct Instruction<'a> {
    pub guard: Option<&'a str>,
    pub opcode: &'a str,
    pub operands: &'a str,
}

impl<'a> Instruction<'a> {
    /// The opcode without its modifiers, such as `ld` for `ld.global.u32`.
    pub fn name(self) -> &'a str {
        self.opcode.split('.').next().unwrap_or_default()
    }

    pub fn is(self, name: &str) -> bool {
        self.name() == name
    }

    pub fn is_any(self, names: &[&str]) -> bool {
        names.contains(&self.name())
    }

    pub fn has_modifier(self, modifier: &str) -> bool {
        self.opcode.split('.').any(|own| own == modifier)
    }

    /// Whether it is a directive, such as `.reg`, and no code.
    pub fn is_directive(self) -> bool {
        self.opcode.starts_with('.')
    }

    pub fn is_transfer(self) -> bool {
        self.is_any(&["bra", "ret", "exit"])
    }

    pub fn operand(self, position: usize) -> Option<&'a str> {
        self.operands.split(',').nth(position).map(str::trim)
    }

    /// The registers, variables, labels and literals in its operands.
    pub fn symbols(self) -> impl Iterator<Item = &'a str> {
        symbols(self.operands)
    }

    pub fn mentions(self, symbol: &str) -> bool {
        self.symbols().any(|own| own == symbol)
    }

    /// The symbols after its [`targets`](Self::targets).
    pub fn inputs(self) -> impl Iterator<Item = &'a str> {
        self.symbols().skip(self.targets().count())
    }

    /// The operands before its first address, that address without its brackets, and the rest.
    pub fn around_address(self) -> Option<(&'a str, &'a str, &'a str)> {
        let (before, rest) = self.operands.split_once('[')?;
        let (address, after) = rest.split_once(']').unwrap_or((rest, ""));
        Some((before, address, after))
    }

    pub fn address(self) -> Option<&'a str> {
        self.around_address().map(|(_, address, _)| address)
    }

    /// The function that it calls, or the register that points to it.
    pub fn callee(self) -> Option<&'a str> {
        let after_result = match self.is("call").then_some(self.operands)? {
            operands if operands.starts_with('(') => operands.split_once(')')?.1,
            operands => operands,
        };
        symbols(after_result).next()
    }

    /// The registers that it may write.
    pub fn targets(self) -> impl Iterator<Item = &'a str> {
        // The first operand may be a list, as in `{%f1, %f2}|%p1`. An address is only read.
        let mut is_in_list = false;
        let is_end = |c| {
            is_in_list = matches!(c, '{' | '(') || (is_in_list && !matches!(c, '}' | ')'));
            c == '[' || (c == ',' && !is_in_list)
        };
        let end = self.operands.find(is_end).unwrap_or(self.operands.len());
        symbols(&self.operands[..end])
    }
}

/// A guard as it is written before an opcode.
pub(crate) fn guard_prefix(guard: Option<&str>) -> String {
    guard.map(|guard| format!("@{guard} ")).unwrap_or_default()
}

impl Statement {
    pub fn captured_slot(&self) -> Option<usize> {
        match self {
            Self::Capture { slot, .. } => Some(*slot),
            _ => None,
        }
    }

    pub fn counts(&self) -> bool {
        matches!(self, Self::Marker { .. } | Self::Returned(_))
    }

    /// Replaces an instruction's first mention of a symbol.
    pub fn rename(&mut self, old: &str, new: &str) {
        if let Self::Plain(text) = self {
            *text = renamed(text, old, new);
        }
    }

    pub fn is_location(&self) -> bool {
        matches!(self, Self::Location(_))
    }

    /// What the statement adds to the depth of braces.
    pub fn nesting(&self) -> i32 {
        i32::from(*self == Self::Open) - i32::from(*self == Self::Close)
    }

    pub fn instruction(&self) -> Option<Instruction<'_>> {
        let Self::Plain(text) = self else {
            return None;
        };
        let (guard, rest) = match text.strip_prefix('@') {
            Some(guarded) => guarded
                .split_once(' ')
                .map(|(guard, rest)| (Some(guard), rest))?,
            None => (None, text.as_str()),
        };
        // Inline PTX need not leave a space, as in `mov.b64{%r1, %r2}, %rd1`.
        let end = rest.find([' ', '{', '(', '[', '%']).unwrap_or(rest.len());
        let (opcode, operands) = rest.split_at(end);
        Some(Instruction {
            guard,
            opcode,
            operands: operands.trim_start(),
        })
    }
}

/// Statements from PTX text with format arguments.
macro_rules! ptx {
    ($($format:tt)*) => {
        $crate::ir::syntax::snippet(format!($($format)*))
    };
}
pub(crate) use ptx;

pub(crate) fn snippet(text: String) -> Vec<Statement> {
    let text = text + "\n}";
    let (body, _) = statements(&text, &|_| None).expect("the pass writes whole statements");
    body
}

impl fmt::Display for PtxModule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (before, function) in self.between.iter().zip(&self.functions) {
            write!(f, "{before}{function}")?;
        }
        f.write_str(&self.between[self.functions.len()])
    }
}

impl fmt::Display for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n{{\n", self.header)?;
        for statement in &self.body {
            match statement {
                Statement::Label(label) => writeln!(f, "{label}:")?,
                Statement::Plain(text) => writeln!(f, "\t{text};")?,
                Statement::Location(line) => writeln!(f, "\t{line}")?,
                Statement::Open => f.write_str("\t{\n")?,
                Statement::Close => f.write_str("\t}\n")?,
                marker => writeln!(f, "\t{MARKER}{marker:?}")?,
            }
        }
        f.write_char('}')
    }
}
