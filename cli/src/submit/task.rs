//! The command that each task runs, checked before it waits in a queue.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::num::NonZeroU32;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use branchstat::ExperimentFile;
use clap::{ArgMatches, CommandFactory};

use super::shell::{joined, quoted};

pub struct Task {
    subcommand: String,
    arguments: Vec<OsString>,
    parsed: ArgMatches,
    shards: NonZeroU32,
}

impl Task {
    /// A command that does not parse ends the process, with the message that it would itself give.
    pub fn check(command: Vec<OsString>, shards: NonZeroU32) -> Result<Self> {
        let parse = |words: Vec<OsString>| {
            let words = ["branchstat".into()].into_iter().chain(words);
            crate::Command::command().get_matches_from(words)
        };
        let (subcommand, parsed) =
            (parse(command.clone()).remove_subcommand()).expect("a command starts with its name");
        let task = Self {
            subcommand,
            arguments: command[1..].to_vec(),
            parsed,
            shards,
        };
        ensure!(
            !task.has("shard"),
            "leave out --shard: each task is given its own"
        );
        ensure!(
            !matches!(task.parsed.try_get_one("replace"), Ok(Some(true))),
            "--replace could keep old runs, since a task cannot tell them from those of the other \
             tasks. Remove the folder first, or choose another"
        );
        let stops_early = match task.subcommand.as_str() {
            "run" => task.check_experiment()?.precision().is_some(),
            "exec" => task.check_program().map(|()| false)?,
            _ => task.check_notebooks().map(|()| false)?,
        };
        ensure!(
            shards.get() == 1 || !(stops_early || task.has("precision")),
            "shards cannot stop at a precision, which depends on the runs of them all. Give a \
             number of runs, and submit again with more if need be"
        );
        Ok(task)
    }

    /// The values of an argument, by its field's name. A command that lacks it has none.
    fn paths(&self, id: &str) -> impl Iterator<Item = &Path> {
        let values = self.parsed.try_get_raw(id).ok().flatten();
        values.into_iter().flatten().map(Path::new)
    }

    fn has(&self, id: &str) -> bool {
        self.paths(id).next().is_some()
    }

    fn check_experiment(&self) -> Result<ExperimentFile> {
        let mut file = ExperimentFile::read(self.paths("file").next().context("name a file")?)?;
        if let Some(&runs) = self.parsed.get_one("runs") {
            file.experiment = file.experiment.runs(runs);
        }
        file.check()?;
        Ok(file)
    }

    fn check_program(&self) -> Result<()> {
        let program = self.paths("command").next().context("name a program")?;
        ensure!(
            which::which(program).is_ok(),
            "{} is missing or is not executable. A program in this folder is written ./NAME",
            program.display()
        );
        for file in self.paths("inputs").chain(self.paths("stdin")) {
            File::open(file).with_context(|| format!("cannot read {}", file.display()))?;
        }
        Ok(())
    }

    fn check_notebooks(&self) -> Result<()> {
        ensure!(self.has("files"), "name the notebook to submit");
        (self.paths("files")).try_for_each(crate::notebook::check)
    }

    pub fn out(&self) -> Option<&Path> {
        self.paths("out").next()
    }

    /// A notebook's `--out` holds notebooks, and its code says where results go.
    pub fn results(&self) -> Option<&Path> {
        self.out().filter(|_| self.subcommand != "notebook")
    }

    /// What `squeue` calls the job.
    pub fn name(&self) -> &OsStr {
        let mut subjects = ["name", "file", "files", "command"]
            .iter()
            .flat_map(|id| self.paths(id));
        (subjects.next().and_then(Path::file_stem)).unwrap_or("branchstat".as_ref())
    }

    pub fn script(&self) -> Result<String> {
        // Slurm would start in /tmp on a node that lacks the folder, and the results be lost there.
        let folder = quoted(std::env::current_dir()?);
        let program = quoted(std::env::current_exe()?);
        let (subcommand, shards) = (&self.subcommand, self.shards);
        let arguments = joined(&self.arguments);
        Ok(format!(
            "#!/bin/bash\n\
             cd {folder} || exit\n\
             exec {program} {subcommand} --shard \"$SLURM_ARRAY_TASK_ID/{shards}\" {arguments}\n"
        ))
    }
}
