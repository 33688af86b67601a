//! `branchstat replay`.

use std::path::PathBuf;

use anyhow::Context;
use branchstat::{ExperimentFile, Results};

use crate::output::print;
use crate::run::DeviceChoice;

#[derive(clap::Args)]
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
    /// The hits of each site to keep the values of. 8 unless given.
    #[arg(long, value_name = "N")]
    witnesses: Option<u32>,
    /// Write the buffers, as they were before the first launch that hit, to Parquet files here.
    #[arg(long, value_name = "DIR")]
    buffers: Option<PathBuf>,
    /// The site whose hit picks that launch. Any unless given.
    #[arg(long, value_name = "NAME", requires = "buffers")]
    site: Option<String>,
    /// Store the replay's results in this new folder.
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

pub fn replay(args: ReplayArgs) -> anyhow::Result<()> {
    let results = Results::load(&args.results)?;
    anyhow::ensure!(
        results.manifest().command.is_empty(),
        "these runs came from `exec`; start the program with the seed and parameters that \
         `branchstat export DIR runs` lists"
    );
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
    for folder in args.buffers.iter().chain(&args.out) {
        let is_empty = folder
            .read_dir()
            .is_ok_and(|mut files| files.next().is_none());
        anyhow::ensure!(
            is_empty || !folder.exists(),
            "{} is not empty; choose a new folder",
            folder.display()
        );
    }
    if let Some(hits) = args.witnesses {
        replay = replay.witnesses(hits);
    }
    if args.buffers.is_some() {
        replay = match &args.site {
            Some(site) => replay.keep_buffers_at(site),
            None => replay.keep_buffers(),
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
    Ok(args.out.map_or(Ok(()), |folder| results.save(folder))?)
}
