//! Where C++ or the processor would give another result than a GPU, the CPU gives the GPU's, or
//! fails the run and names the line.

use branchstat::prelude::*;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use crate::support::*;

on_both!(
    undefined_results,
    undefined_results_under_automatic_probes,
    lanes_meet_only_those_of_the_same_call,
    warps_are_counted_for_each_call,
    a_new_nan_wins_a_maximum_of_bits,
    every_variable_is_reset_whatever_its_name,
);

fn undefined_results(device: &Device) -> Outcome {
    let counts = device.launch(&kernels(device, "edges")?, "check", (1, 1), (0,))?;
    assert_no_hits(&counts);
    assert!(!integers(&counts, "visits").contains(&0));
    Ok(())
}

/// Ways to write an `int`, and the value of each when `p` is {40, -3, 2} and `f` is {5e9, NaN, -7.5}.
const OPERANDS: [(&str, i32); 16] = [
    ("p[0]", 40),
    ("*p", 40),
    ("-p[1]", 3),
    ("~p[2]", -3),
    ("p[p[2]]", 2),
    ("(p + 1)[0]", -3),
    ("Box<T>{p[2]}.value", 2),
    ("same<T>(p[1])", -3),
    ("int(sizeof(T))", 4),
    ("(int)f[1]", 0),
    ("(T)*f", i32::MAX),
    ("T(-f[0])", i32::MIN),
    ("static_cast<T>(f[2])", -7),
    ("same<T>(f[0] * 2)", i32::MAX),
    ("same<T>(-*f)", i32::MIN),
    ("(p[2] ? T(f[0]) : 1)", i32::MAX),
];

/// An expression with no needless parentheses, and its value. No signed number overflows in it.
fn expression(random: &mut Xoshiro256PlusPlus) -> (String, i32) {
    let mut operand = || OPERANDS[random.random_range(..OPERANDS.len())];
    let ([(a, x), (b, y), (c, z), (d, w)], shape) =
        ([(); 4].map(|()| operand()), operand().0.len());
    let shifted = |value: i32, count: i32| value >> (count as u32).min(31);
    let (quotient, rest) = (x.checked_div(y), z.checked_rem(w));
    match (quotient, rest, shape % 3) {
        (Some(quotient), Some(rest), 0) => {
            (format!("{a} / {b} >> {c} % {d}"), shifted(quotient, rest))
        }
        (Some(quotient), _, 1) => (format!("{a} / {b} >> {c} ^ {d}"), shifted(quotient, z) ^ w),
        _ => (
            format!("{a} & {b} >> {c} >> {d}"),
            x & shifted(shifted(y, z), w),
        ),
    }
}

/// A GPU's compiler would simplify some of these, such as `x >> x`.
#[test]
fn the_operands_of_random_expressions_are_found() -> Outcome {
    let device = &Device::cpu()?;
    let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
    let (texts, values): (Vec<_>, Vec<_>) = (0..100).map(|_| expression(&mut random)).unzip();
    let body = texts.iter().map(|text| format!("*out++ = {text};\n"));
    let body: String = body.collect();
    let module = code(
        device,
        &format!(
            "template <class T> struct Box {{ T value; }};
             template <class T> __device__ T same(T value) {{ return value; }}
             template <class T, class F> __global__ void generic(T* out, const T* p, const F* f) {{ {body} }}
             __global__ void plain(int* out, const int* p, const float* f) {{ using T = int; {body} }}"
        ),
    )?;
    let (p, f) = (
        device.upload(&[40, -3, 2])?,
        device.upload(&[5e9, f32::NAN, -7.5])?,
    );
    for kernel in ["plain", "generic<int, float>"] {
        let out = device.zeros::<i32>(values.len())?;
        device.launch(&module, kernel, (1, 1), (&out, &p, &f))?;
        for ((text, expected), got) in texts.iter().zip(&values).zip(device.read(&out)?) {
            assert_eq!(got, *expected, "{text} in {kernel}");
        }
    }
    Ok(())
}

fn undefined_results_under_automatic_probes(device: &Device) -> Outcome {
    let source = Source::code(
        "__global__ void k(int* out, int zero, float huge) {
           out[0] = 7 / zero;
           out[1] = (INT_MIN + zero) / (zero - 1);
           out[2] = huge / 2;
           out[3] = 1u << 64 / (zero + 2);
           out[4] = 9;
           out[4] /= 9 / huge;
         }",
    );
    let (module, out) = (
        device.load(source.auto(Auto::all()))?,
        device.zeros::<i32>(5)?,
    );
    device.launch(&module, "k", (1, 1), (&out, 0, 1e20))?;
    assert_eq!(device.read(&out)?, [-1, i32::MIN, i32::MAX, 0, i32::MAX]);
    Ok(())
}

fn lanes_meet_only_those_of_the_same_call(device: &Device) -> Outcome {
    let module = kernels(device, "call_paths")?;
    let counts = device.launch(&module, "masks", (2, 64), ())?;
    assert_no_hits(&counts);

    let (out, sizes) = (device.zeros::<u32>(5000)?, device.zeros::<u32>(2)?);
    let counts = device.launch(&module, "partition", 5000, (&out, &sizes, 5000))?;
    assert_eq!(tally(&counts, "left_overflow"), (0, Some(1250)));
    assert_eq!(tally(&counts, "right_overflow"), (0, Some(3750)));
    assert_eq!(device.read(&sizes)?, [1250, 3750]);
    Ok(())
}

