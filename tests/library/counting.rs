//! Both back ends must give the counts that plain Rust works out.

use branchstat::prelude::*;

use crate::support::*;

on_both!(
    every_shape_counts_each_thread_once,
    threads_may_return_before_a_barrier,
    loops_with_break_and_continue,
    templates_add_up_by_name,
    recursion_that_is_not_inlined,
    one_thread_passes_two_to_the_32_visits,
    a_probe_is_its_condition,
    sites_know_their_first_place,
    probes_can_be_compiled_out,
    headers_are_read_again_after_an_edit,
);

fn count(threads: u64, condition: impl Fn(&u64) -> bool) -> u64 {
    (0..threads).filter(condition).count() as u64
}

fn every_shape_counts_each_thread_once(device: &Device) -> Outcome {
    let module = kernels(device, "counting")?;
    let shapes: [([u64; 3], [u64; 3]); 6] = [
        ([1, 1, 1], [1, 1, 1]),
        ([3, 1, 1], [31, 1, 1]),
        ([5, 1, 1], [200, 1, 1]),
        ([700, 1, 1], [1024, 1, 1]),
        ([3, 4, 1], [5, 7, 1]),
        ([2, 3, 4], [3, 5, 7]),
    ];
    for (grid, block) in shapes {
        let n: u64 = grid.iter().chain(&block).product();
        let seen = device.zeros::<u32>(n as usize)?;
        let counts = device.launch(&module, "thirds", (grid, block), &seen)?;
        assert!(device.read(&seen)?.iter().all(|&times| times == 1));
        assert_eq!(tally(&counts, "third"), (n.div_ceil(3), Some(n)));
        assert_eq!(
            tally(&counts, "sixth"),
            (n.div_ceil(6), Some(n.div_ceil(3)))
        );
        assert_eq!(tally(&counts, "seventh"), (n.div_ceil(7), None));
    }
    Ok(())
}

fn threads_may_return_before_a_barrier(device: &Device) -> Outcome {
    let module = kernels(device, "counting")?;
    let counts = device.launch(&module, "return_before_barrier", (4, 128), (301,))?;
    assert_eq!(tally(&counts, "spare"), (512 - 301, Some(512)));
    assert_eq!(tally(&counts, "first_is_visible"), (301, Some(301)));
    Ok(())
}

fn loops_with_break_and_continue(device: &Device) -> Outcome {
    let (mut laps, mut continues, mut breaks) = (0, 0, 0);
    for thread in 0..300 {
        for k in 0..50 {
            laps += 1;
            if (k + thread) % 4 == 0 {
                continues += 1;
            } else if k > thread % 23 {
                breaks += 1;
                break;
            }
        }
    }
    let counts = device.launch(&kernels(device, "counting")?, "loops", (3, 100), ())?;
    assert_eq!(tally(&counts, "continue"), (continues, Some(laps)));
    assert_eq!(tally(&counts, "break"), (breaks, Some(laps - continues)));
    Ok(())
}

fn templates_add_up_by_name(device: &Device) -> Outcome {
    let module = kernels(device, "counting")?;
    let (narrow, wide) = (device.zeros::<i32>(100)?, device.zeros::<u64>(100)?);
    let by_five = device.launch(&module, "sieve::mark<int, 5>", 100, &narrow)?;
    let by_seven = device.launch(&module, "sieve::mark<unsigned long long,7>", 100, &wide)?;
    assert_eq!(tally(&by_five, "divisible"), (20 + 50, Some(200)));
    assert_eq!(
        tally(&by_seven, "divisible"),
        (count(100, |n| n % 7 == 0) + 50, Some(200))
    );
    assert_eq!(device.read(&narrow)?[..6], [2, 0, 1, 0, 1, 1]);
    Ok(())
}

fn recursion_that_is_not_inlined(device: &Device) -> Outcome {
    let next = |&n: &u64| (n > 1).then(|| if n % 2 == 1 { 3 * n + 1 } else { n / 2 });
    let paths = (0..90).flat_map(|thread| std::iter::successors(Some(thread % 24 + 1), next));
    let numbers: Vec<_> = paths.collect();
    let (calls, odd) = (
        numbers.len() as u64,
        numbers.iter().filter(|&n| n % 2 == 1).count() as u64,
    );

    let out = device.zeros::<u32>(90)?;
    let counts = device.launch(&kernels(device, "counting")?, "recursion", 90, &out)?;
    assert_eq!(tally(&counts, "reached_one"), (90, Some(calls)));
    assert_eq!(tally(&counts, "odd"), (odd - 90, Some(calls - 90)));
    Ok(())
}

