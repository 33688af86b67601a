//! A module's variables: setting them back after a run, and keeping their values when
//! the module is built again for a new template instance.

use std::collections::BTreeMap;

use super::backend::{Backend, Region};
use crate::Result;

pub(super) struct Variables(BTreeMap<String, Variable>);

struct Variable {
    live: Region,
    /// Its value when the experiment began.
    saved: Region,
    /// A hash of its value when the module was loaded.
    initial: blake3::Hash,
}

impl Variables {
    pub fn new(backend: &mut impl Backend, regions: &[(String, Region)]) -> Result<Self> {
        let mut variables = BTreeMap::new();
        for &(ref symbol, live) in regions {
            let variable = Variable {
                live,
                saved: backend.allocate(live.bytes)?,
                initial: blake3::hash(&backend.read(live)?),
            };
            backend.copy(live, variable.saved)?;
            variables.insert(symbol.clone(), variable);
        }
        Ok(Self(variables))
    }

    /// Where they are, in an order that every build of one program gives.
    pub fn regions(&self) -> Vec<Region> {
        self.0.values().map(|variable| variable.live).collect()
    }

    pub fn save(&self, backend: &mut impl Backend) -> Result<()> {
        self.0
            .values()
            .try_for_each(|v| backend.copy(v.live, v.saved))
    }

    pub fn restore(&self, backend: &mut impl Backend) -> Result<()> {
        self.0
            .values()
            .try_for_each(|v| backend.copy(v.saved, v.live))
    }

    /// Takes over what was changed in an earlier build. Unchanged variables keep their own
    /// initial values, which may be addresses in this build.
    pub fn inherit(&self, backend: &mut impl Backend, earlier: &Self) -> Result<()> {
        for (symbol, new) in &self.0 {
            let same = |old: &&Variable| old.live.bytes == new.live.bytes;
            let Some(old) = earlier.0.get(symbol).filter(same) else {
                continue;
            };
            for (from, to) in [(old.live, new.live), (old.saved, new.saved)] {
                if blake3::hash(&backend.read(from)?) != old.initial {
                    backend.copy(from, to)?;
                }
            }
        }
        Ok(())
    }

    pub fn free(self, backend: &mut impl Backend) {
        self.0.into_values().for_each(|v| backend.free(v.saved));
    }
}
