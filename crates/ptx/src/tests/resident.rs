//! The same inputs, lowered for a program that launches them itself.

use std::collections::HashMap;

use super::{lowered, stored};
use crate::resident::{Options, Resident, lower};
use crate::{Declined, abi};

fn resident(ptx: &str, portable: Option<Declined>) -> Resident {
    let options = Options {
        may_fuse: true,
        is_relocatable: false,
        portable,
    };
    lower(ptx, options).unwrap().unwrap()
}

fn parameters(ptx: &str) -> &str {
    let after_name = ptx.split_once(".entry k(").unwrap().1;
    after_name.split_once(')').unwrap().0
}

#[test]
fn a_kernel_keeps_its_parameters_and_counts_as_in_the_library() {
    for input in ["branch", "loop", "call", "witness"].map(stored) {
        let own = resident(&input, None);
        let ptx = own.finish(b"", &HashMap::new());
        assert_eq!(parameters(&ptx), parameters(&input));
        assert!(!ptx.contains(abi::MARKER));
        assert_eq!(own.layout.slots[0].terms, lowered(&input).1.terms);
    }
}

#[test]
fn a_recursive_function_counts_in_a_slot_that_is_no_kernels() {
    let slots = resident(&stored("recursion"), None).layout.slots;
    let kernels = Vec::from_iter(slots.iter().map(|slot| slot.kernel.as_deref()));
    assert_eq!(kernels, [Some("k"), None]);
    assert_eq!(slots[0].shared.len(), 1);
}

#[test]
fn the_reason_for_the_portable_probe_is_in_the_layout() {
    let own = resident(&stored("branch"), Some(Declined::OutputRejected));
    let portable = &own.layout.slots[0].declines.portable;
    assert_eq!(portable[..], [(0, Declined::OutputRejected)]);
}

#[test]
fn only_a_kernel_with_no_launch_bounds_needs_a_limit_on_its_registers() {
    let branch = stored("branch");
    let free = resident(&branch, None);
    assert_eq!(free.sensitive[0].symbol, "k");
    let caps = HashMap::from([("k".to_owned(), 64)]);
    assert!(free.finish(b"", &caps).contains(".maxnreg 64"));
    let bounded = branch.replacen(")\n{", ")\n.maxntid 128, 1, 1\n{", 1);
    assert!(resident(&bounded, None).sensitive.is_empty());
}
