//! The near side's knowledge of a module: its source, its sites and its kernels.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use branchstat_base::diagnostics::Diagnostic;
use branchstat_base::error::listed;
use branchstat_base::{Error, ErrorKind, Result, invalid, notice, settings};
use branchstat_source::signature::VariableType;
use branchstat_source::syntax::{base_name, words};
use branchstat_source::{Role, Site, TranslationUnit, compile_withdrawing_probes};

use super::kernel::{Kernel, WitnessProbe};
use crate::protocol::Interface;
use crate::protocol::probe_options::ProbeOptions;

/// Sends a list of kernels to the compiler.
pub(crate) trait Compile:
    FnMut(&Arc<TranslationUnit>, Vec<String>) -> Result<Interface>
{
}
impl<F: FnMut(&Arc<TranslationUnit>, Vec<String>) -> Result<Interface>> Compile for F {}

pub(crate) struct ModuleState {
    pub unit: Arc<TranslationUnit>,
    pub kernels: Vec<Arc<Kernel>>,
    /// The type of each of the program's variables.
    variables: Vec<VariableType>,
    pub has_variables: bool,
    probe_options: ProbeOptions,
    /// Whether the user has been warned that the whole module has the portable probe.
    has_warned: bool,
}

impl ModuleState {
    pub fn load(unit: TranslationUnit, mut compile: impl Compile) -> Result<Self> {
        unit.check_probe_limit()?;
        let mut module = Self {
            unit: Arc::new(unit),
            kernels: Vec::new(),
            variables: Vec::new(),
            has_variables: false,
            probe_options: ProbeOptions::default(),
            has_warned: false,
        };
        match module.build_first(&mut compile) {
            Err(refusal) if refusal.kind() == ErrorKind::Unsupported => {
                module.build_part(&mut compile).ok_or(refusal)?
            }
            outcome => outcome?,
        }
        Ok(module)
    }

    /// Guessing the names saves a compile for each, but the preprocessor may prove some wrong.
    fn build_first(&mut self, compile: &mut impl Compile) -> Result<()> {
        let (mut kernels, mut variables) = (
            self.unit.declarations().plain_kernels(),
            self.unit.declarations().variables(),
        );
        for may_guess_again in [true, false] {
            let guesses = kernels.len() + variables.len();
            let error = match self.build(kernels.clone(), variables.clone(), compile) {
                Err(error) if guesses > 0 && error.kind() == ErrorKind::Compile => error,
                outcome => return outcome,
            };
            let errors = error.diagnostics().iter().filter(|it| it.is_error());
            let parts = errors.flat_map(Diagnostic::parts);
            let named: HashSet<_> = parts.flat_map(|part| words(&part.text)).collect();
            let is_blameless = |name: &String| !named.contains(base_name(name));
            kernels.retain(is_blameless);
            variables.retain(is_blameless);
            if !may_guess_again || kernels.len() + variables.len() == guesses {
                break;
            }
        }
        self.build(Vec::new(), Vec::new(), compile)
    }

    /// One kernel that needs what the back end lacks does not keep the others from running. Each is
    /// then compiled, or refused, when it is first launched.
    fn build_part(&mut self, compile: &mut impl Compile) -> Option<()> {
        Arc::make_mut(&mut self.unit).is_partial = true;
        let plain = self.unit.declarations().plain_kernels();
        let has_others = self.unit.declarations().kernel_names().count() > plain.len();
        let mut choices = plain
            .into_iter()
            .map(|kernel| vec![kernel])
            .chain(has_others.then(Vec::new));
        choices.find_map(|kernels| self.build(kernels, Vec::new(), compile).ok())
    }

