//! The near side's knowledge of a module: its source, its sites and its kernels.

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexSet;

use super::command::{Interface, Prototype};
use crate::error::{invalid, listed};
use crate::source::syntax::base_name;
use crate::source::{Outline, Program, Site};
use crate::{Error, ErrorKind, Result};

/// Sends a list of kernels to the compiler.
pub(super) trait Compile: FnMut(&Arc<Program>, Vec<String>) -> Result<Interface> {}
impl<F: FnMut(&Arc<Program>, Vec<String>) -> Result<Interface>> Compile for F {}

pub(super) struct ModuleState {
    program: Arc<Program>,
    outline: Outline,
    pub kernels: Vec<Arc<Kernel>>,
    pub has_variables: bool,
}

#[derive(Debug)]
pub(crate) struct Kernel {
    pub name: String,
    pub program: Arc<Program>,
    /// The site of each place in the module, with the position of its counts, in source order.
    pub places: Arc<[(Site, usize)]>,
    pub(super) number: usize,
    pub(super) prototype: Prototype,
    pub(super) uses_dynamic_shared: bool,
    /// Its name and parameter list, for messages.
    pub(super) declaration: String,
}

impl Kernel {
    pub fn registers(&self) -> Option<u32> {
        self.prototype.registers
    }

    /// The sites that it counts with the portable probe.
    pub fn portable_sites(&self) -> Vec<String> {
        let places = self
            .places
            .iter()
            .filter(|(_, place)| self.prototype.portable_places.contains(place));
        let names: IndexSet<_> = places.map(|(site, _)| site.name.clone()).collect();
        names.into_iter().collect()
    }

    /// The positions of the arguments that it may write through.
    pub fn outputs(&self) -> impl Iterator<Item = usize> {
        let parameters = self.prototype.parameters.iter().enumerate();
        parameters.filter_map(|(position, parameter)| parameter.may_write().then_some(position))
    }
}

impl ModuleState {
    pub fn load(program: Program, mut compile: impl Compile) -> Result<Self> {
        let mut module = Self {
            outline: Outline::of(&program),
            program: Arc::new(program),
            kernels: Vec::new(),
            has_variables: false,
        };
        // The guess saves a compile for each kernel, but the preprocessor may prove it wrong.
        let guess = module.outline.plain_kernels();
        let guessed = !guess.is_empty();
        match module.build(guess, &mut compile) {
            Err(error) if guessed && error.kind() == ErrorKind::Compile => {
                module.build(Vec::new(), &mut compile)?;
            }
            outcome => outcome?,
        }
        Ok(module)
    }

    pub fn find(&self, name: &str) -> Option<&Arc<Kernel>> {
        let squeezed = |name: &'_ str| name.replace(' ', "");
        let exact = self.kernels.iter().find(|kernel| kernel.name == name);
        exact.or_else(|| {
            self.kernels
                .iter()
                .find(|k| squeezed(&k.name) == squeezed(name))
        })
    }

    /// Builds the module again with one more kernel, such as an instance of a template.
    pub fn add(&mut self, name: &str, mut compile: impl Compile) -> Result<()> {
        let is_name = |c: char| c.is_alphanumeric() || "_:<>,*-() ".contains(c);
        if name.is_empty() || !name.chars().all(is_name) || self.outline.is_device_function(name) {
            return Err(self.unknown(name));
        }
        let known = self.kernels.iter().map(|kernel| kernel.name.clone());
        let names = known.chain([name.to_owned()]).collect();
        self.build(names, &mut compile).map_err(|error| {
            let is_defined = self.outline.parameters(name).is_some();
            match error.kind() {
                ErrorKind::Compile if !is_defined => self.unknown(name),
                ErrorKind::Compile => error.within(format!(
                    "cannot launch `{name}` (a template needs all its arguments, as in \
                     `{}<float, 4>`, and an overloaded kernel a name of its own)",
                    base_name(name)
                )),
                _ => error,
            }
        })
    }

    fn unknown(&self, name: &str) -> Error {
        let (file, kernels) = (self.program.name(), listed(self.outline.kernel_names()));
        invalid!("{file} has no kernel `{name}`. Its kernels: {kernels}")
    }

    fn build(&mut self, names: Vec<String>, compile: &mut impl Compile) -> Result<()> {
        let interface = compile(&self.program, names.clone())?;
        let mut places = Vec::new();
        for (position, place) in interface.places.iter().enumerate() {
            places.push((Site::decode(place, &self.program, &self.outline)?, position));
        }
        places.sort_by(|(a, _), (b, _)| (&a.location, &a.name).cmp(&(&b.location, &b.name)));
        let places: Arc<[_]> = places.into();

        self.has_variables = interface.has_variables;
        let kernels = names.into_iter().zip(interface.kernels).enumerate();
        let kernels = kernels.map(|(number, (name, prototype))| Kernel {
            declaration: format!("{name}{}", self.outline.parameters(&name).unwrap_or("")),
            uses_dynamic_shared: self.outline.uses_dynamic_shared(&name),
            program: self.program.clone(),
            places: places.clone(),
            name,
            number,
            prototype,
        });
        self.kernels = kernels.map(Arc::new).collect();

        let mut first_places = HashMap::new();
        for (site, _) in places.iter() {
            site.check_adds_to(first_places.entry(&site.name).or_insert(site))?;
        }
        Ok(())
    }
}
