//! A module's `__constant__` and `__device__` variables, as the host reads and writes them.

use branchstat_base::{Result, invalid};
use branchstat_source::signature::{Element, Layout, Scalar};

use super::Client;
use super::binding::Binding;
use crate::api::argument::Arg;
use crate::api::handle::Module;
use crate::protocol::{Action, Id, Span};

/// A pointer that the host has put in a variable. Any kernel of the module may follow it.
#[derive(Clone)]
pub(crate) struct HeldPointer {
    span: Span,
    /// The variable as the user named it.
    path: String,
    pub buffer: Id,
    pub is_dangling: bool,
}

impl Client {
    pub fn write_variable(&mut self, module: &Module, path: &str, value: &Arg) -> Result<()> {
        let refused = |cause| invalid!("cannot write `{path}`: {cause}");
        let (mut span, layout, is_const) = self.locate(module, path)?;
        if is_const {
            return Err(refused("it is declared `const`".to_owned()));
        }
        let (binding, bytes) =
            Binding::of_variable(&layout, &value.0, self.seed).map_err(refused)?;
        span.bytes = bytes;

        let (mut held, mut pointers) = (Vec::new(), Vec::new());
        for pointer in &binding.pointers {
            self.pin(pointer.buffer)?;
            pointers.push((pointer.word, self.resolve(pointer.buffer)?));
            held.push(HeldPointer {
                span: Span {
                    offset: span.offset + 8 * pointer.word,
                    bytes: 8,
                    ..span
                },
                path: path.to_owned(),
                buffer: pointer.buffer.handle.id,
                is_dangling: false,
            });
        }
        self.channel.send(Action::WriteVariable {
            span,
            words: binding.words,
            pointers,
        })?;
        self.held_mut().retain(|old| !span.contains(old.span));
        self.held_mut().extend(held);
        Ok(())
    }

    pub fn read_variable<T: Element>(&mut self, module: &Module, path: &str) -> Result<Vec<T>> {
        let (span, layout, _) = self.locate(module, path)?;
        let fits = layout.scalar().is_some_and(|s| s.is_stored_as(T::SCALAR));
        if !fits && T::SCALAR != Scalar::U8 {
            let wanted = T::SCALAR;
            return Err(invalid!("cannot read `{path}` as {wanted}: it is {layout}"));
        }
        let bytes = self.channel.ask_for_bytes(Action::ReadVariable(span))?;
        Ok(bytemuck::pod_collect_to_vec(&bytes))
    }

    /// Refuses a launch if a variable of its module points to a buffer that is gone.
    pub(crate) fn check_held_pointers(&mut self, module: Id) -> Result<()> {
        if !self.held.is_empty() {
            self.free_released();
        }
        let mut held = self.held.iter();
        match held.find(|held| held.span.module == module && held.is_dangling) {
            Some(HeldPointer { path, .. }) => Err(invalid!(
                "the variable `{path}` points to a buffer that has been dropped; keep the buffer, \
                 or write `Arg::NULL` in its place"
            )),
            None => Ok(()),
        }
    }

    /// The buffer that the host has pointed this part of a variable to.
    pub(crate) fn held_at(&self, module: Id, variable: usize, offset: usize) -> Option<Id> {
        let position = |span: Span| (span.module, span.variable, span.offset);
        let is_there = |held: &&HeldPointer| position(held.span) == (module, variable, offset);
        self.held.iter().find(is_there).map(|held| held.buffer)
    }

    /// What a run changes here is undone when it ends, as the variables themselves are.
    fn held_mut(&mut self) -> &mut Vec<HeldPointer> {
        if self.channel.run.is_some() && self.held_before_run.is_none() {
            self.held_before_run = Some(self.held.clone());
        }
        &mut self.held
    }

    /// Where a variable or a part of one is, its type, and whether it is `const`.
    fn locate(&mut self, module: &Module, path: &str) -> Result<(Span, Layout, bool)> {
        let (name, steps) = path.split_at(path.find(['.', '[']).unwrap_or(path.len()));
        let (state, channel) = self.state_of(module)?;
        let (variable, declared) = state.variable(name.trim(), channel)?;
        let part = declared.layout.part(steps);
        let (offset, layout) = part.map_err(|cause| invalid!("in `{path}`: {cause}"))?;
        let span = Span {
            module: module.handle.id,
            variable,
            offset,
            bytes: layout.size,
        };
        Ok((span, layout.clone(), declared.is_const))
    }
}
