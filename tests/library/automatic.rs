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

#[test]
fn a_function_whose_name_begins_like_a_probe_is_probed() -> Outcome {
    let device = Device::cpu()?;
    let source = Source::code(
        "__device__ bool COUNT_IFS(int x) { return x > 2; }
         __global__ void k(int* x) { if (COUNT_IFS(*x)) *x = 0; }",
    );
    let module = device.load(source.auto(Auto::all()))?;
    let counts = device.launch(&module, "k", 1, (&device.upload(&[5])?,))?;
    assert_eq!(
        tally(&counts, "code.cu:k: if (COUNT_IFS(*x))"),
        (1, Some(1))
    );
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

    // A CPU's other fault of division is no hit, and no crash either.
    let text = "__global__ void k(long long* out, int a, long long wide, int b) {
        out[0] = a / b, out[1] = a % b, out[2] = wide /= b, out[3] = 1ll * a / b;
    }";
    let module = device.load(Source::code(text).auto(Auto::all()))?;
    let out = device.zeros::<i64>(4)?;
    assert_no_hits(&device.launch(&module, "k", 1, (&out, i32::MIN, i64::MIN, -1))?);
    assert_eq!(device.read(&out)?[3], 1 << 31);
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
    for before in ["", "\n\n__device__ int other(int a) { return a; }\n"] {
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

fn results_of(source: Source) -> branchstat::Result<Results> {
    let device = Device::cpu()?;
    let (module, x) = (
        device.load(source.auto(Auto::all()))?,
        device.upload(&INPUT)?,
    );
    Experiment::new("kinds").runs(2).run(&device, |sim| {
        sim.launch(
            &module,
            "demo::kinds",
            (1, 8),
            (&x, &sim.zeros::<f32>(6)?, 6),
        )
    })
}

#[test]
fn the_summary_ranks_sites_and_folds_the_dull_ones() -> Outcome {
    let results = results_of(Source::file(PROGRAM))?;
    let summary = results.summary()?;
    let ranked = texts(&summary, "site");
    let position = |text| ranked.iter().position(|site| site.ends_with(text)).unwrap();
    let order = [
        "kScale / x[i]",
        "if (value < 0)",
        "fminf(value, 3.f)",
        "x[i] < 2 ?",
        "if (n < 0)",
        "if (i >= n)",
        "kLargest / n",
    ];
    assert!(order.map(position).is_sorted(), "{ranked:#?}");

    let overview = results.overview()?;
    assert!(!overview.contains("kinds: if (i >= n)"), "{overview}");
    for remark in [
        "1 thread-index guard",
        "`program.cu:demo::kinds (32)`",
        "`program.cu:30`",
    ] {
        assert!(overview.contains(remark), "no {remark} in {overview}");
    }
    Ok(())
}

#[test]
fn a_guard_asks_only_where_a_thread_is() -> Outcome {
    let text = "__global__ void k(const int* x, int n, float limit) {
        const int i = blockIdx.x * blockDim.x + threadIdx.x, loaded = x[i];
        int found = 0;
        if (loaded) ++found;
        if (i < n - 1 && threadIdx.y == 0) return;
        for (int step = 16; step; step /= 2) if (i % 32 < step) return;
        if (i < loaded) return;
        if (i < found) return;
        if (i < limit) return;
        if (n > 3) return;
    }";
    let device = Device::cpu()?;
    let module = device.load(Source::code(text).auto(Auto::all()))?;
    let results = Experiment::new("guards").runs(1).run(&device, |sim| {
        sim.launch(&module, "k", 1, (&sim.zeros::<i32>(1)?, 1, 1))
    })?;
    let guards = results.sites().lazy().filter(col("guard")).collect()?;
    assert_eq!(integers(&guards, "line"), [5, 6]);
    Ok(())
}

#[test]
fn what_has_no_probe_is_listed_with_its_reason() -> Outcome {
    let scratch = Scratch::new();
    results_of(Source::file(PROGRAM))?.save(scratch.path("out"))?;
    let unprobed = Results::load(scratch.path("out"))?.unprobed()?.table();
    let listed: Vec<_> = texts(&unprobed, "text")
        .into_iter()
        .zip(texts(&unprobed, "reason"))
        .collect();
    let expected = [
        ("LARGER (ternary)", "inside a macro"),
        ("if (int copy = i)", "declares a variable"),
        ("next(state) * 8 / next(state)", "side effects"),
        ("i > zero ?", "directive"),
        ("Pair{6, 8} / (zero + 2.f)", "not plain numbers"),
    ];
    for (text, reason) in expected {
        assert!(
            listed
                .iter()
                .any(|row| row.0 == text && row.1.contains(reason)),
            "no {text} in {listed:#?}"
        );
    }
    assert!(listed.iter().all(|row| row.0 != "if (value < 0)"));
    Ok(())
}

#[test]
fn a_probe_that_does_not_compile_is_withdrawn() -> Outcome {
    let text = "struct Bits { unsigned low : 5; };
        __global__ void k(int* x) {
            Bits bits = {20};
            bits.low /= *x;
            if (*x == 4) *x = bits.low;
        }";
    let device = Device::cpu()?;
    let module = device.load(Source::code(text).auto(Auto::all()))?;
    let results = Experiment::new("bits").runs(1).run(&device, |sim| {
        let x = sim.upload(&[4])?;
        sim.launch(&module, "k", 1, &x)?;
        assert_eq!(sim.read(&x)?, [5]);
        Ok(())
    })?;
    assert_eq!(texts(&results.sites(), "text"), ["if (*x == 4)"]);
    assert_eq!(
        texts(&results.unprobed()?.table(), "text"),
        ["bits.low /= *x"]
    );
    Ok(())
}

#[test]
fn the_listing_shows_counts_only_beside_unchanged_source() -> Outcome {
    let scratch = Scratch::new();
    let copy = |name| {
        Ok::<_, Error>(scratch.write(
            name,
            std::fs::read(format!("tests/kernels/unedited/{name}"))?,
        ))
    };
    let (main, _) = (copy("program.cu")?, copy("helpers.h")?);
    let results = results_of(Source::file(&main))?;
    let listing = results.listing(&main)?.to_string();
    let row = listing
        .lines()
        .find(|line| line.contains("SQUARE_ROOT(x[i])"))
        .unwrap();
    let cells: Vec<_> = row.split_whitespace().take(6).collect();
    assert_eq!(cells, ["27", "!", "2", "12", "0.167", "nonfinite"]);
    assert!(listing.contains("// helpers.h"), "{listing}");
    assert_eq!(results.listing(scratch.path(""))?.to_string(), listing);

    assert_refused(
        results.listing("Cargo.toml"),
        &["not a source", "`program.cu`"],
    );
    scratch.write("helpers.h", "// Edited.");
    assert_refused(results.listing(&main), &["helpers.h has changed"]);
    Ok(())
}
