//! An experiment file's `[variables]`: the kernels' `__constant__` and `__device__` variables.

use branchstat_device::{ArgValue, RawBuffer};
use indexmap::IndexMap;
use serde::Deserialize;

use super::term::Term;
use crate::experiment::plan::Plan;
use crate::{Arg, Device, Module, Result, Sim};

#[derive(Debug, Default, Deserialize)]
#[serde(transparent)]
pub(super) struct Variables(IndexMap<String, Term>);

impl Variables {
    pub fn terms(&self) -> impl Iterator<Item = &Term> {
        self.0.values()
    }

    /// Writes those that are the same in every run, so that runs can be batched, and gives the rest.
    pub fn write_fixed<'a>(
        &self,
        device: &Device,
        module: &Module,
        plan: &Plan,
        shared: impl Fn(&str) -> Option<&'a RawBuffer>,
    ) -> Result<Self> {
        let fixed = |name: &str| {
            let value = plan
                .value(name, 0)
                .ok()
                .filter(|_| plan.manifest.fixed.contains_key(name));
            let number = value.and_then(|value| value.number()).map(ArgValue::Number);
            shared(name).map(ArgValue::Buffer).or(number).ok_or(())
        };
        let mut varying = IndexMap::new();
        for (name, term) in &self.0 {
            match term.with_names(&fixed) {
                Ok(value) => device.write_variable(module, name, Arg(value))?,
                Err(()) => _ = varying.insert(name.clone(), term.clone()),
            }
        }
        Ok(Self(varying))
    }

    pub fn write<'a>(
        &self,
        sim: &Sim,
        module: &Module,
        buffer: impl Fn(&str) -> Option<&'a RawBuffer>,
    ) -> Result<()> {
        self.0.iter().try_for_each(|(name, term)| {
            let value = term.given(sim, &buffer);
            let value =
                value.map_err(|error| error.within(format_args!("cannot write `{name}`")))?;
            sim.write_variable(module, name, Arg(value))
        })
    }
}
