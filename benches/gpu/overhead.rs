//! Kernel time with each way of counting, over the time of the uncounted kernel.

use branchstat::Result;
use branchstat::prelude::*;

use crate::{column, median};

pub const N: usize = 1 << 27;
pub const REPEATS: usize = 21;
/// Thresholds under which one word in a million, and one in two, hits.
const RARE: u32 = 4295;
const HALF: u32 = 1 << 31;
/// As in `counters.cuh`.
const SHARDS: usize = 512;
const SHARD_WORDS: usize = 512;

/// The kernel, its threads and the threshold.
pub type Workload = (&'static str, usize, u32);

pub const CLASSIC: [Workload; 8] = [
    ("stream1", N, RARE),
    ("stream8", N, RARE),
    ("grid_stride", 132 * 32 * 256, RARE),
    ("stream1", N, HALF),
    ("stream8", N, HALF),
    ("grid_stride", 132 * 32 * 256, HALF),
    ("kepler", N / 8, 0),
    ("heston", N / 128, 0),
];

pub const FURTHER: [Workload; 6] = [
    ("guarded", N, RARE),
    ("stencil", N / 4, 0),
    ("many_registers", N / 64, 0),
    ("sites64", N / 8, u32::MAX / 100),
    ("not_inlined", N / 64, 0),
    ("nist_fit", N / 512, 0),
];

const HAND_WRITTEN: [&str; 6] = [
    "PerBlock",
    "AtomicHits",
    "AtomicBoth",
    "LaneHistogram",
    "Registers",
    "RegistersDivergence",
];

pub fn run(device: &Device) -> Result<()> {
    table(device, "classic", &CLASSIC, &HAND_WRITTEN)?;
    table(device, "further", &FURTHER, &HAND_WRITTEN[..1])
}

/// Probes that list values, over the same probes with none: muted, and hitting as they do.
pub fn values(device: &Device) -> Result<()> {
    let (input, output) = (device.zeros::<u32>(N)?, device.zeros::<u32>(N)?);
    println!(
        "{:16}{:>9}{:>11}{:>9}{:>9}",
        "workload", "hit rate", "registers", "no hits", "hits"
    );
    for (file, workloads) in [("classic", &CLASSIC[..]), ("further", &FURTHER)] {
        let source = Source::file(format!("benches/kernels/{file}.cu"));
        let load = |(muted, listed)| {
            device.load(
                source
                    .clone()
                    .define("MUTED", muted)
                    .define("LISTED", listed),
            )
        };
        let modules = [(1, 0), (1, 1), (0, 0), (0, 1)]
            .map(load)
            .into_iter()
            .collect::<Result<Vec<_>>>()?;
        device.launch(&modules[0], "fill", N, (&input, N))?;
        for &(kernel, threads, cut) in workloads {
            let mut timings = [(); 4].map(|()| Vec::new());
            for way in (0..4 * REPEATS).map(|turn| turn % 4) {
                timings[way].push(device.time(
                    &modules[way],
                    kernel,
                    threads,
                    (&input, &output, N, cut, Arg::NULL),
                )?);
            }
            let sum = |way: usize, name| {
                column(&timings[way][0].counts, name).map(|c| c.iter().sum::<u64>())
            };
            assert_eq!([sum(1, "hits")?, sum(3, "hits")?], [0, sum(2, "hits")?]);
            let rate = sum(3, "hits")? as f64 / sum(3, "visits")? as f64;
            let [before, after] = [2, 3].map(|way| timings[way][0].registers.unwrap_or(0));
            let time = |way: usize| {
                median(
                    timings[way]
                        .iter()
                        .map(|t| t.duration.as_secs_f64())
                        .collect(),
                )
            };
            println!(
                "{kernel:16}{rate:9.0e}{before:5} ->{after:3}{:9.3}{:9.3}",
                time(1) / time(0),
                time(3) / time(2)
            );
        }
    }
    println!();
    Ok(())
}

fn table(device: &Device, file: &str, workloads: &[Workload], hand_written: &[&str]) -> Result<()> {
    let source = Source::file(format!("benches/kernels/{file}.cu"));
    let mut ways = vec![
        (
            "uncounted",
            device.load(source.clone().define("BRANCHSTAT_OFF", 1))?,
        ),
        ("branchstat", device.load(source.clone())?),
        (
            "portable",
            device.load(source.clone().define("BRANCHSTAT_PORTABLE", 1))?,
        ),
    ];
    for &name in hand_written {
        ways.push((name, device.load(source.clone().define("COUNTER", name))?));
    }
    let (input, output) = (device.zeros::<u32>(N)?, device.zeros::<u32>(N)?);
    device.launch(&ways[0].1, "fill", N, (&input, N))?;

    print!(
        "{:16}{:>9}{:>8}{:>11}",
        "workload", "hit rate", "ms", "registers"
    );
    ways[1..].iter().for_each(|(name, _)| print!("  {name}"));
    let mut log_sums = vec![0.0; ways.len()];
    for &(kernel, threads, cut) in workloads {
        let (mut times, mut counted, mut registers) =
            (vec![Vec::new(); ways.len()], Vec::new(), Vec::new());
        // In turns, so that a change of clock speed falls on all.
        for _ in 0..REPEATS {
            (counted, registers) = (Vec::new(), Vec::new());
            for ((name, module), times) in ways.iter().zip(&mut times) {
                let totals = device.zeros::<u64>(SHARDS * SHARD_WORDS)?;
                let timing =
                    device.time(module, kernel, threads, (&input, &output, N, cut, &totals))?;
                times.push(timing.duration.as_secs_f64());
                registers.extend(timing.registers);
                counted.push(match hand_written.contains(name) {
                    true => by_hand(name, &device.read(&totals)?),
                    false => [
                        column(&timing.counts, "hits")?,
                        column(&timing.counts, "visits")?,
                    ]
                    .map(|c| c.iter().sum()),
                });
            }
            for ((name, _), &[hits, visits]) in ways.iter().zip(&counted).skip(2) {
                let visits = if *name == "AtomicHits" {
                    counted[1][1]
                } else {
                    visits
                };
                assert_eq!(
                    [hits, visits],
                    counted[1],
                    "{name} and branchstat differ on {kernel}"
                );
            }
        }
        let medians: Vec<_> = times.into_iter().map(median).collect();
        let rate = counted[1][0] as f64 / counted[1][1] as f64;
        print!(
            "\n{kernel:16}{rate:9.0e}{:8.3}{:6} ->{:3}",
            medians[0] * 1e3,
            registers[0],
            registers[1]
        );
        for (way, (name, _)) in ways.iter().enumerate().skip(1) {
            log_sums[way] += (medians[way] / medians[0]).ln();
            print!("  {:1$.3}", medians[way] / medians[0], name.len());
        }
    }
    print!("\n{:45}", "geometric mean");
    for ((name, _), log_sum) in ways.iter().zip(log_sums).skip(1) {
        print!(
            "  {:1$.3}",
            (log_sum / workloads.len() as f64).exp(),
            name.len()
        );
    }
    println!("\n");
    Ok(())
}

/// The hits and visits of all sites, from a hand-written counter's shards.
fn by_hand(counter: &str, totals: &[u64]) -> [u64; 2] {
    let words = totals
        .chunks(SHARD_WORDS)
        .flat_map(|shard| (0..).zip(shard));
    words.fold([0, 0], |[hits, visits], (position, &word)| {
        match (counter, position % 36) {
            ("LaneHistogram", 33) => [hits + word, visits],
            ("LaneHistogram", 34) => [hits, visits + word],
            ("LaneHistogram", lanes) => [hits + lanes * word, visits + 32 * word],
            ("RegistersDivergence", _) if position >= SHARD_WORDS as u64 / 2 => [hits, visits],
            _ if position % 2 == 0 => [hits + word, visits],
            _ => [hits, visits + word],
        }
    })
}
