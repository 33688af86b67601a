//! A PTX module as functions and statements: just enough structure to add code to it.

use std::collections::HashSet;
use std::fmt::{self, Write};

use indexmap::IndexSet;

/// How a probe's marker begins. It goes on with the key of its place, and the register that holds 1
/// for a hit. The marker of its values has `keep` first, and says which are wide before the register.
const MARKER: &str = "// branchstat ";

#[derive(Clone)]
pub(crate) struct Module {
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
    Marker {
        key: u64,
        hit: String,
    },
    /// Keeps the values in the registers that [`keeping`](crate::witness::capture) declares, on a hit.
    Keep {
        key: u64,
        wide: u32,
        hit: String,
    },
    /// A call of this function has just handed back its counts.
    Returned(String),
}

impl Module {
    /// `None` if the text is not laid out as NVRTC lays it out.
    pub fn parse(ptx: &str) -> Option<Self> {
        let (mut functions, mut between) = (Vec::new(), Vec::new());
        let mut rest = ptx;
        while let Some(brace) = rest.find("\n{\n") {
            let is_start = |line: &&str| {
                line.starts_with('.')
                    && line
                        .split_whitespace()
                        .any(|w| w == ".entry" || w == ".func")
            };
            let first_line = rest[..brace].lines().rev().find(is_start)?;
            let start = first_line.as_ptr() as usize - rest.as_ptr() as usize;
            let (body, after) = statements(&rest[brace + 3..])?;
            // What a function returns is in parentheses before its name.
            let mut names = first_line.rsplit(") ").next()?.split(['(', ' ']);
            functions.push(Function {
                name: names
                    .find(|word| !word.is_empty() && !word.starts_with('.'))?
                    .to_owned(),
                is_kernel: first_line.contains(".entry "),
                header: rest[start..brace].to_owned(),
                body,
            });
            between.push(rest[..start].to_owned());
            rest = after;
        }
        between.push(rest.to_owned());
        between
            .iter()
            .all(|text| !text.contains(MARKER))
            .then_some(Self { functions, between })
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

    /// The functions that one may call. A call through a pointer may reach any.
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

    pub fn position(&self, name: &str) -> Option<usize> {
        self.functions.iter().position(|own| own.name == name)
    }

    /// Whether some chain of calls from a function comes back to one that it has passed.
    pub fn may_recurse(&self, number: usize) -> bool {
        let mut level = HashSet::from([number]);
        for _ in 0..self.reachable(number).len() {
            level = level
                .into_iter()
                .flat_map(|own| self.callees(own))
                .collect();
        }
        !level.is_empty()
    }

    /// A function, then all that its calls can lead to.
    pub fn reachable(&self, number: usize) -> Vec<&Function> {
        let (mut reached, mut next) = (IndexSet::from([number]), 0);
        while let Some(&function) = reached.get_index(next) {
            reached.extend(self.callees(function));
            next += 1;
        }
        reached
            .into_iter()
            .map(|number| &self.functions[number])
            .collect()
    }
}

/// The statements of a body, and the text after its closing brace.
fn statements(mut rest: &str) -> Option<(Vec<Statement>, &str)> {
    let (mut body, mut depth) = (Vec::new(), 0);
    loop {
        rest = rest.trim_start();
        let name = rest.find(|c| !is_symbol(c)).map(|end| rest.split_at(end));
        if let Some(marker) = rest.strip_prefix(MARKER) {
            let (line, after) = marker.split_once('\n')?;
            body.push(Statement::of_marker(line)?);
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
            let (text, after) = rest.split_once(';')?;
            if text.contains("//") || text.contains("/*") {
                return None;
            }
            body.push(Statement::Plain(
                text.split_whitespace().collect::<Vec<_>>().join(" "),
            ));
            rest = after;
        }
    }
}

/// A label before a directive names that directive, and is no place to jump to.
fn is_label_end(after: &str) -> bool {
    let directive = after.trim_start().strip_prefix(':').map(str::trim_start);
    directive.is_some_and(|next| !next.starts_with(".call") && !next.starts_with(".branchtargets"))
}

fn is_symbol(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '$' | '%')
}

pub(crate) fn symbols(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c| !is_symbol(c))
        .filter(|word| !word.is_empty())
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

    pub fn counts(&self) -> bool {
        self.body.iter().any(Statement::counts)
    }

    pub fn keeps(&self) -> bool {
        self.body.iter().any(|s| s.keeper_key().is_some())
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
    /// Whether its opcode is `name`, with any modifiers.
    pub fn is(&self, name: &str) -> bool {
        self.opcode.split('.').next() == Some(name)
    }

    pub fn operand(&self, position: usize) -> Option<&'a str> {
        self.operands.split(',').nth(position).map(str::trim)
    }

    pub fn is_transfer(&self) -> bool {
        self.is("bra") || self.is("ret") || self.is("exit")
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

impl Statement {
    fn of_marker(line: &str) -> Option<Self> {
        let register = |name: &str| name.chars().all(is_symbol).then(|| name.to_owned());
        Some(match line.split_whitespace().collect::<Vec<_>>()[..] {
            [key, hit] => Self::Marker {
                key: key.parse().ok()?,
                hit: register(hit)?,
            },
            ["keep", key, wide, hit] => Self::Keep {
                key: key.parse().ok()?,
                wide: wide.parse().ok()?,
                hit: register(hit)?,
            },
            _ => return None,
        })
    }

    pub fn keeper_key(&self) -> Option<u64> {
        match self {
            Self::Keep { key, .. } => Some(*key),
            _ => None,
        }
    }

    pub fn counts(&self) -> bool {
        matches!(self, Self::Marker { .. } | Self::Returned(_))
    }

    /// What it adds to the depth of braces.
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
    statements(&(text + "\n}"))
        .expect("the pass writes whole statements")
        .0
}

impl fmt::Display for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, text) in self.between.iter().enumerate() {
            f.write_str(text)?;
            self.functions
                .get(index)
                .map_or(Ok(()), |function| function.fmt(f))?;
        }
        Ok(())
    }
}

impl fmt::Display for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n{{\n", self.header)?;
        for statement in &self.body {
            match statement {
                Statement::Label(label) => writeln!(f, "{label}:")?,
                Statement::Plain(text) => writeln!(f, "\t{text};")?,
                Statement::Open => f.write_str("\t{\n")?,
                Statement::Close => f.write_str("\t}\n")?,
                Statement::Returned(callee) => writeln!(f, "\t{MARKER}{callee}")?,
                Statement::Marker { key, hit } => writeln!(f, "\t{MARKER}{key} {hit}")?,
                Statement::Keep { key, wide, hit } => {
                    writeln!(f, "\t{MARKER}keep {key} {wide} {hit}")?;
                }
            }
        }
        f.write_char('}')
    }
}
