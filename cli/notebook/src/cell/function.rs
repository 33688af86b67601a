//! The function that runs a cell's statements.
//!
//! Each statement runs in a closure of its own, which catches a panic or a `?`. After each comes an
//! exit, which stores the variables that are alive there. Only rustc knows which those are, so the
//! first draft stores them all, and its errors show which were moved or hold a borrow.

use std::ops::Range;

use cargo_metadata::diagnostic::{Diagnostic, DiagnosticSpan};
use serde::{Deserialize, Serialize};

use super::{Cell, Declared, Statement, cut_at, words};

/// The symbol by which the cells' process calls the function.
pub const ENTRY: &str = "branchstat_run_cell";

/// A cell to compile.
#[derive(Clone, Serialize, Deserialize)]
pub struct Request {
    pub cell: Cell,
    /// The name of the generated file. Each build has its own, so that a panic tells its build.
    pub file: String,
    /// The stored variables that the cell mentions, each with its type.
    pub earlier: Vec<(Declared, String)>,
    /// Symbols in the items of earlier cells, each with the one that takes its place.
    pub renamed: Vec<(String, String)>,
    /// The format for a value that has no `evcxr_display`.
    pub format: String,
    /// Whether only the errors are wanted, from one plain draft.
    pub is_trial: bool,
}

/// What came of a [`Request`].
#[derive(Default, Serialize, Deserialize)]
pub struct Draft {
    pub source: String,
    /// Parts of `source`, each with the part of the cell that it stands for. An earlier entry wins.
    pub origins: Vec<(Range<usize>, Range<usize>)>,
    pub bindings: Vec<Binding>,
    pub errors: Vec<Diagnostic>,
    /// An earlier variable that the cell would replace by a borrow of itself, and so lose.
    pub lender: Option<String>,
}

impl Draft {
    /// The offset in the cell of an offset in one of its statements here.
    pub fn origin(&self, offset: usize) -> Option<usize> {
        let (written, origin) = self.origins.iter().find(|(it, _)| it.contains(&offset))?;
        Some((origin.start + offset - written.start).min(origin.end - 1))
    }
}

/// One life of a variable's name.
#[derive(Clone, Serialize, Deserialize)]
pub struct Binding {
    pub variable: Declared,
    /// The statement whose `let` gave it its type, or `None` for an earlier cell.
    pub declared_by: Option<usize>,
    /// The statement that gave it its value, or `None` if it comes from the store.
    set_by: Option<usize>,
    pub moved_by: Option<usize>,
    pub borrows: bool,
    /// Whether rustc rejects the type that was inferred for a stored variable.
    pub is_unnamable: bool,
}

/// Generated code that can be left out if rustc objects to it.
#[derive(Clone, Copy)]
enum Piece {
    Take,
    /// Hands a variable out of its closure.
    Export,
    Keep,
}

pub struct Function<'a> {
    request: &'a Request,
    /// The notebook's items, as evcxr wrote them.
    items: &'a str,
    /// Whether all statements share a closure. A failure then keeps none of their variables, but
    /// any Rust compiles, such as a `let` with no value.
    is_whole: bool,
    pieces: Vec<(Range<usize>, Piece, usize)>,
    /// The code that shows the last value, unless that has proved to have no form but its type's name.
    display: Option<Range<usize>>,
    pub draft: Draft,
}

impl<'a> Function<'a> {
    pub fn new(request: &'a Request, items: &'a str) -> Self {
        Self::first_draft(request, items, request.is_trial)
    }

    fn first_draft(request: &'a Request, items: &'a str, is_whole: bool) -> Self {
        let earlier = request.earlier.iter().map(|(variable, _)| (variable, None));
        let statements = request.cell.statements.iter().enumerate();
        let new = statements.flat_map(|(at, it)| it.declares.iter().map(move |it| (it, Some(at))));
        let bindings = earlier.chain(new).map(|(variable, statement)| Binding {
            variable: variable.clone(),
            declared_by: statement,
            set_by: statement,
            moved_by: None,
            borrows: false,
            is_unnamable: false,
        });
        let mut function = Self {
            request,
            items,
            is_whole,
            pieces: Vec::new(),
            display: Some(0..0),
            draft: Draft::default(),
        };
        function.draft.bindings = bindings.collect();
        function.write();
        function
    }

