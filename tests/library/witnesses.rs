//! The values behind hits.

use branchstat::prelude::*;

use crate::support::*;

on_both!(
    values_arrive_exactly_and_with_their_names,
    a_flood_crowds_out_no_other_site,
    the_limit_holds_over_launches_and_for_each_run,
    a_value_is_evaluated_only_on_a_hit,
    one_thread_may_make_every_hit,
    values_are_those_that_a_racing_thread_saw,
    values_are_those_of_a_chaotic_orbit,
    values_are_those_of_approximations_to_constants,
    values_pass_through_inline_ptx,
    values_may_have_side_effects,
    a_probe_with_no_values_crowds_out_none_on_its_line,
);

fn values_arrive_exactly_and_with_their_names(device: &Device) -> Outcome {
    let module = code(
        device,
        r#"
        enum class Side : short { left = -3 };
        __global__ void odd(float zero, long long least, unsigned long long most) {
          const bool is_chosen = blockIdx.y == 2 && blockIdx.x == 1 && threadIdx.y == 1 && threadIdx.x == 5;
          COUNT_IF("odd", is_chosen, zero / zero, -1 / zero, fmaxf(0.1f, zero), least, most - 1, Side::left);
        }"#,
    )?;
    let results = Experiment::new("odd").run(device, |sim| {
        sim.launch(
            &module,
            "odd",
            Shape::grid([2, 3, 1], [8, 2, 1]),
            (0.0, i64::MIN, u64::MAX),
        )
    })?;
    let scratch = Scratch::new();
    results.save(scratch.path("out"))?;
    let hit = Results::load(scratch.path("out"))?.witnesses_at("odd")?;

    assert_eq!(
        (integers(&hit, "block"), integers(&hit, "thread")),
        (vec![5], vec![13])
    );
    assert!(reals(&hit, "zero / zero")[0].is_nan());
    assert_eq!(reals(&hit, "-1 / zero"), [f64::NEG_INFINITY]);
    assert_eq!(reals(&hit, "fmaxf(0.1f, zero)"), [f64::from(0.1f32)]);
    assert_eq!(hit["least"].i64()?.get(0), Some(i64::MIN));
    assert_eq!(hit["most - 1"].u64()?.get(0), Some(u64::MAX - 1));
    assert_eq!(hit["Side::left"].i64()?.get(0), Some(-3));
    Ok(())
}

const FLOOD: &str = r#"
    __global__ void flood(int n) {
      const int i = blockIdx.x * blockDim.x + threadIdx.x;
      COUNT_IF("flood", true, i);
      COUNT_IF("last", i == n - 1, i);
      COUNT_IF("bare", true);
    }"#;

fn a_flood_crowds_out_no_other_site(device: &Device) -> Outcome {
    let (module, n) = (code(device, FLOOD)?, 1 << 22);
    let results =
        Experiment::new("flood").run(device, |sim| sim.launch(&module, "flood", n, (n,)))?;
    let kept = results
        .witnesses_kept()?
        .sort(["site"], Default::default())?;
    assert_eq!(texts(&kept, "site"), ["flood", "last"]);
    assert_eq!(integers(&kept, "kept"), [8, 1]);
    assert_eq!(integers(&kept, "not_kept"), [n as u64 - 8, 0]);
    assert_eq!(
        integers(&results.witnesses_at("last")?, "i"),
        [n as u64 - 1]
    );
    assert!(
        results.to_string().contains("Not kept: 4,194,296."),
        "{results}"
    );
    Ok(())
}

fn the_limit_holds_over_launches_and_for_each_run(device: &Device) -> Outcome {
    let module = code(device, FLOOD)?;
    let run = |limit| {
        Experiment::new("limit")
            .runs(3000)
            .witnesses(limit)
            .run(device, |sim| {
                let n = 1 + sim.run() as usize % 2;
                (0..2).try_for_each(|_| sim.launch(&module, "flood", n, (n,)))
            })
    };
    let expected = (0..3000).flat_map(|run| vec![run; 2 + run as usize % 2]);
    assert_eq!(
        integers(&run(3)?.witnesses_at("flood")?, "run"),
        Vec::from_iter(expected)
    );
    assert_eq!(run(0)?.witnesses().height(), 0);
    assert_refused(run(10_001), &["at most 10000"]);
    Ok(())
}

fn a_value_is_evaluated_only_on_a_hit(device: &Device) -> Outcome {
    let module = code(
        device,
        r#"__global__ void guarded(const int* values) {
             COUNT_IF("present", values != nullptr, values[threadIdx.x]);
           }"#,
    )?;
    let absent = device.time(&module, "guarded", 2, (Arg::NULL,))?;
    let present = device.time(&module, "guarded", 2, &device.upload(&[4, 7])?)?;
    assert_eq!(absent.witnesses.height(), 0);
    assert_eq!(reals(&present.witnesses, "value"), [4.0, 7.0]);
    Ok(())
}

fn one_thread_may_make_every_hit(device: &Device) -> Outcome {
    // The hits come early, and the counters are flushed many times after them.
    let module = code(
        device,
        r#"__device__ __noinline__ bool is_early(int k) { return COUNT_IF("called", k < 8, k); }
           __global__ void lone(int n, int* sums) {
             int sum = 0;
             for (int k = 0; k < n; ++k) {
               sum += COUNT_IF("inline", threadIdx.x == 5 && k < 8, k);
               sum += is_early(threadIdx.x == 6 ? k : n);
               COUNT_IF("flood", k % 2, k);
             }
             sums[threadIdx.x] = sum;
           }"#,
    )?;
    let results = Experiment::new("lone").run(device, |sim| {
        sim.launch(&module, "lone", 64, (5000, &sim.zeros::<i32>(64)?))
    })?;
    for (site, thread) in [("inline", 5), ("called", 6)] {
        let kept = results
            .witnesses_at(site)?
            .sort(["k"], Default::default())?;
        assert_eq!(integers(&kept, "k"), Vec::from_iter(0..8));
        assert_eq!(integers(&kept, "thread"), [thread; 8]);
    }
    assert_eq!(results.witnesses_at("flood")?.height(), 8);
    Ok(())
}

