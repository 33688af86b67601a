//! Keeps probes from taking the registers that a launch needs.

use std::collections::HashMap;

use branchstat_device::registers_for;
use branchstat_ptx::resident::Sensitive;

/// A number of registers for each kernel, by its symbol.
pub(crate) type Registers = HashMap<String, u32>;

/// What `ptxas -v` says that each kernel uses.
pub(crate) fn reported(log: &str) -> Registers {
    let reports = log.split("Compiling entry function '").skip(1);
    let read = |report: &str| {
        let (symbol, rest) = report.split_once('\'')?;
        let used = rest.split_once(": Used ")?.1.split(' ').next()?;
        Some((symbol.to_owned(), used.parse().ok()?))
    };
    reports.filter_map(read).collect()
}

/// The most registers with which a kernel can be launched in every way that it can with `plain`.
pub(crate) fn allowance(kernel: &Sensitive, plain: u32) -> u32 {
    // Registers are given out by eights, and up to 32 they never limit the resident threads.
    let given = plain.next_multiple_of(8).max(32);
    match kernel.is_cooperative {
        true => given.min(255),
        false => registers_for(128 * (512 / given).min(8)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kernel_keeps_its_largest_block_and_a_cooperative_one_its_largest_grid() {
        let allowed = |is_cooperative, plain| {
            let symbol = String::new();
            allowance(
                &Sensitive {
                    symbol,
                    is_cooperative,
                },
                plain,
            )
        };
        assert_eq!(
            [0, 56, 64, 65, 73, 97, 129, 255].map(|it| allowed(false, it)),
            [64, 64, 64, 72, 80, 128, 168, 255]
        );
        assert_eq!(
            [10, 33, 40, 255].map(|it| allowed(true, it)),
            [32, 40, 40, 255]
        );
    }
}
