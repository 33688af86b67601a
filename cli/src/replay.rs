//! `branchstat replay`.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::Context;
use branchstat::{Executable, ExperimentFile, Replay, Replayed, Results};

use crate::flags::{DeviceChoice, Out, Sites, Witnesses, detail};
use crate::known_commands;
use crate::output::print;

#[derive(clap::Args)]
#[command(
    mut_arg("site", |site| detail(site, "its hit picks the launch for --buffers").requires("buffers")),
    mut_arg("out", |out| Out::as_folder(out, "a new folder for the replay's results")),
)]
pub struct ReplayArgs {
    /// A results folder.
    results: PathBuf,
    /// The id of the run, as `worst` lists it.
    run: u64,
    /// The experiment file, if it is no longer where it was.
    #[arg(long)]
    file: Option<PathBuf>,
    #[command(flatten)]
    device: DeviceChoice,
    /// Run it this many times, and name what differs between the repeats.
    #[arg(long, value_name = "N", default_value_t = 1)]
    repeats: u32,
    #[command(flatten)]
    witnesses: Witnesses,
    /// Write the buffers, as they were before the first launch that hit, to Parquet files here.
    #[arg(long, value_name = "DIR")]
    buffers: Option<PathBuf>,
    #[command(flatten)]
    sites: Sites,
    #[command(flatten)]
    out: Out,
    /// For runs of `exec`: the program and its arguments, in place of those that were stored.
    #[arg(last = true, value_name = "COMMAND", conflicts_with = "file")]
    command: Vec<OsString>,
}

pub fn replay(args: ReplayArgs) -> anyhow::Result<()> {
    let results = Results::load(&args.results)?;
    let mut replay = results.replay(args.run)?.repeats(args.repeats);
    for folder in args.buffers.iter().chain(&args.out.path) {
        let is_empty = folder
            .read_dir()
            .is_ok_and(|mut files| files.next().is_none());
        anyhow::ensure!(
            is_empty || !folder.exists(),
            "{} is not empty; choose a new folder",
            folder.display()
        );
    }
    if let Some(hits) = args.witnesses.hits {
        replay = replay.witnesses(hits);
    }
    if args.buffers.is_some() {
        replay = match &args.sites.names[..] {
            [] => replay.keep_buffers(),
            [site] => replay.keep_buffers_at(site),
            _ => anyhow::bail!("--buffers are kept at one --site; replay once for each"),
        };
    }

    let replayed = match replay.manifest().command.is_empty() && args.command.is_empty() {
        true => replay_file(&args, &replay)?,
        false => program(&args, &replay)?.replay(&replay)?,
    };
    print(&replayed)?;
    let results = replayed.results();
    for site in results.witnesses_kept()?["site"].str()?.iter().flatten() {
        print(format_args!("\n{}", results.show_witnesses(site)?))?;
    }
    if let Some((folder, snapshot)) = args.buffers.zip(replayed.snapshot().ok()) {
        snapshot.save(folder)?;
    }
    Ok(args
        .out
        .path
        .map_or(Ok(()), |folder| results.save(folder))?)
}

fn replay_file(args: &ReplayArgs, replay: &Replay) -> anyhow::Result<Replayed> {
    let file = args.file.as_deref().or(replay.file()).context(
        "these runs came from Rust code, so replay them there with `results.replay(run)`, \
         or name an experiment file with --file",
    )?;
    anyhow::ensure!(
        file.exists(),
        "there is no {}; name the experiment file with --file",
        file.display()
    );
    Ok(ExperimentFile::read(file)?.replay(replay, &args.device.open()?)?)
}

fn program(args: &ReplayArgs, replay: &Replay) -> anyhow::Result<Executable> {
    let manifest = replay.manifest();
    let stored = Executable::of(manifest)?;
    if let Some((program, arguments)) = args.command.split_first() {
        return Ok(Executable::new(program)
            .args(arguments)
            .with_settings_of(manifest));
    }
    let words = manifest.command.iter().map(String::as_str);
    anyhow::ensure!(
        known_commands::has(&manifest.command),
        "you have not run these results' command from this folder. If you trust it, add it:\n  -- {}",
        shlex::try_join(words)
            .unwrap_or_default()
            .replace(char::is_control, " ")
    );
    Ok(stored)
}
