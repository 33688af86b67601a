//! Text in and text out. Each `.ptx` file here is what NVRTC 12.0 makes of the `.cu` file beside it,
//! and a test in `crates/device/src/gpu/compiler` keeps that true.

mod damage;
mod resident;

use super::*;

fn stored(name: &str) -> String {
    std::fs::read_to_string(format!("src/tests/{name}.ptx")).unwrap()
}

const KERNEL: KernelSpec = KernelSpec {
    symbol: "k",
    parameters: &[],
    max_registers: None,
};

fn try_lower(ptx: &str) -> Result<Lowered, Declined> {
    let options = PassOptions {
        kernels: &[KERNEL],
        architecture: 90,
        variables: &[],
        allocator: None,
        may_fuse: true,
    };
    lower(ptx, &options)
}

fn lowered(ptx: &str) -> (String, Counting) {
    let mut lowered = try_lower(ptx).unwrap();
    assert!(!lowered.ptx.contains(abi::MARKER));
    (lowered.ptx, lowered.kernels.remove(0))
}

/// A stored input with more code before its first marker.
fn with_code(name: &str, code: &str) -> String {
    stored(name).replacen(abi::MARKER, &format!("{code}\n{}", abi::MARKER), 1)
}

/// Each term as its word, its counter and its weight.
fn terms(counting: &Counting) -> Vec<(usize, Option<usize>, i64)> {
    let terms = counting.terms.iter();
    Vec::from_iter(terms.map(|term| (term.word, term.counter, term.weight)))
}

fn portable_reasons(ptx: &str) -> Vec<Declined> {
    let portable = lowered(ptx).1.declines.portable;
    Vec::from_iter(portable.into_iter().map(|(_, reason)| reason))
}

#[test]
fn a_plain_branch_counts_its_hits_and_its_visits_are_the_threads() {
    let (ptx, counting) = lowered(&stored("branch"));
    assert_eq!(terms(&counting), [(0, Some(0), 1), (1, None, 1)]);
    assert_eq!((counting.flushed, counting.takes_slot), (1, true));
    assert_eq!(counting.declines, Declines::default());
    assert!(ptx.contains(&format!(".entry {}(", counting.batched.unwrap())));
}

#[test]
fn a_loop_with_no_bound_counts_its_trips_and_flushes_on_the_way() {
    let (ptx, counting) = lowered(&stored("loop"));
    assert_eq!(terms(&counting), [(0, Some(1), 1), (1, Some(0), 1)]);
    assert_eq!(counting.declines, Declines::default());
    assert!(ptx.contains("$spill"));
}

#[test]
fn a_witness_is_captured_in_a_retraced_copy() {
    let (ptx, counting) = lowered(&stored("witness"));
    assert_eq!(counting.declines, Declines::default());
    assert_eq!((counting.flushed, counting.counters()), (1, 2));
    assert_eq!(counting.witness_words, 8 * (abi::RECORD_HEADER_WORDS + 1));
    let at = |text| ptx.find(text).unwrap();
    assert!(at("%saved_0") < at("st.global.f32"));
    assert!(at("st.global.f32") < at("call branchstat_append_8_f32"));
}

#[test]
fn a_function_hands_its_counts_back() {
    let (ptx, counting) = lowered(&stored("call"));
    assert_eq!(terms(&counting), [(0, Some(0), 1), (1, None, 2)]);
    assert_eq!(counting.declines, Declines::default());
    assert!(ptx.contains("st.param.b32 [func_retval0+4], %packed0;"));
}

#[test]
fn only_the_recursive_function_has_the_portable_probe() {
    let input = stored("recursion");
    let (_, counting) = lowered(&input);
    let is_leaf = |probe: &ProbeSymbol| {
        probe
            .symbol
            .contains(&u32::from_le_bytes(*b"leaf").to_string())
    };
    let leaf = Globals::of(&input).probes.iter().position(is_leaf).unwrap();
    assert_eq!(counting.declines.portable, [(leaf, Declined::Recursion)]);
    assert_eq!(counting.declines.batching, Some(Declined::PortableProbe));
    assert_eq!((counting.flushed, counting.counters()), (1, 3));
    assert!(counting.needs.may_recurse && counting.batched.is_none());
}

