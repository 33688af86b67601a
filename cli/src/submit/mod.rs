//! `branchstat submit`: a command's shards as a Slurm job array.

mod line;
mod shell;
mod task;

use std::ffi::OsString;
use std::fs;
use std::io::{BufRead, BufReader};
use std::num::NonZeroU32;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use branchstat_base::notice::inform;
use clap::Parser;
use line::Line;
use shell::quoted;
use task::Task;

use crate::flags::RetryFailed;
use crate::output::print;

const LOGS: &str = "slurm-logs";
const USAGE: &str =
    "branchstat submit --shards <N> [OPTIONS] [SBATCH OPTIONS] <run|exec|notebook> ...";
const EXAMPLE: &str = "Example:\n  \
    branchstat submit --shards 4 -p gpu --gres=gpu:1 run heston.toml --out results";

#[derive(clap::Args)]
#[command(override_usage = USAGE, after_help = EXAMPLE)]
pub struct SubmitArgs {
    #[command(flatten)]
    own: Own,
    /// Any options for sbatch, and then the command as it would run without Slurm.
    #[arg(
        trailing_var_arg = true,
        allow_hyphen_values = true,
        value_name = "COMMAND"
    )]
    words: Vec<OsString>,
}

#[derive(Parser)]
#[command(override_usage = USAGE)]
struct Own {
    /// The tasks of the array. Each does one shard of the runs.
    #[arg(long, value_name = "N")]
    shards: Option<NonZeroU32>,
    /// Let at most this many tasks run at a time.
    #[arg(long, value_name = "N")]
    at_once: Option<NonZeroU32>,
    #[command(flatten)]
    retry_failed: RetryFailed,
    /// Print the sbatch command and its script, and submit nothing.
    #[arg(long)]
    dry_run: bool,
}

pub fn submit(SubmitArgs { mut own, words }: SubmitArgs) -> Result<()> {
    let mut line = Line::split(words)?;
    // clap stops reading at the first of sbatch's options, and ours may stand after it.
    let late = Own::parse_from([OsString::from("submit")].into_iter().chain(line.own));
    own.dry_run |= late.dry_run;
    let shards = late.shards.or(own.shards);
    let shards = shards.context("say how many tasks share the runs, with `--shards N`")?;

    if own.retry_failed.is_set || late.retry_failed.is_set {
        line.command.insert(1, "--retry-failed".into());
    }
    let task = Task::check(&line.command, shards)?;
    let logs = std::path::absolute(task.out.as_deref().unwrap_or(Path::new(".")).join(LOGS))?;
    let at_once = late.at_once.or(own.at_once).map(|most| format!("%{most}"));
    let array = format!("0-{}{}", shards.get() - 1, at_once.unwrap_or_default());
    let defaults = [
        option("--array=", array.as_bytes()),
        option("--job-name=", task.name.as_bytes()),
        option("--output=", &log_pattern(&logs)),
        // A task that Slurm starts again keeps the log of its first try.
        "--open-mode=append".into(),
    ];
    let job = Job {
        // Of two values for one option, sbatch takes the later.
        options: defaults.into_iter().chain(line.sbatch).collect(),
        script: task.script.clone(),
        logs: (!line.names_log).then_some(logs),
    };
    match own.dry_run {
        true => print(job.as_shell()),
        false => job.submit(|id| inform(job.advice(id, &task))),
    }
}

fn option(name: &str, value: &[u8]) -> OsString {
    OsString::from_vec([name.as_bytes(), value].concat())
}

/// Names a log for each job and task. Slurm expands no `%` in a path with a backslash, so in such a
/// folder the tasks share one log.
fn log_pattern(folder: &Path) -> Vec<u8> {
    let folder = folder.as_os_str().as_bytes();
    let (special, file) = match folder.contains(&b'\\') {
        true => (b'\\', "/all.out"),
        false => (b'%', "/%A_%a.out"),
    };
    let doubled = |&byte: &u8| std::iter::repeat_n(byte, 1 + usize::from(byte == special));
    folder
        .iter()
        .flat_map(doubled)
        .chain(file.bytes())
        .collect()
}

struct Job {
    /// sbatch gets these on its command line, since `#SBATCH` lines cannot hold all text.
    options: Vec<OsString>,
    script: String,
    /// The folder for the logs, unless the user chose their place.
    logs: Option<PathBuf>,
}

impl Job {
    /// Commands that do what [`Self::submit`] does.
    fn as_shell(&self) -> String {
        let logs = self.logs.as_ref();
        let mkdir = logs.map(|logs| format!("mkdir -p {}\n", quoted(logs)));
        let (mkdir, options) = (mkdir.unwrap_or_default(), shell::joined(&self.options));
        format!("{mkdir}sbatch {options} <<'END'\n{}END", self.script)
    }

    /// Calls `accepted` as soon as sbatch prints the job's id, since `--wait` keeps sbatch running.
    fn submit(&self, accepted: impl Fn(u64)) -> Result<()> {
        let sbatch = which::which("sbatch").ok().context(
            "there is no `sbatch` on the PATH. Submit from a login node of a Slurm cluster, or \
             see the script with --dry-run",
        )?;
        if let Some(logs) = &self.logs {
            // Without the folder, older releases of Slurm fail each task and leave no word of why.
            fs::create_dir_all(logs)
                .with_context(|| format!("cannot create {}", logs.display()))?;
        }
        let script = tempfile::tempfile()?;
        script.write_all_at(self.script.as_bytes(), 0)?;
        let mut sbatch = (Command::new(sbatch).args(&self.options))
            .stdin(script)
            .stdout(Stdio::piped())
            .spawn()
            .context("cannot start sbatch")?;

        let mut job = None;
        for line in BufReader::new(sbatch.stdout.take().expect("it is piped")).split(b'\n') {
            let line = String::from_utf8_lossy(&line?).into_owned();
            print(&line)?;
            job = job.or_else(|| job_id(&line).inspect(|&id| accepted(id)));
        }
        let status = sbatch.wait()?;
        let failure = match job {
            Some(id) => format!("job {id} did not end well"),
            None => "sbatch failed".to_owned(),
        };
        ensure!(status.success(), "{failure} ({status})");
        Ok(())
    }

    fn advice(&self, id: u64, task: &Task) -> String {
        let logs = self.logs.as_ref().map(|logs| ("Logs:", quoted(logs)));
        let summary = |folder| ("Results:", format!("branchstat summary {}", quoted(folder)));
        let rows = [
            Some(("Follow:", format!("squeue --array --jobs {id}"))),
            Some(("Stop:", format!("scancel {id}"))),
            logs,
            (task.out.as_ref().filter(|_| task.stores_results)).map(summary),
        ];
        let rows = rows.into_iter().flatten();
        let rows: String = rows.map(|(what, how)| format!("{what:9}{how}\n")).collect();
        rows + "If a task is cancelled or fails, submit the same command again: it does only the \
                missing runs."
    }
}

/// From `Submitted batch job 12 on cluster a`, or with `--parsable` from `12;a`.
fn job_id(line: &str) -> Option<u64> {
    let id = match line.strip_prefix("Submitted batch job ") {
        Some(rest) => rest.split(' ').next(),
        None => line.split(';').next(),
    };
    id?.parse().ok()
}
