//! What the client knows of a module: its source, its sites and its kernels.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use branchstat_base::diagnostics::Diagnostic;
use branchstat_base::error::{check_stop, listed};
use branchstat_base::{Error, ErrorKind, Result, invalid, notice};
use branchstat_source::signature::VariableType;
use branchstat_source::syntax::{base_name, words};
use branchstat_source::{TranslationUnit, compile_withdrawing_probes};

use super::channel::Channel;
use super::counted::{CountedKernel, Probes};
use super::kernel::Kernel;
use crate::Fallback;
use crate::protocol::Id;

/// How many hits of a site in a run are kept, unless the user says otherwise.
const DEFAULT_WITNESSES: u32 = 8;

/// How much the probes note besides their counts. It is compiled into a module.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProbeOptions {
    pub witnesses: u32,
    /// Whether probes that list no values keep witnesses too.
    pub every_site: bool,
    pub divergence: bool,
}

impl Default for ProbeOptions {
    fn default() -> Self {
        Self {
            witnesses: DEFAULT_WITNESSES,
            every_site: false,
            divergence: false,
        }
    }
}

impl ProbeOptions {
    /// The macros that `branchstat.cuh` knows these options by.
    fn defines(self) -> impl Iterator<Item = String> {
        let defines = [
            (self.witnesses > 0).then(|| format!("BRANCHSTAT_WITNESSES={}", self.witnesses)),
            self.every_site
                .then(|| "BRANCHSTAT_EVERY_SITE=1".to_owned()),
            self.divergence
                .then(|| "BRANCHSTAT_DIVERGENCE=1".to_owned()),
        ];
        defines.into_iter().flatten()
    }
}

pub(crate) struct ModuleState {
    id: Id,
    /// The buffer that its kernels take memory from with `malloc` and `new`, if they do.
    pub heap: Option<Id>,
    pub unit: Arc<TranslationUnit>,
    pub kernels: Vec<Arc<Kernel>>,
    /// The type of each of the unit's variables.
    variables: Vec<VariableType>,
    probe_options: ProbeOptions,
    /// The warnings so far, which a later build does not repeat.
    warned: HashSet<String>,
}

impl ModuleState {
    pub fn load(id: Id, unit: TranslationUnit, channel: &mut Channel) -> Result<Self> {
        unit.check_probe_limit()?;
        let mut module = Self {
            id,
            heap: None,
            unit: Arc::new(unit),
            kernels: Vec::new(),
            variables: Vec::new(),
            probe_options: ProbeOptions::default(),
            warned: HashSet::new(),
        };
        match module.build_whole(channel) {
            Err(error) if error.kind() == ErrorKind::Unsupported && module.build_part(channel) => {}
            Err(error) => return check_stop().and(Err(error)),
            Ok(()) => {}
        }
        Ok(module)
    }

    /// Builds every kernel and variable that the source seems to have, which saves a compile at the
    /// first use of each. An `#if` may hide some, so those that the errors name are left out.
    fn build_whole(&mut self, channel: &mut Channel) -> Result<()> {
        let mut kernels = self.unit.declarations().plain_kernels();
        let mut variables = self.unit.declarations().variables();
        loop {
            let guesses = kernels.len() + variables.len();
            let error = match self.build(kernels.clone(), variables.clone(), channel) {
                Err(error) if guesses > 0 && error.kind() == ErrorKind::Compile => error,
                outcome => return outcome,
            };
            let errors = error.diagnostics().iter().filter(|it| it.is_error());
            let parts = errors.flat_map(Diagnostic::parts);
            let named: HashSet<_> = parts.flat_map(|part| words(&part.text)).collect();
            let is_blameless = |name: &String| !named.contains(base_name(name));
            kernels.retain(is_blameless);
            variables.retain(is_blameless);
            if kernels.len() + variables.len() == guesses {
                return self.build(Vec::new(), Vec::new(), channel);
            }
        }
    }

    /// Builds the first kernel that the back end supports, and tells whether there is one. Each
    /// other is then compiled, or refused, when it is first launched.
    fn build_part(&mut self, channel: &mut Channel) -> bool {
        Arc::make_mut(&mut self.unit).is_partial = true;
        let plain = self.unit.declarations().plain_kernels();
        let has_templates = self.unit.declarations().kernel_names().count() > plain.len();
        let mut builds = |kernels| self.build(kernels, Vec::new(), channel).is_ok();
        plain.into_iter().any(|kernel| builds(vec![kernel])) || has_templates && builds(Vec::new())
    }

    /// Looks up a variable and its number, building the module again if this is its first use.
    pub fn variable(
        &mut self,
        name: &str,
        channel: &mut Channel,
    ) -> Result<(usize, &VariableType)> {
        let known = &self.unit.variables;
        let number = known.iter().position(|known| known == name);
        let number = number.unwrap_or(known.len());
        if number == known.len() {
            let (file, declared) = (self.unit.name(), self.unit.declarations().variables());
            let unknown = invalid!(
                "{file} has no `__constant__` or `__device__` variable `{name}`. Its variables: {}",
                listed(declared.iter().filter(|&other| other != name))
            );
            if !is_name(name) || !self.unit.declarations().may_be_variable(name) {
                return Err(self.explained(unknown, name, &["__constant__", "__device__"]));
            }
            let variables = known.iter().cloned().chain([name.to_owned()]).collect();
            match self.build(self.kernel_names(), variables, channel) {
                Err(error) if error.is_mistake() => return Err(unknown),
                outcome => outcome?,
            }
        }
        Ok((number, &self.variables[number]))
    }