fn warps_are_counted_for_each_call(device: &Device) -> Outcome {
    let module = code(
        device,
        r#"__device__ void note(int* to, bool is_odd) { atomicAdd(to, COUNT_IF("odd", is_odd)); }
        __global__ void k(int* out) {
          if (threadIdx.x % 2) note(out, true), out[2] = 1;
          else atomicMax(out + 1, 1), note(out, false);
        }"#,
    )?;
    let results = Experiment::new("calls")
        .runs(1)
        .divergence()
        .run(device, |sim| {
            sim.launch(&module, "k", (1, 64), (&sim.zeros::<i32>(3)?,))
        })?;
    assert_eq!(integers(&results.counts(), "warp_visits"), [4]);
    assert_eq!(integers(&results.counts(), "divergent_warps"), [0]);
    Ok(())
}

fn a_new_nan_wins_a_maximum_of_bits(device: &Device) -> Outcome {
    let module = code(
        device,
        "__global__ void divide(float* w) { w[threadIdx.x] /= w[threadIdx.x + 256]; }
         __global__ void most(const float* w, int* largest) {
           atomicMax(largest, __float_as_int(w[threadIdx.x]));
         }",
    )?;
    let weights = Vec::from_iter((0..512).map(|at| f32::from(at % 256 != 77)));
    let (weights, largest) = (device.upload(&weights)?, device.zeros::<i32>(1)?);
    device.launch(&module, "divide", 256, (&weights,))?;
    device.launch(&module, "most", 256, (&weights, &largest))?;
    assert_eq!(device.read(&largest)?, [i32::MAX]);
    assert_eq!(device.read(&weights)?[77].to_bits(), 0x7fff_ffff);
    Ok(())
}

fn every_variable_is_reset_whatever_its_name(device: &Device) -> Outcome {
    let module = code(
        device,
        r#"__device__ int branchstat_calls, completed_calls = 5;
        namespace my_branchstat { __device__ int calls; }
        template <class T> __device__ T& branchstat_total() { static T total; return total; }
        __global__ void k() {
          static int branchstat_own;
          const int sum = branchstat_calls++ + completed_calls++ + my_branchstat::calls++ +
                          branchstat_total<int>()++ + branchstat_own++;
          COUNT_IF("dirty", sum != 5);
        }"#,
    )?;
    let experiment = Experiment::new("reset").runs(20);
    let results = experiment.run(device, |sim| sim.launch(&module, "k", (1, 1), ()))?;
    assert_eq!(integers(&results.counts(), "hits"), [0; 20]);
    Ok(())
}

#[test]
fn shared_memory_holds_nothing_of_another_block() -> Outcome {
    let device = Device::cpu()?;
    let module = code(
        &device,
        r#"__shared__ int outer;
        extern __shared__ int dynamic[];
        template <class T> __device__ T exchange() { __shared__ T cell; return cell++; }
        __global__ void k() {
          __shared__ int own[300];
          extern __shared__ int again[];
          COUNT_IF("stale", outer++ + own[299]++ + exchange<int>() + dynamic[1]++ + again[0]++);
        }"#,
    )?;
    for _ in 0..2 {
        let counts = device.launch(&module, "k", Shape::grid(500, 1).shared_bytes(8), ())?;
        assert_eq!(tally(&counts, "stale"), (0, Some(500)));
    }
    Ok(())
}

#[test]
fn what_has_no_one_result_on_a_gpu_fails_at_its_line() -> Outcome {
    let device = Device::cpu()?;
    let module = code(
        &device,
        "__global__ void rest(int* out, int n) { *out = 7 % n; }
         __global__ void wide(int* out, int n) { *out = 7ll / n; }
         __device__ int positive(int n) { if (n > 0) return n; }
         __global__ void result(int* out, int n) { *out = positive(n); }
         struct Fields { unsigned few : 5; };
         __global__ void field(int* out, int n) { *out = Fields{1}.few << (n ? n : 32); }
         struct Count { int n; __device__ Count(int n) : n(n) {} };
         __global__ void twice(int* out, int n) { Count count = 1.f / n; *out = count.n; }
         __global__ void literal(int* out, int n) { if (!n) *out >>= 40; }",
    )?;
    let out = device.zeros::<i32>(1)?;
    for (kernel, line, cause) in [
        ("rest", ":2: ", "divided an integer by zero"),
        ("wide", ":3: ", "divided an integer by zero"),
        ("result", ":4: ", "no `return`"),
        ("field", ":7: ", "shifted by a count"),
        ("literal", ":10: ", "shifted by a count"),
        ("twice", ":9: ", "converted a NaN or a float out of range"),
    ] {
        device.launch(&module, kernel, 1, (&out, 1))?;
        assert_refused(device.launch(&module, kernel, 1, (&out, 0)), &[line, cause]);
    }
    Ok(())
}
