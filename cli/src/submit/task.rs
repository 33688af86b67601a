//! The command that each task runs, checked before it waits in a queue.

use std::ffi::OsString;
use std::fs::File;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::Parser;

use super::shell::{joined, quoted};
use crate::Command;
use crate::exec::ExecArgs;
use crate::flags::ShardChoice;
use crate::run_options::RunOptions;

pub struct Task {
    /// What `squeue` calls the job.
    pub name: OsString,
    pub out: Option<PathBuf>,
    /// Whether `out` gets the results. A notebook's code says where its results go.
    pub stores_results: bool,
    pub script: String,
}

impl Task {
    /// `words` are a verb and its arguments. If they do not parse, the process ends with the message
    /// that the verb itself would give.
    pub fn check(words: &[OsString], shards: NonZeroU32) -> Result<Self> {
        let stem = |file: &Path| file.file_stem().unwrap_or_default().to_owned();
        let command = Command::parse_from([&["branchstat".into()], words].concat());
        let (name, out) = match &command {
            Command::Run(run) => {
                let file = run.read()?;
                check_sharding(&run.options, file.precision().is_some(), shards)?;
                file.check()?;
                (stem(&run.file.path), &run.options.out)
            }
            Command::Exec(exec) => {
                check_sharding(&exec.options, exec.options.precision.is_some(), shards)?;
                exec.experiment()?;
                check_files(exec)?;
                (exec.name().into(), &exec.options.out)
            }
            Command::Notebook(notebook) => {
                refuse_own_shard(&notebook.share)?;
                let first = notebook.files.first();
                let name = stem(first.context("name the notebook to submit")?);
                crate::notebook::check(notebook)?;
                (name, &notebook.out)
            }
            _ => bail!("only `run`, `exec` and `notebook` can be submitted"),
        };
        Ok(Self {
            name,
            out: out.path.clone(),
            stores_results: !matches!(command, Command::Notebook(_)),
            script: script(words, shards)?,
        })
    }
}

fn refuse_own_shard(share: &ShardChoice) -> Result<()> {
    ensure!(
        share.shard.is_none(),
        "leave out --shard: each task is given its own"
    );
    Ok(())
}

fn check_sharding(options: &RunOptions, stops_early: bool, shards: NonZeroU32) -> Result<()> {
    ensure!(
        !options.replace.is_set,
        "--replace could keep old runs, since a task cannot tell them from those of the other \
         tasks. Remove the folder first, or choose another"
    );
    ensure!(
        shards.get() == 1 || !stops_early,
        "shards cannot stop at a precision, which depends on the runs of them all. Give a \
         number of runs, and submit again with more if need be"
    );
    refuse_own_shard(&options.share)
}

fn check_files(exec: &ExecArgs) -> Result<()> {
    ensure!(
        which::which(exec.program()).is_ok(),
        "{} is missing or is not executable. A program in this folder is written ./NAME",
        exec.program().display()
    );
    for file in exec.inputs.iter().chain(&exec.stdin) {
        File::open(file).with_context(|| format!("cannot read {}", file.display()))?;
    }
    Ok(())
}

fn script(words: &[OsString], shards: NonZeroU32) -> Result<String> {
    // Slurm would start in /tmp on a node that lacks the folder, and the results be lost there.
    let folder = quoted(std::env::current_dir()?);
    let program = quoted(std::env::current_exe()?);
    let (verb, arguments) = (quoted(&words[0]), joined(&words[1..]));
    Ok(format!(
        "#!/bin/bash\n\
         cd {folder} || exit\n\
         exec {program} {verb} --shard \"$SLURM_ARRAY_TASK_ID/{shards}\" {arguments}\n"
    ))
}
