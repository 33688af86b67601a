//! Reading results: each command beside polars doing the least that it could with the same file.
//!
//! The baselines run in Python polars (`baseline.py`), which has the lazy file scans that our build
//! of polars leaves out. They are skipped if the `python3` on the `PATH` has no polars.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use branchstat::prelude::*;
use branchstat::{Result, export};

const SITES: u64 = 10;
const VISITS: u64 = 65_536;
const REPEATS: usize = 3;

pub fn run() -> Result<()> {
    let (scratch, polars) = (tempfile::tempdir()?, python_polars());
    match &polars {
        Some(version) => println!("The baselines are in Python polars {version}."),
        None => println!("SKIPPED the baselines in polars: they need `pip install polars`."),
    }
    println!(
        "{:<44}{:>9}{:>10}{:>7}{:>7}",
        "results", "seconds", "baseline", "ratio", "in CPU"
    );
    for rows in [10_000, 1_000_000, 10_000_000] {
        let input = Input::write(
            &scratch.path().join(rows.to_string()),
            rows,
            polars.is_some(),
        )?;
        summary(&input)?;
        exports(&input)?;
        figures(&input)?;
        if rows == 10_000 {
            start_up(&input)?;
        }
    }
    Ok(())
}

/// The version of polars that `python3` has, if it has one.
fn python_polars() -> Option<String> {
    let script = "import polars; print(polars.__version__, end='')";
    let output = Command::new("python3").args(["-c", script]).output().ok()?;
    String::from_utf8(output.stdout)
        .ok()
        .filter(|_| output.status.success())
}

/// The same counts as a results folder, a Parquet file and a CSV file.
struct Input {
    root: PathBuf,
    rows: u64,
    hits: u64,
    has_polars: bool,
}

