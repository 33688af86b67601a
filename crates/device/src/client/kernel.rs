//! A compiled kernel: its parameters, and the probes that it counts.

use std::sync::Arc;

use branchstat_source::syntax::words;

use super::binding::Binding;
use super::counted::CountedKernel;
use crate::api::argument::Arg;
use crate::api::handle::RawBuffer;
use crate::protocol::Prototype;

#[derive(Debug)]
pub struct Kernel {
    pub name: String,
    pub counted: Arc<CountedKernel>,
    /// The words of counts in each launch.
    pub(crate) slot_words: usize,
    pub(crate) number: usize,
    pub(crate) prototype: Prototype,
    pub(crate) uses_dynamic_shared: bool,
    /// Its name and parameter list, for messages.
    pub(crate) declaration: String,
}

pub struct GivenBuffer<'a> {
    /// The name of the kernel's parameter.
    pub name: String,
    pub buffer: &'a RawBuffer,
    pub may_write: bool,
}

impl Kernel {
    pub fn registers(&self) -> Option<u32> {
        self.prototype.registers
    }

    /// Every buffer among these arguments.
    pub fn buffers<'a>(&self, args: &[Arg<'a>], seed: Option<u64>) -> Vec<GivenBuffer<'a>> {
        let parameters = &self.prototype.parameters;
        let list = self
            .declaration
            .strip_prefix(&self.name)
            .unwrap_or_default();
        let names = list
            .split(',')
            .filter_map(|text| words(text.split(['[', '=']).next()?).next_back());
        let names: Vec<_> = names.collect();
        let starts = parameters.iter().scan(0, |next, p| {
            Some(std::mem::replace(next, *next + p.words()))
        });
        let starts: Vec<usize> = starts.collect();
        let binding = Binding::of_arguments(parameters, args, seed);
        let pointers = binding.into_iter().flat_map(|binding| binding.pointers);
        let buffers = pointers.map(|pointer| {
            let position = starts.partition_point(|&start| start <= pointer.word) - 1;
            let mut name = match names.get(position) {
                Some(name) if names.len() == parameters.len() => name.to_string(),
                _ => format!("argument_{}", position + 1),
            };
            // A struct may hold several.
            if parameters[position].words() > 1 {
                name += &format!("_at_{}", 8 * (pointer.word - starts[position]));
            }
            GivenBuffer {
                name,
                buffer: pointer.buffer,
                may_write: pointer.may_write,
            }
        });
        buffers.collect()
    }
}