    /// Looks up a variable and its number, building the module again if this is its first use.
    pub fn variable(
        &mut self,
        name: &str,
        mut compile: impl Compile,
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
                return Err(unknown);
            }
            let variables = known.iter().cloned().chain([name.to_owned()]).collect();
            match self.build(self.kernel_names(), variables, &mut compile) {
                Err(error) if error.is_mistake() => return Err(unknown),
                outcome => outcome?,
            }
        }
        Ok((number, &self.variables[number]))
    }

    /// Builds the module again if its probes do not note what is now wanted.
    pub fn set_probe_options(
        &mut self,
        probe_options: ProbeOptions,
        mut compile: impl Compile,
    ) -> Result<()> {
        let earlier = std::mem::replace(&mut self.probe_options, probe_options);
        if earlier == probe_options {
            return Ok(());
        }
        let built = self.build(
            self.kernel_names(),
            self.unit.variables.clone(),
            &mut compile,
        );
        built.inspect_err(|_| self.probe_options = earlier)
    }

    fn kernel_names(&self) -> Vec<String> {
        self.kernels.iter().map(|k| k.name.clone()).collect()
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
        if !is_name(name) || self.unit.declarations().is_device_function(name) {
            return Err(self.unknown(name));
        }
        let (mut names, variables) = (self.kernel_names(), self.unit.variables.clone());
        names.push(name.to_owned());
        self.build(names, variables, &mut compile).map_err(|error| {
            let is_defined = self.unit.declarations().parameters(name).is_some();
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

    fn report_declined(&mut self, declined: Error) -> Result<()> {
        if settings::STRICT.switch()? == Some(true) {
            return Err(declined.within("BRANCHSTAT_STRICT is set"));
        }
        if !std::mem::replace(&mut self.has_warned, true) {
            notice::warn(format_args!("{declined}. Its counts are still exact."));
        }
        Ok(())
    }

    fn unknown(&self, name: &str) -> Error {
        let (file, kernels) = (
            self.unit.name(),
            listed(self.unit.declarations().kernel_names()),
        );
        invalid!("{file} has no kernel `{name}`. Its kernels: {kernels}")
    }

    fn build(
        &mut self,
        names: Vec<String>,
        variables: Vec<String>,
        compile: &mut impl Compile,
    ) -> Result<()> {
        let mut unit = TranslationUnit::clone(&self.unit);
        unit.variables = variables;
        let attempt = |units: &[TranslationUnit]| {
            let mut detailed = units[0].clone();
            detailed.defines.extend(self.probe_options.defines());
            compile(&Arc::new(detailed), names.clone())
        };
        let units = std::slice::from_mut(&mut unit);
        let interface = compile_withdrawing_probes(units, |file| file.name.as_ref(), attempt)?;
        if let Some(declined) = interface.declined {
            self.report_declined(declined)?;
        }
        unit.compiled_with = interface.environment;
        (self.unit, self.variables) = (Arc::new(unit), interface.variables);
        let (mut sites, mut warps, mut witness_probes) = (Vec::new(), Vec::new(), Vec::new());
        for (position, place) in interface.probe_ids.iter().enumerate() {
            let site = Site::decode(&Role::probe_of(place), &self.unit)?;
            match Role::of(place) {
                Role::Counts => sites.push((site, position)),
                Role::Warps => warps.push((site.name, position)),
                Role::WitnessSlot(keeper) => {
                    let names = site.value_names(&self.unit, keeper.values());
                    witness_probes.push(WitnessProbe {
                        position,
                        site: site.name,
                        slot: keeper,
                        names,
                    });
                }
            }
        }
        let (warps, witness_probes): (Arc<[_]>, Arc<[_]>) = (warps.into(), witness_probes.into());
        sites.sort_by(|(a, _), (b, _)| (&a.location, &a.name).cmp(&(&b.location, &b.name)));
        let sites: Arc<[_]> = sites.into();

        self.has_variables = interface.has_variables;
        let kernels = names.into_iter().zip(interface.kernels).enumerate();
        let kernels = kernels.map(|(number, (name, prototype))| Kernel {
            declaration: format!(
                "{name}{}",
                self.unit.declarations().parameters(&name).unwrap_or("")
            ),
            uses_dynamic_shared: self.unit.declarations().uses_dynamic_shared(&name),
            unit: self.unit.clone(),
            sites: sites.clone(),
            warps: warps.clone(),
            witness_probes: witness_probes.clone(),
            slot_words: 2 * interface.probe_ids.len(),
            name,
            number,
            prototype,
        });
        self.kernels = kernels.map(Arc::new).collect();

        let mut first_places = HashMap::new();
        for (site, _) in sites.iter() {
            site.check_adds_to(first_places.entry(&site.name).or_insert(site))?;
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
