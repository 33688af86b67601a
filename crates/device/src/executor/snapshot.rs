//! Carries the contents of a buffer or a variable over to a new worker.
//!
//! Buffers keep their addresses there, so bytes are put back as they were. A module cannot keep its
//! address. A word that points into one is changed only if the new worker, by doing the same
//! launches, has stored the address of that very byte of its own module.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};

use branchstat_base::{Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};

use crate::backend::Region;
use crate::protocol::Id;

const WORD: usize = size_of::<u64>();

/// A module or a buffer, and a position among its regions.
pub(crate) type Part = (Id, usize);

#[derive(Debug, Serialize, Deserialize)]
pub struct Snapshot {
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
    /// The words that point into memory that will move, unless they are data that only look so.
    pub addresses: Vec<StoredAddress>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct StoredAddress {
    word: usize,
    pub(crate) target: Part,
    offset: u64,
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

    pub fn snapshot(&self, bytes: Vec<u8>) -> Snapshot {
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
        Snapshot {
            addresses: addresses.collect(),
            bytes,
        }
    }

    /// The snapshot's bytes for this process. `repeated` reads what the same launches have left here.
    pub fn translate<'a>(
        &self,
        snapshot: &'a Snapshot,
        repeated: impl FnOnce() -> Result<Vec<u8>>,
    ) -> Result<Cow<'a, [u8]>> {
        if snapshot.addresses.is_empty() {
            return Ok(Cow::Borrowed(&snapshot.bytes));
        }
        let repeated = repeated()?;
        let moved = |address: &StoredAddress| {
            Some(self.regions.get(&address.target)?.address + address.offset)
        };
        // A race may have stored them in another order.
        let mut unconfirmed = HashSet::<_>::from_iter(snapshot.addresses.iter().filter_map(moved));
        words(&repeated).for_each(|value| _ = unconfirmed.remove(&value));

        let mut bytes = snapshot.bytes.clone();
        for address in &snapshot.addresses {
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
        let snapshot = module(OLD).snapshot(bytemuck::cast_slice(earlier).to_vec());
        let bytes =
            module(NEW).translate(&snapshot, || Ok(bytemuck::cast_slice(repeated).to_vec()))?;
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
