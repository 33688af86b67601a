//! Carries the contents of a buffer or a variable over to a new worker.
//!
//! Buffers keep their addresses there, so bytes are put back as they were. A module cannot keep its
//! address. A word that points into one is changed only if the new worker, by doing the same
//! launches, has stored the address of that very byte of its own module.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};

use branchstat_base::{Error, ErrorKind, Result};

use super::Executor;
use crate::backend::{Backend, Fill, Region};
use crate::protocol::{Backup, Id, Part, Placement, StoredAddress};

const WORD: usize = size_of::<u64>();

impl<B: Backend> Executor<B> {
    pub(super) fn back_up(&mut self, id: Id) -> Result<Vec<Backup>> {
        let (movable, regions) = (self.movable(), self.regions_of(id)?.into_iter());
        let parts = regions.map(|region| Ok(movable.back_up(self.backend.read(region)?)));
        parts.collect()
    }

    pub(super) fn reinstate(&mut self, id: Id, parts: &[Backup]) -> Result<()> {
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
        let modules = self.live.modules.iter().flat_map(|(&id, module)| {
            let builds = module.earlier.iter().chain([&module.build]);
            let regions = builds.flat_map(|build| &build.memory).enumerate();
            regions.map(move |(part, &region)| ((id, part), region))
        });
        let buffers = self.live.buffers.iter();
        let buffers = buffers.filter(|(_, own)| own.placement == Some(Placement::Anywhere));
        let buffers = buffers.map(|(&id, own)| ((id, 0), own.region));
        Movable::new(modules.chain(buffers).collect())
    }

    /// A buffer, or the variables of a module.
    fn regions_of(&self, id: Id) -> Result<Vec<Region>> {
        match self.live.modules.get(&id) {
            Some(module) => Ok(module.variables.regions()),
            None => Ok(vec![self.live.buffer(id)?]),
        }
    }
}

/// The memory that has another address in each process.
pub(crate) struct Movable {
    regions: BTreeMap<Part, Region>,
    parts_by_address: BTreeMap<u64, Part>,
}

impl Movable {
    pub fn new(regions: BTreeMap<Part, Region>) -> Self {
        let parts = regions.iter().map(|(&part, region)| (region.address, part));
        Self {
            parts_by_address: parts.collect(),
            regions,
        }
    }

    pub fn back_up(&self, bytes: Vec<u8>) -> Backup {
        let starts = self.regions.values().map(|own| own.address);
        let ends = self
            .regions
            .values()
            .map(|own| own.address + own.bytes as u64);
        let span = starts.min().unwrap_or(u64::MAX)..=ends.max().unwrap_or(0);
        let near = words(&bytes)
            .enumerate()
            .filter(|(_, value)| span.contains(value));
        let addresses = near.filter_map(|(word, value)| {
            let (start, &target) = self.parts_by_address.range(..=value).next_back()?;
            let offset = value - start;
            // An address may be one past the end.
            (offset <= self.regions[&target].bytes as u64).then_some(StoredAddress {
                word,
                target,
                offset,
            })
        });
        Backup {
            addresses: addresses.collect(),
            bytes,
        }
    }

    /// The backup's bytes for this process. `repeated` reads what the same launches have left here.
    pub fn translate<'a>(
        &self,
        backup: &'a Backup,
        repeated: impl FnOnce() -> Result<Vec<u8>>,
    ) -> Result<Cow<'a, [u8]>> {
        if backup.addresses.is_empty() {
            return Ok(Cow::Borrowed(&backup.bytes));
        }
        let repeated = repeated()?;
        let moved = |address: &StoredAddress| {
            Some(self.regions.get(&address.target)?.address + address.offset)
        };
        // A race may have stored them in another order.
        let mut unconfirmed = HashSet::<_>::from_iter(backup.addresses.iter().filter_map(moved));
        words(&repeated).for_each(|value| _ = unconfirmed.remove(&value));

        let mut bytes = backup.bytes.clone();
        for address in &backup.addresses {
            let word = &mut bytes.as_chunks_mut::<WORD>().0[address.word];
            match moved(address) {
                _ if repeated.as_chunks().0.get(address.word) == Some(word) => {}
                Some(moved) if !unconfirmed.contains(&moved) => *word = moved.to_ne_bytes(),
                _ => return Err(unrepeatable()),
            }
        }
        Ok(Cow::Owned(bytes))
    }
}

fn words(bytes: &[u8]) -> impl Iterator<Item = u64> {
    bytes
        .as_chunks()
        .0
        .iter()
        .map(|&word| u64::from_ne_bytes(word))
}

fn unrepeatable() -> Error {
    let message = "a launch before the experiment stored the address of a variable or a function, \
        and did not store it when it was done again. Store an index in its place, or make that \
        launch in each run";
    Error::new(ErrorKind::Unavailable, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    const OLD: u64 = 0x7f12_3400_0100;
    const NEW: u64 = 0x7e99_0000_0200;

    fn translated(earlier: &[u64], repeated: &[u64]) -> Result<Vec<u64>> {
        let module = |address| Movable::new([((1, 0), Region { address, bytes: 64 })].into());
        let backup = module(OLD).back_up(bytemuck::cast_slice(earlier).to_vec());
        let bytes =
            module(NEW).translate(&backup, || Ok(bytemuck::cast_slice(repeated).to_vec()))?;
        Ok(bytemuck::pod_collect_to_vec(&bytes))
    }

    #[test]
    fn addresses_move_in_any_order_and_racy_data_is_put_back() -> Result<()> {
        let (pair, other_pair) = (20_000 << 32 | 256, 20_001 << 32 | 512);
        let earlier = [OLD + 8, pair, OLD + 64, 3];
        let repeated = [NEW + 64, other_pair, NEW + 8, 4];
        assert_eq!(
            translated(&earlier, &repeated)?,
            [NEW + 8, pair, NEW + 64, 3]
        );
        Ok(())
    }

    #[test]
    fn data_that_looks_like_an_address_is_kept_or_refused() -> Result<()> {
        assert_eq!(translated(&[OLD, OLD], &[OLD, NEW])?, [OLD, NEW]);
        assert!(translated(&[OLD + 8], &[NEW + 16]).is_err());
        Ok(())
    }
}