/// Runs a kernel whose probe lists `value`, and which on a hit also writes it to `seen`.
fn assert_keeps_what_it_saw(device: &Device, body: &str) -> Outcome {
    let module = code(
        device,
        &format!(
            r#"#define SEE(hit) if (COUNT_IF("site", hit, value)) seen[atomicAdd(words, 1)] = value
               __global__ void k(unsigned* words, double* seen) {{
                 const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
                 {body}
               }}"#
        ),
    )?;
    let seen = std::sync::Mutex::new(Vec::new());
    let results = Experiment::new("seen").witnesses(4096).run(device, |sim| {
        let (words, values) = (sim.zeros::<u32>(3)?, sim.zeros::<f64>(4096)?);
        sim.launch(&module, "k", 4096, (&words, &values))?;
        *seen.lock().unwrap() = sim.read(&values)?[..sim.read(&words)?[0] as usize].to_vec();
        Ok(())
    })?;
    let (mut seen, mut kept) = (
        seen.into_inner().unwrap(),
        reals(&results.witnesses(), "value"),
    );
    seen.sort_by(f64::total_cmp);
    kept.sort_by(f64::total_cmp);
    assert!(seen.len() > 100);
    assert_eq!(kept, seen);
    Ok(())
}

fn values_are_those_that_a_racing_thread_saw(device: &Device) -> Outcome {
    assert_keeps_what_it_saw(
        device,
        "const unsigned turn = atomicAdd(words + 1, 1), value = words[2] + turn;
         words[2] = i;
         SEE(turn % 7 == 0);",
    )
}

/// One rounding that differed would soon change every digit.
fn values_are_those_of_a_chaotic_orbit(device: &Device) -> Outcome {
    assert_keeps_what_it_saw(
        device,
        "float value = 0.1f + i * 1e-4f, other = 0.3f;
         for (int k = 0; k < 200; ++k) {
           const float square = value * value;
           value = 3.9f * value - 3.9f * square;
           other = sinf(1e6f * other) - __fdividef(value, 2 + square);
           SEE(k > 100 && fabsf(other - value * square) < 1e-3f);
         }",
    )
}

/// The assembler unrolls this loop and works out every sine itself, more exactly than the card.
fn values_are_those_of_approximations_to_constants(device: &Device) -> Outcome {
    let module = code(
        device,
        r#"__global__ void k(float* seen) {
             float value = 0.3f;
             for (int k = 0; k < 64; ++k) {
               value = __sinf(3 * value);
               if (COUNT_IF("site", threadIdx.x == k, value)) seen[k] = value;
             }
           }"#,
    )?;
    let seen = device.zeros::<f32>(64)?;
    let kept = device.time(&module, "k", 64, &seen)?.witnesses;
    let seen = device.read(&seen)?;
    let threads = integers(&kept, "thread").into_iter();
    let expected = threads.map(|thread| f64::from(seen[thread as usize]));
    assert_eq!(kept.height(), 8);
    assert_eq!(reals(&kept, "value"), Vec::from_iter(expected));
    Ok(())
}

fn values_pass_through_inline_ptx(device: &Device) -> Outcome {
    for (declaration, copy) in [
        (".reg.u32 own;", "mov.u32 own, %1; mov.u32 %0, own;"),
        (
            ".reg .v2 .u32 own;",
            "mov.u32 own.x, %1; mov.u32 %0, own.x;",
        ),
        ("", "mov.u32%0, %1;"),
    ] {
        let body = format!(
            r#"#ifndef BRANCHSTAT_CPU
               asm volatile("{declaration}");
               #endif
               for (unsigned k = 0; k < blockDim.x; ++k) {{
                 unsigned value = k;
               #ifndef BRANCHSTAT_CPU
                 asm volatile("{copy}" : "=r"(value) : "r"(k));
               #endif
                 SEE(value == i % 2048);
               }}"#
        );
        assert_keeps_what_it_saw(device, &body)?;
    }
    Ok(())
}

fn values_may_have_side_effects(device: &Device) -> Outcome {
    let module = code(
        device,
        r#"__global__ void k(int* total) {
             COUNT_IF("site", threadIdx.x % 16 == 0, atomicAdd(total, 1));
           }"#,
    )?;
    let total = device.zeros::<i32>(1)?;
    let timing = device.time(&module, "k", 64, &total)?;
    let mut kept = reals(&timing.witnesses, "value");
    kept.sort_by(f64::total_cmp);
    assert_eq!(kept, [0.0, 1.0, 2.0, 3.0]);
    assert_eq!(device.read(&total)?, [4]);
    Ok(())
}

fn a_probe_with_no_values_crowds_out_none_on_its_line(device: &Device) -> Outcome {
    let module = code(
        device,
        r#"__global__ void k(int last) {
             const int i = blockIdx.x * blockDim.x + threadIdx.x;
             COUNT_IF("site", i < last); COUNT_IF("site", i == last, i);
           }"#,
    )?;
    let last = (1 << 20) - 1;
    let timing = device.time(&module, "k", last + 1, (last,))?;
    assert_eq!(reals(&timing.witnesses, "value"), [last as f64]);
    Ok(())
}