fn one_thread_passes_two_to_the_32_visits(device: &Device) -> Outcome {
    let laps = (1_u64 << 32) + 12;
    let counts = device.launch(&kernels(device, "counting")?, "marathon", 1, (laps,))?;
    assert_eq!(tally(&counts, "lap"), (laps - 1, Some(laps)));
    Ok(())
}

fn a_probe_is_its_condition(device: &Device) -> Outcome {
    let evaluated = device.zeros::<i32>(3)?;
    let counts = device.launch(
        &kernels(device, "counting")?,
        "evaluation",
        1,
        (&evaluated, &evaluated),
    )?;
    assert_eq!(device.read(&evaluated)?, [10, 3, 10]);
    assert_eq!(tally(&counts, "once"), (3, Some(10)));
    assert_eq!(tally(&counts, "negative"), (1, Some(1)));
    assert_eq!(tally(&counts, "converted"), (4, Some(4)));
    assert_eq!(tally(&counts, "never_true"), (0, Some(1)));
    assert_eq!(tally(&counts, "never_reached"), (0, Some(0)));
    Ok(())
}

fn sites_know_their_first_place(device: &Device) -> Outcome {
    let module = code(
        device,
        r#"
        #define CHECK(x) COUNT_IF(#x " is negative", x < 0)
        __device__ inline void unused(int y) { COUNT_IF("unused", y); }
        __global__ void kernel(int x) {
            COUNT_IF("größe, % \"quoted\"", x % 2
                     == 1, x);
            CHECK(x);
            COUNT_EVENT("event", x);
            COUNT_EVENT("event");
        #if 0
            COUNT_IF("disabled", x);
        #endif
        }"#,
    )?;
    let sites = Experiment::new("sites")
        .run(device, |sim| sim.launch(&module, "kernel", 1, (1,)))?
        .sites();
    assert_eq!(
        texts(&sites, "site"),
        ["unused", "größe, % \"quoted\"", "x is negative", "event"]
    );
    assert_eq!(texts(&sites, "kind"), ["named", "named", "named", "event"]);
    assert_eq!(texts(&sites, "file"), ["code.cu"; 4]);
    assert_eq!(integers(&sites, "line"), [4, 6, 8, 9]);
    assert_eq!(
        texts(&sites, "text"),
        ["y", "x % 2 == 1", "CHECK(x);", "COUNT_EVENT(\"event\", x)"]
    );
    Ok(())
}

fn probes_can_be_compiled_out(device: &Device) -> Outcome {
    let module =
        device.load(Source::file("tests/kernels/counting.cu").define("BRANCHSTAT_OFF", 1))?;
    let evaluated = device.zeros::<i32>(3)?;
    let counts = device.launch(&module, "evaluation", 1, (&evaluated, &evaluated))?;
    assert_eq!(counts.height(), 0);
    assert_eq!(device.read(&evaluated)?, [10, 0, 10]);
    Ok(())
}

fn headers_are_read_again_after_an_edit(device: &Device) -> Outcome {
    let scratch = Scratch::new();
    let main = "\u{feff}#include \"lib/test.cuh\"\r\n#include \"lib/test.cuh\"\r\n\
                __global__ void kernel() { test(); }";
    let main = scratch.write("main.cu", main);
    let header = "#pragma once\n#include <branchstat.cuh>\n#include \"../limit.h\"\n\
                  __device__ void test() { COUNT_IF(\"under\", threadIdx.x < LIMIT); }";
    scratch.write("lib/test.cuh", header);
    for limit in [3, 5] {
        scratch.write("limit.h", format!("#define LIMIT {limit}"));
        let module = device.load(&main)?;
        let results =
            Experiment::new("edit").run(device, |sim| sim.launch(&module, "kernel", 9, ()))?;
        assert_eq!(tally(&results.counts(), "under"), (limit, Some(9)));
        assert_eq!(texts(&results.sites(), "file"), ["lib/test.cuh"]);
        let files = results.manifest().sources[0].files.keys();
        assert!(files.eq(["main.cu", "lib/test.cuh", "limit.h"]));
    }
    Ok(())
}