    /// Writes another draft in answer to rustc's errors. Returns false if they are the user's own.
    pub fn revise(&mut self, errors: Vec<Diagnostic>) -> bool {
        let mut is_revised = false;
        for error in &errors {
            is_revised |= self.learn_from(error).is_some();
        }
        if is_revised && !self.request.is_trial {
            self.write();
        } else if !self.is_whole && self.request.cell.statements.len() > 1 {
            *self = Self::first_draft(self.request, self.items, true);
        } else {
            self.draft.errors = errors;
            return false;
        }
        true
    }

    /// Gives `Some` if the error told something new of a variable.
    fn learn_from(&mut self, error: &Diagnostic) -> Option<()> {
        const MOVED: &str = "E0382";
        /// In these, the variable that is stored is the lender, and another is to blame.
        const USED_WHILE_BORROWED: [&str; 5] = ["E0499", "E0502", "E0503", "E0505", "E0506"];
        let code = error.code.as_ref().map(|code| code.code.as_str());
        let offsets = Vec::from_iter(error.spans.iter().filter_map(|span| self.offset_of(span)));
        let is_in_display = |at: &mut Range<usize>| offsets.iter().any(|(it, _)| at.contains(it));
        if self.display.take_if(is_in_display).is_some() {
            return Some(());
        }
        let notes = error.children.iter().flat_map(|note| &note.spans);
        let noted = notes.filter_map(|span| Some((self.offset_of(span)?.0, false)));
        let (piece, index) =
            offsets
                .iter()
                .copied()
                .chain(noted)
                .find_map(|(offset, is_primary)| {
                    let &(_, piece, index) =
                        self.pieces.iter().find(|(at, ..)| at.contains(&offset))?;
                    let is_blamed = match (piece, code) {
                        (Piece::Take, _) | (_, Some(MOVED)) => is_primary,
                        (_, Some(code)) if USED_WHILE_BORROWED.contains(&code) => !is_primary,
                        _ => true,
                    };
                    is_blamed.then_some((piece, index))
                })?;
        if !matches!(piece, Piece::Take) && code != Some(MOVED) && self.replaces_its_lender(index) {
            self.draft.lender = Some(self.draft.bindings[index].variable.name.clone());
            return None;
        }
        let in_cell = (offsets.iter()).filter_map(|&(offset, _)| self.statement_at(offset));
        let mover = in_cell.min();

        let binding = &mut self.draft.bindings[index];
        let is_news = match (piece, code) {
            (Piece::Take, _) => !std::mem::replace(&mut binding.is_unnamable, true),
            // A later statement would miss the variable, or find an older one of its name.
            (Piece::Export, _) if !self.is_whole && self.request.cell.statements.len() > 1 => false,
            (Piece::Export, _) => {
                binding.borrows = code != Some(MOVED);
                let mover = mover.filter(|_| !binding.borrows).or(binding.set_by)?;
                binding.moved_by.replace(mover).is_none()
            }
            (Piece::Keep, Some(MOVED)) => return self.note_move(index, mover?),
            (Piece::Keep, _) => !std::mem::replace(&mut binding.borrows, true),
        };
        is_news.then_some(())
    }

    /// Whether it is like `let a = &a[1..]`, after which an earlier cell's `a` would be lost.
    fn replaces_its_lender(&self, index: usize) -> bool {
        let (binding, cell) = (&self.draft.bindings[index], &self.request.cell);
        let name = &binding.variable.name;
        let statements = cell.statements.iter().enumerate();
        let mut declaring =
            statements.filter(|(_, it)| it.declares.iter().any(|it| it.name == *name));
        let is_only = |(at, it): (usize, &Statement)| {
            Some(at) == binding.declared_by
                && words(cell.text(&it.range)).filter(|it| it == name).count() > 1
        };
        self.request.earlier.iter().any(|(it, _)| it.name == *name)
            && declaring.next().is_some_and(is_only)
            && declaring.next().is_none()
    }

