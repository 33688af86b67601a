//! The same workloads in a program of their own, through `nvcc` and `exec`, beside the library.

use std::path::{Path, PathBuf};
use std::process::Command;

use branchstat::prelude::*;
use branchstat::{Executable, Nvcc, Result};

use crate::overhead::{CLASSIC, FURTHER, N, REPEATS, Workload};
use crate::{column, median};

pub fn run(device: &Device) -> Result<()> {
    let (input, output) = (device.zeros::<u32>(N)?, device.zeros::<u32>(N)?);
    println!(
        "{:16}{:>9}{:>9}{:>9}{:>9}",
        "workload", "hit rate", "library", "program", "ratio"
    );
    for (file, workloads) in [("classic", &CLASSIC[..]), ("further", &FURTHER)] {
        let folder = tempfile::tempdir()?;
        let programs = Programs::build(file, workloads, folder.path())?;
        let source = Source::file(format!("benches/kernels/{file}.cu"));
        let modules = [
            device.load(source.clone())?,
            device.load(source.define("BRANCHSTAT_OFF", 1))?,
        ];
        device.launch(&modules[0], "fill", N, (&input, N))?;
        for &(kernel, threads, cut) in workloads {
            let time = |way: usize| {
                device.time(
                    &modules[way],
                    kernel,
                    threads,
                    (&input, &output, N, cut, Arg::NULL),
                )
            };
            let timings: Vec<_> = (0..2 * REPEATS)
                .map(|turn| time(turn % 2))
                .collect::<Result<_>>()?;
            let seconds = |way| {
                median(
                    timings
                        .iter()
                        .skip(way)
                        .step_by(2)
                        .map(|it| it.duration.as_secs_f64())
                        .collect(),
                )
            };
            let library = seconds(0) / seconds(1);

            let (with, without, results) =
                programs.time(&[kernel.into(), threads.to_string(), cut.to_string()])?;
            let sums = |counts: &DataFrame| {
                Result::<_>::Ok(
                    [column(counts, "hits")?, column(counts, "visits")?]
                        .map(|it| it.iter().sum::<u64>()),
                )
            };
            let [hits, visits] = sums(&timings[0].counts)?;
            assert_eq!(
                sums(&results.counts())?,
                [hits, visits].map(|it| it * REPEATS as u64),
                "{kernel}"
            );
            let (rate, program) = (hits as f64 / visits as f64, with / without);
            println!(
                "{kernel:16}{rate:9.0e}{library:9.3}{program:9.3}{:9.3}",
                program / library
            );
        }
        for rate in [1e-6, 0.06].into_iter().filter(|_| file == "classic") {
            let cut = (rate * f64::from(u32::MAX)) as u32;
            let (with, without, results) = programs.time(&["steps".into(), cut.to_string()])?;
            assert!(column(&results.counts(), "visits")? == vec![65_536; 3 * 20_000 * 100]);
            let [with, without] = [with * 1e6, without * 1e6];
            println!(
                "A step with 100 sites that hit at {rate:e}: {with:.2} µs, {:.2} times a plain queued launch of {without:.2} µs",
                with / without
            );
        }
    }
    println!();
    Ok(())
}

struct Programs {
    probed: PathBuf,
    plain: PathBuf,
}

impl Programs {
    fn build(file: &str, workloads: &[Workload], folder: &Path) -> Result<Self> {
        let (probed, plain) = (folder.join("probed"), folder.join("plain"));
        let kernels = String::from_iter(workloads.iter().map(|own| format!("X({})", own.0)));
        let defines = [
            format!("-DWORKLOADS=\"../kernels/{file}.cu\""),
            format!("-DKERNELS={kernels}"),
        ];
        let options = [
            "-O3",
            "-arch=native",
            "-Ikernels/include",
            "benches/gpu/own_program.cu",
        ];
        let arguments = |to: &Path| {
            Vec::from_iter(
                options
                    .map(String::from)
                    .into_iter()
                    .chain(defines.clone())
                    .chain(["-o".into(), to.display().to_string()]),
            )
        };
        let nvcc = Nvcc::find()?;
        assert!(nvcc.run(arguments(&probed))?.success());
        assert!(
            Command::new(nvcc.path())
                .args(arguments(&plain))
                .arg("-DBRANCHSTAT_OFF")
                .status()?
                .success()
        );
        Ok(Self { probed, plain })
    }

    /// The seconds with probes under `exec`, the seconds of the plain program alone, and the counts.
    fn time(&self, arguments: &[String]) -> Result<(f64, f64, Results)> {
        let results = Executable::new(&self.probed)
            .args(arguments)
            .run(&Experiment::new("own"))?;
        let with = results.records()["value"]
            .f64()?
            .get(0)
            .ok_or("it recorded no time")?;
        let printed = Command::new(&self.plain).args(arguments).output()?.stdout;
        let without = String::from_utf8_lossy(&printed)
            .trim()
            .parse()
            .map_err(Error::other)?;
        Ok((with, without, results))
    }
}
