//! `branchstat replay`.

use std::path::PathBuf;

use anyhow::Context;
use branchstat::{ExperimentFile, Results};

use crate::flags::{DeviceChoice, Out, Sites, Witnesses, detail};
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
}

pub fn replay(args: ReplayArgs) -> anyhow::Result<()> {
    let results = Results::load(&args.results)?;
    let mut replay = results.replay(args.run)?.repeats(args.repeats);
    let file = args.file.as_deref().or(replay.file()).context(
        "these runs came from Rust code, so replay them there with `results.replay(run)`, \
         or name an experiment file with --file",
    )?;
    anyhow::ensure!(
        file.exists(),
        "there is no {}; name the experiment file with --file",
        file.display()
    );
    let file = ExperimentFile::read(file)?;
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

    let replayed = file.replay(&replay, &args.device.open()?)?;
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
