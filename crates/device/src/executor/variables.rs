//! A module's variables: setting them back after a run, and keeping their values when
//! the module is built again as for a new template instance.

use std::collections::{BTreeMap, HashSet};

use branchstat_base::{Result, invalid};

use super::backup::Movable;
use crate::backend::{Backend, Region};

pub(crate) struct Variables {
    by_symbol: BTreeMap<String, Variable>,
    /// Whether nothing outside runs has changed them since they were last saved.
    pub is_saved: bool,
}

struct Variable {
    live: Region,
    /// Its value between runs.
    saved: Region,
    /// A hash of its value when the module was loaded.
    initial: blake3::Hash,
    /// Where earlier builds have it, if a kernel may have stored an address there.
    aliases: Vec<Region>,
}

impl Variables {
    pub fn new(backend: &mut impl Backend, regions: &[(String, Region)]) -> Result<Self> {
        let mut by_symbol = BTreeMap::new();
        for &(ref symbol, live) in regions {
            let variable = Variable {
                live,
                saved: backend.allocate(live.bytes)?,
                initial: blake3::hash(&backend.read(live)?),
                aliases: Vec::new(),
            };
            backend.copy(live, variable.saved)?;
            by_symbol.insert(symbol.clone(), variable);
        }
        Ok(Self {
            by_symbol,
            is_saved: false,
        })
    }

    /// Where the variables are, in an order that every build of one source gives.
    pub fn regions(&self) -> Vec<Region> {
        self.by_symbol
            .values()
            .map(|variable| variable.live)
            .collect()
    }

    pub fn save(&mut self, backend: &mut impl Backend) -> Result<()> {
        for variable in self.by_symbol.values().filter(|_| !self.is_saved) {
            backend.copy(variable.live, variable.saved)?;
        }
        self.is_saved = true;
        Ok(())
    }

    pub fn restore(&self, backend: &mut impl Backend) -> Result<()> {
        let mut variables = self.by_symbol.values();
        variables.try_for_each(|variable| backend.copy(variable.saved, variable.live))
    }

    /// Takes over what was changed in an earlier build. Unchanged variables keep their own
    /// initial values, which may be addresses in this build. `outputs` are the buffers that the
    /// earlier build's kernels have written to.
    pub fn inherit(
        &mut self,
        backend: &mut impl Backend,
        earlier: &Self,
        outputs: &[Region],
    ) -> Result<()> {
        let addressed = earlier.addressed(backend, outputs)?;
        for (number, (symbol, old)) in earlier.by_symbol.iter().enumerate() {
            let same = |new: &&mut Variable| old.live.bytes == new.live.bytes;
            let Some(new) = self.by_symbol.get_mut(symbol).filter(same) else {
                continue;
            };
            for (from, to) in [(old.live, new.live), (old.saved, new.saved)] {
                if blake3::hash(&backend.read(from)?) != old.initial {
                    backend.copy(from, to)?;
                }
            }
            new.aliases.clone_from(&old.aliases);
            new.aliases
                .extend(addressed.contains(&number).then_some(old.live));
        }
        Ok(())
    }

    /// The positions of the variables that a word in `outputs`, or in a changed variable, points into.
    fn addressed(&self, backend: &mut impl Backend, outputs: &[Region]) -> Result<HashSet<usize>> {
        let parts = (0..).map(|position| (0, position));
        let targets = Movable::new(parts.zip(self.regions()).collect());
        let variables = self
            .by_symbol
            .values()
            .map(|own| (own.live, Some(own.initial)));
        let outputs = outputs.iter().filter(|_| !self.by_symbol.is_empty());
        let mut addressed = HashSet::new();
        for (region, initial) in variables.chain(outputs.map(|&own| (own, None))) {
            let bytes = backend.read(region)?;
            if initial.is_none_or(|initial| initial != blake3::hash(&bytes)) {
                let addresses = targets.back_up(bytes).addresses;
                addressed.extend(addresses.iter().map(|address| address.target.1));
            }
        }
        Ok(addressed)
    }

    /// Has a launch find the same values through a variable's old addresses as by its name. The two
    /// cannot be kept equal while a kernel runs, so a launch that changes either is refused.
    pub fn with_aliases<B: Backend, T>(
        &self,
        backend: &mut B,
        launch: impl FnOnce(&mut B) -> Result<T>,
    ) -> Result<T> {
        let variables = self.by_symbol.iter();
        let aliases = variables
            .flat_map(|(name, own)| own.aliases.iter().map(move |&at| (name, own.live, at)));
        aliases
            .clone()
            .try_for_each(|(_, live, alias)| backend.copy(live, alias))?;
        let outcome = launch(backend)?;
        for (symbol, live, alias) in aliases {
            if backend.read(live)? != backend.read(alias)? {
                return Err(invalid!(
                    "a kernel changed the variable `{symbol}`, whose address was stored before its \
                     module was compiled again for a template, a replay, witnesses or divergence. \
                     Keep that data in a buffer"
                ));
            }
        }
        Ok(outcome)
    }

    pub fn free(self, backend: &mut impl Backend) {
        self.by_symbol
            .into_values()
            .for_each(|v| backend.free(v.saved));
    }
}