    fn note_move(&mut self, index: usize, mover: usize) -> Option<()> {
        let binding = &mut self.draft.bindings[index];
        if binding.moved_by.is_some_and(|known| known <= mover) {
            return None;
        }
        binding.moved_by = Some(mover);
        let mut successor = binding.clone();
        // After `a = f(a)` the closure owns the variable, and must hand it back.
        let statements = &self.request.cell.statements;
        let group = self.groups().find(|group| group.contains(&mover))?;
        let mut later = mover..group.end;
        successor.set_by =
            later.rfind(|&at| statements[at].assigns.contains(&successor.variable.name));
        if successor.set_by.is_some() {
            successor.moved_by = None;
            self.draft.bindings.push(successor);
        }
        Some(())
    }

    /// Where a span starts in the draft, outside any macro, and whether it is the primary one.
    fn offset_of(&self, span: &DiagnosticSpan) -> Option<(usize, bool)> {
        let own = in_file(span, &self.request.file)?;
        Some((own.byte_start as usize, span.is_primary))
    }

    fn statement_at(&self, offset: usize) -> Option<usize> {
        let origin = self.draft.origin(offset)?;
        (self.request.cell.statements.iter()).position(|it| it.range.contains(&origin))
    }

    /// The statements of each closure.
    fn groups(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        let all = self.request.cell.statements.len();
        let size = if self.is_whole { all.max(1) } else { 1 };
        (0..all).step_by(size).map(move |start| start..start + size)
    }

    /// The bindings that have a name once `finished` statements are done, and a value once `begun`
    /// have been begun. The latest come first, since they may borrow from the others.
    fn alive(&self, finished: usize, begun: usize) -> Vec<usize> {
        let bindings = &self.draft.bindings;
        let mut set =
            Vec::from_iter((0..bindings.len()).filter(|&it| bindings[it].set_by < Some(finished)));
        set.sort_by_key(|&it| std::cmp::Reverse((bindings[it].declared_by, bindings[it].set_by)));
        let mut names = std::collections::HashSet::new();
        set.retain(|&index| {
            let binding = &bindings[index];
            names.insert(&binding.variable.name)
                && !binding.is_unnamable
                && binding.moved_by.is_none_or(|mover| mover >= begun)
        });
        set
    }

    fn write(&mut self) {
        self.pieces.clear();
        self.draft.origins.clear();
        self.draft.source = format!(
            "{}\n#[macro_use] extern crate branchstat_cell;\n\
             #[unsafe(no_mangle)] #[allow(warnings)]\n\
             pub extern \"C\" fn {ENTRY}(branchstat_host: &'static branchstat_cell::Host) {{\n\
             let branchstat_this = &branchstat_cell::Cell::new(branchstat_host);\n",
            self.items
        );
        self.write_takes();
        for group in self.groups() {
            self.write_group(group);
        }
        let all = self.request.cell.statements.len();
        self.write_exit(&self.alive(all, all));
        self.push("}\n");
    }

    fn write_takes(&mut self) {
        let earlier = self.request.earlier.iter().enumerate();
        let usable = earlier.filter(|&(index, _)| !self.draft.bindings[index].is_unnamable);
        let usable = Vec::from_iter(usable);
        for &(index, (Declared { name, .. }, kind)) in &usable {
            let check = format!("if !branchstat_this.has::<{kind}>({name:?}) {{ return }}\n");
            self.push_piece(&check, Piece::Take, index);
        }
        for &(index, (variable, kind)) in &usable {
            let (pattern, name) = (pattern(variable), &variable.name);
            let take = format!("let {pattern} = branchstat_this.take::<{kind}>({name:?});\n");
            self.push_piece(&take, Piece::Take, index);
        }
        self.push("branchstat_this.taken();\n");
    }