impl Input {
    fn write(root: &Path, rows: u64, has_polars: bool) -> Result<Self> {
        let each = || (0..rows).map(|row| (row / SITES, row % SITES));
        let names = Vec::from_iter((0..SITES).map(|site| format!("ill_defined_case_{site}")));
        let noise = |row: u64| row.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 54;
        let hits = Vec::from_iter((0..rows).map(|row| noise(row) >> (row % SITES)));
        let input = Self {
            root: root.to_owned(),
            rows,
            hits: hits.iter().sum(),
            has_polars,
        };
        let counts = df!(
            "run" => Vec::from_iter(each().map(|(run, _)| run)),
            "x" => Vec::from_iter(each().map(|(run, _)| (run % 4) as f64 / 4.0)),
            "site" => Vec::from_iter(each().map(|(_, site)| names[site as usize].as_str())),
            "hits" => hits,
            "visits" => vec![VISITS; rows as usize],
        )?;
        export(&counts, input.path("counts.csv"))?;
        export(&counts, input.path("counts.parquet"))?;
        Results::load(input.path("counts.parquet"))?.save(input.path("folder"))?;
        Ok(input)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    /// Times polars as it sums a table by group, or exports it to `target`. Its counts are checked.
    fn baseline(&self, name: &str, target: Option<&str>) -> Result<Option<Seconds>> {
        if !self.has_polars {
            return Ok(None);
        }
        let source = match name {
            "folder" => "folder/parts/*/counts.parquet",
            file => file,
        };
        let output = Command::new("python3")
            .args(["-c", include_str!("baseline.py"), &REPEATS.to_string()])
            .args([source].into_iter().chain(target).map(|it| self.path(it)))
            .stderr(Stdio::inherit())
            .output()?;
        if !output.status.success() {
            return Err("the baseline failed".into());
        }
        let totals = [self.hits, self.rows * VISITS].map(|total| total.to_string());
        let mut best = Seconds::NEVER;
        for line in String::from_utf8_lossy(&output.stdout).lines() {
            let seconds = |word: &str| word.parse::<f64>().map_err(Error::other);
            match Vec::from_iter(line.split(' '))[..] {
                [wall, cpu, hits, visits] if totals == [hits, visits] => {
                    best.keep_least(seconds(wall)?, seconds(cpu)?);
                }
                _ => return Err(format!("wrong counts in the baseline: {line}").into()),
            }
        }
        Ok(Some(best))
    }

    fn check(&self, table: DataFrame) -> Result<()> {
        let total = |name: &str| table[name].as_materialized_series().sum::<u64>();
        match (total("hits")?, total("visits")?) == (self.hits, self.rows * VISITS) {
            true => Ok(()),
            false => Err(format!("wrong counts: {table}").into()),
        }
    }
}

fn summary(input: &Input) -> Result<()> {
    for name in ["folder", "counts.parquet", "counts.csv"] {
        let ours = time(|| input.check(Results::load(input.path(name))?.summary_by(&["x"])?))?;
        print(
            input,
            &format!("summary of {name}"),
            ours,
            input.baseline(name, None)?,
        );
    }
    Ok(())
}

fn exports(input: &Input) -> Result<()> {
    for name in ["out.csv", "out.parquet"] {
        let file = input.path(name);
        let baseline = input.baseline("folder", Some(name))?;
        let ours = time(|| Results::load(input.path("folder"))?.export(Table::Counts, &file))?;
        input.check(Results::load(&file)?.summary()?)?;
        print(input, &format!("export to {name}"), ours, baseline);
    }
    Ok(())
}

fn figures(input: &Input) -> Result<()> {
    let baseline = input.baseline("folder", None)?;
    let load = || Results::load(input.path("folder"))?.by(&["x"]);
    for format in ["svg", "png"] {
        let save =
            |(name, figure): (String, Figure)| figure.save(input.path(&format!("{name}.{format}")));
        let ours = time(|| load()?.plots()?.into_iter().try_for_each(save))?;
        print(
            input,
            &format!("plot, 4 figures as {format}"),
            ours,
            baseline,
        );
    }
    print(
        input,
        "report",
        time(|| load()?.save_report(input.path("report.html")))?,
        baseline,
    );
    Ok(())
}

/// The whole command, beside the same work in a process that is already running.
fn start_up(input: &Input) -> Result<()> {
    // Cargo puts a benchmark in `deps`, one folder below the command.
    let command = std::env::current_exe()?.with_file_name("../branchstat");
    let ours = time(|| {
        let mut summary = Command::new(&command);
        let status = summary
            .arg("summary")
            .arg(input.path("folder"))
            .stdout(Stdio::null())
            .status();
        match status.is_ok_and(|status| status.success()) {
            true => Ok(()),
            false => Err(format!(
                "cannot run {}; build the workspace first",
                command.display()
            )
            .into()),
        }
    })?;
    let inside = time(|| Results::load(input.path("folder"))?.overview().map(drop))?;
    print(input, "summary with start-up", ours, Some(inside));
    Ok(())
}

#[derive(Clone, Copy)]
struct Seconds {
    wall: f64,
    cpu: f64,
}

impl Seconds {
    const NEVER: Self = Self {
        wall: f64::MAX,
        cpu: f64::MAX,
    };

    fn keep_least(&mut self, wall: f64, cpu: f64) {
        (self.wall, self.cpu) = (self.wall.min(wall), self.cpu.min(cpu));
    }
}

/// The best of a few tries.
fn time(work: impl Fn() -> Result<()>) -> Result<Seconds> {
    let mut best = Seconds::NEVER;
    for _ in 0..REPEATS {
        let (began, used) = (Instant::now(), cpu_seconds());
        work()?;
        best.keep_least(began.elapsed().as_secs_f64(), cpu_seconds() - used);
    }
    Ok(best)
}

/// Of this process and the children that it has waited for.
fn cpu_seconds() -> f64 {
    let used = [libc::RUSAGE_SELF, libc::RUSAGE_CHILDREN].map(|who| {
        // SAFETY: `rusage` holds only integers, and the call writes nothing but that struct.
        let usage = unsafe {
            let mut usage = std::mem::zeroed();
            libc::getrusage(who, &mut usage);
            usage
        };
        [usage.ru_utime, usage.ru_stime].map(|time| time.tv_sec as f64 + 1e-6 * time.tv_usec as f64)
    });
    used.as_flattened().iter().sum()
}

fn print(input: &Input, what: &str, ours: Seconds, baseline: Option<Seconds>) {
    let beside = baseline.map_or(format!("{:>10}", "skipped"), |it| {
        let (wall, cpu) = (ours.wall / it.wall, ours.cpu / it.cpu);
        format!("{:>10.3}{wall:>7.1}{cpu:>7.1}", it.wall)
    });
    let what = format!("{what}, {} rows", input.rows);
    println!("{what:<44}{:>9.3}{beside}", ours.wall);
}
