//! Seeds. Stored results depend on these exact functions, so they never change.

/// The seed of an experiment that was given none, or of a named buffer within a run.
pub(super) fn of_name(name: &str) -> u64 {
    let hash = blake3::hash(name.as_bytes());
    u64::from_le_bytes(hash.as_bytes().as_chunks().0[0])
}

/// A run's seed. Its low half is a permutation of the run id, so no two runs share a seed even in
/// a kernel that takes only 32 bits.
pub(super) fn of_run(experiment: u64, run: u32) -> u64 {
    let key = mix64(experiment);
    let low = mix32(mix32(mix32(run ^ key as u32) ^ (key >> 32) as u32) ^ mix64(key) as u32);
    mix64(key ^ u64::from(low)) & !0xffff_ffff | u64::from(low)
}

/// One step of SplitMix64.
fn mix64(state: u64) -> u64 {
    let x = state.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let x = (x ^ x >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let x = (x ^ x >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ x >> 31
}

/// Each step can be undone, so distinct inputs give distinct outputs.
fn mix32(x: u32) -> u32 {
    let x = (x ^ x >> 16).wrapping_mul(0x7feb_352d);
    let x = (x ^ x >> 15).wrapping_mul(0x846c_a68b);
    x ^ x >> 16
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_of_a_million_runs_share_their_low_half() {
        let mut halves: Vec<_> = (0..1_000_000).map(|run| of_run(7, run) as u32).collect();
        halves.sort_unstable();
        halves.dedup();
        assert_eq!(halves.len(), 1_000_000);
    }

    #[test]
    fn neighbouring_experiments_share_no_runs() {
        let first: Vec<_> = (0..1000).map(|run| of_run(1, run) as u32).collect();
        assert!((0..1000).all(|run| !first.contains(&(of_run(2, run) as u32))));
    }
}
