//! Puts memory back as another process had it, but for the addresses that it holds.

/// Where both back ends keep their memory.
const ADDRESSES: std::ops::Range<u64> = 1 << 44..1 << 48;
/// Buffers and what `new` makes are aligned to this, so an address that has moved keeps its remainder.
const ALIGNMENT: u64 = 16;

/// `earlier`, with the addresses of `present`, which the same commands have made in this process.
///
/// Integers in pairs can look like addresses. But where a race has put those in another order, they
/// do not all keep their remainders.
pub(super) fn with_present_addresses(earlier: &[u8], present: &[u8]) -> Vec<u8> {
    let word = u64::from_ne_bytes;
    let pairs = earlier.as_chunks().0.iter().zip(present.as_chunks().0);
    let moved = pairs
        .map(|(&old, &new)| (word(old), word(new)))
        .enumerate()
        .filter(|(_, (old, new))| old != new && ADDRESSES.contains(old) && ADDRESSES.contains(new));
    let mut merged = earlier.to_vec();
    if moved
        .clone()
        .all(|(_, (old, new))| old % ALIGNMENT == new % ALIGNMENT)
    {
        for (position, (_, new)) in moved {
            merged.as_chunks_mut().0[position] = new.to_ne_bytes();
        }
    }
    merged
}

#[cfg(test)]
mod tests {
    use super::*;

    fn merged(earlier: &[u64], present: &[u64]) -> Vec<u64> {
        let (earlier, present) = (bytemuck::cast_slice(earlier), bytemuck::cast_slice(present));
        bytemuck::pod_collect_to_vec(&with_present_addresses(earlier, present))
    }

    #[test]
    fn addresses_move_and_data_is_put_back() {
        let (old, new) = (0x7f12_3400_0110, 0x7e99_0000_0210);
        assert_eq!(merged(&[old, 5], &[new, 6]), [new, 5]);
    }

    #[test]
    fn shuffled_indices_are_not_taken_for_addresses() {
        let pair = |low: u64, high: u64| high << 32 | low;
        let earlier = [pair(256, 20_000), pair(3, 20_001)];
        let present = [pair(512, 20_001), pair(256, 20_000)];
        assert_eq!(merged(&earlier, &present), earlier);
    }
}
