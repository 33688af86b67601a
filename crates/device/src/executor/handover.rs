//! Reads what a new worker must be given, and gives it to one.

use branchstat_base::Result;

use super::snapshot::{Movable, Snapshot};
use super::{Executor, find};
use crate::backend::{Backend, Fill, Region};
use crate::protocol::{Id, Placement};

impl<B: Backend> Executor<B> {
    pub(super) fn snapshot(&mut self, id: Id) -> Result<Vec<Snapshot>> {
        let (movable, regions) = (self.movable(), self.regions_of(id)?.into_iter());
        let parts = regions.map(|region| Ok(movable.snapshot(self.backend.read(region)?)));
        parts.collect()
    }

    pub(super) fn reinstate(&mut self, id: Id, parts: &[Snapshot]) -> Result<()> {
        let (movable, regions) = (self.movable(), self.regions_of(id)?);
        let sizes = parts.iter().map(|part| part.bytes.len());
        if !sizes.eq(regions.iter().map(|region| region.bytes)) {
            return Err("a module has changed".into());
        }
        for (region, part) in regions.into_iter().zip(parts) {
            let bytes = movable.translate(part, || self.backend.read(region))?;
            self.backend.fill(&[(region, Fill::Bytes(&bytes))])?;
        }
        Ok(())
    }

    /// Every build of every module, and any buffer that could not be given a lasting address.
    fn movable(&self) -> Movable {
        let modules = self.modules.iter().flat_map(|(&id, module)| {
            let builds = module.earlier.iter().chain([&module.build]);
            let regions = builds.flat_map(|build| &build.memory).enumerate();
            regions.map(move |(part, &region)| ((id, part), region))
        });
        let buffers = self
            .shared
            .iter()
            .filter(|(_, own)| **own == Placement::Anywhere);
        let buffers = buffers.map(|(&id, _)| ((id, 0), self.buffers[&id]));
        Movable::new(modules.chain(buffers).collect())
    }

    /// A buffer, or the variables of a module.
    fn regions_of(&self, id: Id) -> Result<Vec<Region>> {
        match self.modules.get(&id) {
            Some(module) => Ok(module.variables.regions()),
            None => Ok(vec![*find(&self.buffers, id)?]),
        }
    }
}