#[test]
fn a_declined_function_has_its_reason() {
    for (name, code, reason) in [
        ("branch", "brx.idx %r1, targets;", Declined::JumpTable),
        (
            "branch",
            "{ again: @%p1 bra again; }",
            Declined::InlineBranch,
        ),
        ("call", "@%p1 exit;", Declined::ExitInCall),
        (
            "call",
            "{ call %rd1, (), prototype; }",
            Declined::FunctionPointer,
        ),
    ] {
        assert_eq!(portable_reasons(&with_code(name, code)), [reason], "{code}");
    }
    let looping = with_code("call", "again:").replacen("st.param", "@%p1 bra again; st.param", 1);
    assert_eq!(portable_reasons(&looping), [Declined::LoopInCall]);
    let barriers = "@%p1 ret; bar.sync 0;".repeat(20);
    assert_eq!(
        portable_reasons(&with_code("branch", &barriers)),
        [Declined::TooManyExits]
    );

    let branch = stored("branch");
    let marker = branch
        .lines()
        .find(|own| own.contains(abi::MARKER))
        .unwrap();
    let visits = format!("{marker}\n").repeat(2100);
    assert_eq!(
        portable_reasons(&with_code("branch", &visits)),
        [Declined::CounterOverflow]
    );
    let skippable = |at| format!("@%p1 bra past{at};\n{marker}\npast{at}:");
    let blocks = String::from_iter((0..260).map(skippable));
    assert_eq!(
        portable_reasons(&with_code("branch", &blocks)),
        [Declined::TooManyCounters]
    );
}

#[test]
fn a_callee_takes_the_reason_of_a_declined_caller() {
    let input = stored("call").replacen("ld.param.u64", "brx.idx %r1, targets; ld.param.u64", 1);
    assert_eq!(portable_reasons(&input), [Declined::JumpTable]);
}

#[test]
fn a_kernel_that_is_not_batched_or_retraced_has_its_reason() {
    let declines = |ptx: &str| lowered(ptx).1.declines;
    let clusters = with_code("branch", "mov.u32 %r1, %cluster_ctarank;");
    assert_eq!(declines(&clusters).batching, Some(Declined::GridUse));
    let guarded = with_code("branch", "@%p1 ld.param.u64 %rd1, [k_param_0];");
    assert_eq!(
        declines(&guarded).batching,
        Some(Declined::UnusualParameter)
    );
    let vectors = with_code("witness", ".reg .v2 .u32 pair;");
    assert_eq!(
        declines(&vectors).retracing,
        Some(Declined::UnusualInstruction)
    );
    let mixed = declines(&stored("mixed"));
    assert_eq!(
        [mixed.batching, mixed.retracing],
        [Some(Declined::CaptureInCall); 2]
    );
}

#[test]
fn comments_and_source_lines_change_no_count() {
    let code = ".loc 1 4 2\nmov.u32 %r1, /* a; comment */ 0; // another";
    let (ptx, counting) = lowered(&with_code("branch", code));
    assert_eq!(terms(&counting), terms(&lowered(&stored("branch")).1));
    assert_eq!(counting.declines, Declines::default());
    assert!(ptx.contains("\t.loc 1 4 2\n"));
}

#[test]
fn a_declined_module_has_its_reason() {
    let branch = stored("branch");
    let declaration = branch
        .lines()
        .find(|own| own.contains("8counters"))
        .unwrap();
    for (input, reason) in [
        (
            with_code("branch", "// branchstat 1 %r1"),
            Declined::UnreadablePtx,
        ),
        (
            branch.replace(".entry k(", ".entry other("),
            Declined::UnreadablePtx,
        ),
        (format!("{branch}{declaration}\n"), Declined::KeyCollision),
    ] {
        assert_eq!(try_lower(&input).err(), Some(reason));
    }
}

/// The page has the source, the input and the output, in that order. `...` stands for any text.
#[test]
fn the_manual_shows_what_the_pass_really_does() {
    let page = std::fs::read_to_string("../../docs/internals.md").unwrap();
    assert!(page.contains(include_str!("branch.cu")));
    let blocks = page.split("```ptx\n").skip(1);
    let blocks = Vec::from_iter(blocks.map(|rest| rest.split("```").next().unwrap()));
    let real = [stored("branch"), lowered(&stored("branch")).0];
    assert_eq!(blocks.len(), real.len());
    let squeezed = |text: &str| Vec::from_iter(text.split_whitespace()).join(" ");
    for (block, real) in blocks.iter().zip(real) {
        let real = squeezed(&real);
        let mut rest = real.as_str();
        // The page's own remarks follow `//` after some code.
        let code = block.lines().map(|line| line.split("  //").next().unwrap());
        for part in Vec::from_iter(code).join("\n").split("...").map(squeezed) {
            let found = rest.split_once(&part);
            rest = found
                .unwrap_or_else(|| panic!("`{part}` is not next in: {rest}"))
                .1;
        }
    }
}
