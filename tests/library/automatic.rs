//! Automatic probes, in a file that has none of its own.

use branchstat::prelude::*;

use crate::support::*;

on_both!(
    each_kind_counts_what_it_says,
    probes_change_no_result,
    a_whole_number_over_zero_is_a_hit,
);

pub const PROGRAM: &str = "tests/kernels/unedited/program.cu";
pub const INPUT: [f32; 6] = [-4., 0., 1., 4., 9., f32::NAN];

fn counts_with(device: &Device, source: Source) -> branchstat::Result<DataFrame> {
    let (x, out) = (device.upload(&INPUT)?, device.zeros::<f32>(6)?);
    device.launch(&device.load(source)?, "demo::kinds", (1, 8), (&x, &out, 6))
}

fn each_kind_counts_what_it_says(device: &Device) -> Outcome {
    let counts = counts_with(device, Source::file(PROGRAM).auto(Auto::all()))?;
    let expected = [
        ("if (i >= n)", 2, 8),
        ("if (value < 0)", 1, 6),
        ("x[i] < 2 ?", 3, 6),
        // A NaN that comes in is not born here.
        ("SQUARE_ROOT(x[i])", 1, 6),
        ("kScale / x[i]", 1, 6),
        ("ratio /= root - 1", 1, 6),
        ("fminf(value, 3.f)", 4, 6),
        ("if (value > kLargest / n)", 0, 0),
    ];
    for (text, hits, visits) in expected {
        let site = format!("program.cu:demo::kinds: {text}");
        assert_eq!(tally(&counts, &site), (hits, Some(visits)), "{text}");
    }
    Ok(())
}

fn probes_change_no_result(device: &Device) -> Outcome {
    for source in [
        Source::file(PROGRAM),
        Source::file(PROGRAM).auto(Auto::all()),
    ] {
        let out = device.zeros::<f32>(10)?;
        device.launch(&device.load(source)?, "demo::awkward", 1, (&out, 0))?;
        let mut out = device.read(&out)?;
        // C++ leaves the order of this sum open.
        assert!([32., 33.].contains(&out.remove(8)));
        assert_eq!(out, [8., 9., 12., 5., 12., 4., 1., 6., 1.]);
    }
    Ok(())
}

fn a_whole_number_over_zero_is_a_hit(device: &Device) -> Outcome {
    let module = device.load(Source::file(PROGRAM).auto(Auto::all()))?;
    let counts = device.launch(&module, "demo::by_zero", 3, (&device.zeros::<i32>(1)?, 0))?;
    for site in ["7 / zero", "7 % zero"] {
        let site = format!("program.cu:demo::by_zero: {site}");
        assert_eq!(tally(&counts, &site), (3, Some(3)));
    }
    Ok(())
}

#[test]
fn sites_are_chosen_by_kind_file_and_function() -> Outcome {
    let device = Device::cpu()?;
    let chosen = |auto| counts_with(&device, Source::file(PROGRAM).auto(auto));
    let clamps = chosen(Auto::all().kinds(["clamp"]).functions(["kinds"]))?;
    assert_eq!(
        texts(&clamps, "site"),
        ["program.cu:demo::kinds: fminf(value, 3.f)"]
    );
    let header = chosen(Auto::all().files(["helpers.h"]).kinds(["nonfinite"]))?;
    assert_eq!(
        texts(&header, "site"),
        [
            "helpers.h:Pair::operator: a / divisor",
            "helpers.h:Pair::operator: b / divisor"
        ]
    );
    assert_refused(
        chosen(Auto::all().kinds(["nan"])),
        &["`nan`", "`nonfinite`"],
    );
    assert_refused(
        chosen(Auto::all().files(["elpers.h"])),
        &["`elpers.h`", "`helpers.h`"],
    );
    assert_refused(
        chosen(Auto::all().functions(["main"])),
        &["`main`", "`demo::kinds`"],
    );
    Ok(())
}

#[test]
fn names_survive_edits_elsewhere_and_repeats_are_numbered() -> Outcome {
    let device = Device::cpu()?;
    let kernel = "__global__ void k(int* x) { if (*x) *x = 0; if (*x) *x = 1; }";
    for before in [
        "",
        "\n\n__device__ int other(int a) { if (a) return 1; return 0; }\n",
    ] {
        let module = device.load(Source::code(format!("{before}{kernel}")).auto(Auto::all()))?;
        let counts = device.launch(&module, "k", 1, &device.upload(&[1])?)?;
        assert_eq!(
            texts(&counts, "site"),
            ["code.cu:k: if (*x)", "code.cu:k: if (*x) #2"]
        );
        assert_eq!(integers(&counts, "hits"), [1, 0]);
    }
    Ok(())
}