    /// Looks up a kernel. The module is built again if this is the kernel's first use, or if the
    /// probes do not note what is now wanted.
    pub fn kernel(
        &mut self,
        name: &str,
        options: ProbeOptions,
        channel: &mut Channel,
    ) -> Result<Arc<Kernel>> {
        let earlier = std::mem::replace(&mut self.probe_options, options);
        if earlier != options {
            let built = self.build(self.kernel_names(), self.unit.variables.clone(), channel);
            built.inspect_err(|_| self.probe_options = earlier)?;
        }
        let squeezed = |name: &str| name.replace(' ', "");
        let is_alike = |kernel: &&Arc<Kernel>| squeezed(&kernel.name) == squeezed(name);
        let exact = self.kernels.iter().find(|kernel| kernel.name == name);
        match exact.or_else(|| self.kernels.iter().find(is_alike)) {
            Some(kernel) => Ok(kernel.clone()),
            None => self.add(name, channel),
        }
    }

    fn kernel_names(&self) -> Vec<String> {
        self.kernels.iter().map(|k| k.name.clone()).collect()
    }

    /// Builds the module again with one more kernel, such as an instance of a template.
    fn add(&mut self, name: &str, channel: &mut Channel) -> Result<Arc<Kernel>> {
        let (file, declarations) = (self.unit.name(), self.unit.declarations());
        let known = listed(declarations.kernel_names());
        let unknown = invalid!("{file} has no kernel `{name}`. Its kernels: {known}");
        if !is_name(name) || declarations.is_device_function(name) {
            return Err(unknown);
        }
        let is_defined = declarations.parameters(name).is_some();
        let (mut names, variables) = (self.kernel_names(), self.unit.variables.clone());
        names.push(name.to_owned());
        match self.build(names, variables, channel) {
            Ok(()) => Ok(self.kernels[self.kernels.len() - 1].clone()),
            Err(error) if error.kind() != ErrorKind::Compile => Err(error),
            Err(_) if !is_defined => Err(self.explained(unknown, name, &["__global__"])),
            Err(error) => Err(error.within(format!(
                "cannot launch `{name}` (a template needs all its arguments, as in \
                 `{}<float, 4>`, and an overloaded kernel a name of its own)",
                base_name(name)
            ))),
        }
    }

    /// The mistake in the source that hides a name, if there is one, and otherwise `unknown`.
    fn explained(&self, unknown: Error, name: &str, marks: &[&str]) -> Error {
        let mistake = self.unit.why_missing(name, marks);
        mistake.map_or(unknown, |text| Error::new(ErrorKind::Compile, text))
    }

    fn build(
        &mut self,
        names: Vec<String>,
        variables: Vec<String>,
        channel: &mut Channel,
    ) -> Result<()> {
        let mut unit = TranslationUnit::clone(&self.unit);
        unit.variables = variables;
        let attempt = |units: &[TranslationUnit]| {
            let mut detailed = units[0].clone();
            detailed.defines.extend(self.probe_options.defines());
            channel.compile(self.id, detailed, names.clone())
        };
        let units = std::slice::from_mut(&mut unit);
        let interface = compile_withdrawing_probes(units, attempt)?;
        for warning in interface.warnings {
            if self.warned.insert(warning.clone()) {
                notice::warn(format_args!("{warning}. The counts are still exact."));
            }
        }
        unit.compiled_with = interface.environment;
        (self.unit, self.variables) = (Arc::new(unit), interface.variables);
        let probes = Arc::new(Probes::decode(&interface.probe_ids, &self.unit)?);
        let note = self.unit.note_on_absent_headers();

        let declarations = self.unit.declarations();
        let kernels = names.into_iter().zip(interface.kernels).enumerate();
        let kernels = kernels.map(|(number, (name, prototype))| Kernel {
            declaration: format!("{name}{}", declarations.parameters(&name).unwrap_or("")),
            uses_dynamic_shared: declarations.uses_dynamic_shared(&name),
            counted: Arc::new(CountedKernel {
                name: name.clone(),
                unit: self.unit.clone(),
                fallbacks: Fallback::all_of(&name, &prototype.declines, probes.site_names()),
                probes: probes.clone(),
                note: note.clone(),
            }),
            slot_words: 2 * interface.probe_ids.len(),
            name,
            number,
            prototype,
        });
        self.kernels = kernels.map(Arc::new).collect();

        let mut first_of_name = HashMap::new();
        for (site, _) in &probes.sites {
            site.check_adds_to(first_of_name.entry(&site.name).or_insert(site))?;
        }
        Ok(())
    }
}

/// Names are pasted into C++, so nothing else may pass for one.
fn is_name(name: &str) -> bool {
    !name.is_empty()
        && name
            .chars()
            .all(|c| c.is_alphanumeric() || "_:<>,*-() ".contains(c))
}