    fn write_group(&mut self, group: Range<usize>) {
        let statements = &self.request.cell.statements;
        let before = self.alive(group.start, group.start);
        let during = self.alive(group.start, group.end);
        let mut exports = self.alive(group.end, group.end);
        exports.retain(|&index| self.draft.bindings[index].set_by >= Some(group.start));

        for &index in &exports {
            let statement = self.draft.bindings[index].set_by.expect("it was set here");
            let slot = format!("let mut branchstat_{index} = ::core::option::Option::None;\n");
            self.push_for(&slot, &statements[statement].range);
        }
        // A stop that comes before a statement must not lose what the statement would have moved.
        self.push(&format!("if !branchstat_this.begin({})", group.start));
        if before != during {
            self.push(" {\n");
            self.write_exit(&before);
            self.push("}\nif false");
        }
        self.push(" || !branchstat_this.attempt(|| {\n");
        for (index, statement) in group.clone().zip(&statements[group.clone()]) {
            if index > group.start {
                self.push(&format!("branchstat_this.go_on({index})?;\n"));
            }
            match statement.is_value {
                true => self.write_value(statement),
                false => self.push_for(self.request.cell.text(&statement.range), &statement.range),
            }
            self.push("\n");
        }
        self.push("branchstat_this.finish();\n");
        for &index in &exports {
            let name = &self.draft.bindings[index].variable.name;
            let export = format!("branchstat_{index} = ::core::option::Option::Some({name});\n");
            self.push_piece(&export, Piece::Export, index);
        }
        self.push("::core::result::Result::Ok(()) }) {\n");
        for index in &exports {
            self.push(&format!("::core::mem::drop(branchstat_{index});\n"));
        }
        self.write_exit(&during);
        self.push("}\n");
        for &index in &exports {
            let pattern = pattern(&self.draft.bindings[index].variable);
            self.push(&format!("let {pattern} = branchstat_{index}.unwrap();\n"));
        }
    }

    /// Shows a value by its own `evcxr_display` if it has one. Method lookup tries `&self` before
    /// `&mut self`, so the plain form is chosen only where there is no other.
    fn write_value(&mut self, statement: &Statement) {
        let format = &self.request.format;
        let last = format.trim_end_matches('}').chars().last();
        let bound = match last.unwrap_or('?') {
            '?' => "Debug",
            'x' => "LowerHex",
            'X' => "UpperHex",
            'b' => "Binary",
            'e' => "LowerExp",
            _ => "Display",
        };
        self.push("match &(\n");
        for (number, part) in cut_at(&statement.range, &statement.borrowed_at).enumerate() {
            self.push(if number > 0 { "&" } else { "" });
            self.push_for(self.request.cell.text(&part), &part);
        }
        if self.display.is_none() {
            self.push("\n) { branchstat_value => branchstat_cell::show_type(branchstat_value) };");
            return;
        }
        let show = format!(
            "\n) {{ mut branchstat_value => {{\n\
             trait Plain: Sized {{ fn evcxr_display(&mut self) where Self: ::core::fmt::{bound} {{\n\
             branchstat_cell::show_plainly::<Self>(::std::format!({format:?}, self)) }} }}\n\
             impl<T> Plain for T {{}}\n\
             use branchstat_cell::{{IsNoResult as _, IsResult as _}};\n\
             (&branchstat_cell::Value(branchstat_value)).announce()?;\n\
             branchstat_value.evcxr_display(); }} }};"
        );
        self.display = Some(self.push(&show));
    }

    fn write_exit(&mut self, alive: &[usize]) {
        for &index in alive {
            let Binding {
                variable, borrows, ..
            } = &self.draft.bindings[index];
            let name = &variable.name;
            let keep = match borrows {
                true => format!("::core::mem::drop({name});\n"),
                false => format!("branchstat_this.keep({index}, {name:?}, {name});\n"),
            };
            self.push_piece(&keep, Piece::Keep, index);
        }
        self.push("return;\n");
    }

    fn push(&mut self, code: &str) -> Range<usize> {
        let start = self.draft.source.len();
        self.draft.source += code;
        start..start + code.len()
    }

    fn push_for(&mut self, code: &str, origin: &Range<usize>) {
        let written = self.push(code);
        self.draft.origins.push((written, origin.clone()));
    }

    fn push_piece(&mut self, code: &str, piece: Piece, binding: usize) {
        let written = self.push(code);
        self.pieces.push((written, piece, binding));
    }
}

fn pattern(Declared { name, is_mutable }: &Declared) -> String {
    format!("{}{name}", if *is_mutable { "mut " } else { "" })
}

/// The span itself, or the call of the macro that it comes from, whichever is in `file`.
pub fn in_file<'a>(span: &'a DiagnosticSpan, file: &str) -> Option<&'a DiagnosticSpan> {
    let mut calls = std::iter::successors(Some(span), |it| Some(&it.expansion.as_ref()?.span));
    calls.find(|span| span.file_name == file)
}
