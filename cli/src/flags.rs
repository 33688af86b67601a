//! The flags that several verbs share, each defined once.
//!
//! A flag's help gives its meaning up to the first colon or full stop. A verb may change the rest,
//! through [`detail`], and a test in `help.rs` holds every verb to the one meaning.

use std::path::{Path, PathBuf};

use anyhow::Context;
use branchstat::stats::RAREST_RUN;
use branchstat::{Auto, Device, Shard};
use clap::builder::UnknownArgumentValueParser;
use clap::{Arg, Args};

/// The part of a flag's help that is the same under every verb.
pub fn meaning(flag: &Arg) -> String {
    let help = flag.get_help().unwrap_or_default().to_string();
    help.split([':', '.']).next().unwrap_or_default().to_owned()
}

/// Says what a shared flag applies to under one verb.
pub fn detail(flag: Arg, text: &str) -> Arg {
    let help = format!("{}: {text}", meaning(&flag));
    flag.help(help)
}

/// Refuses a flag's old spelling, and names the new one.
pub fn renamed(old: &'static str, new: &'static str) -> Arg {
    let refusal = UnknownArgumentValueParser::suggest(format!("here it is now spelled {new}"));
    Arg::new(old).long(old).hide(true).value_parser(refusal)
}

#[derive(Args)]
pub struct Out {
    /// Where the output goes: a .csv or .parquet file for the table, with every digit.
    #[arg(id = "out", short, long, alias = "output", value_name = "FILE")]
    pub path: Option<PathBuf>,
}

impl Out {
    /// Makes the flag name a folder, which `text` describes.
    pub fn as_folder(flag: Arg, text: &str) -> Arg {
        detail(flag, text).value_name("DIR")
    }

    /// The path, under a verb that has made the flag required.
    pub fn required(&self) -> &Path {
        self.path.as_deref().expect("clap requires --out")
    }
}

#[derive(Args)]
pub struct Sites {
    /// Consider only this site.
    #[arg(id = "site", long, value_name = "NAME")]
    pub names: Vec<String>,
}

#[derive(Args)]
pub struct Params {
    /// Give a parameter this value. Can be repeated.
    #[arg(id = "param", short, long, value_name = "NAME=VALUE", value_parser = assignment)]
    pub values: Vec<(String, String)>,
}

pub fn assignment(text: &str) -> anyhow::Result<(String, String)> {
    let (name, value) = text.split_once('=').context("write it as NAME=VALUE")?;
    Ok((name.trim().to_owned(), value.to_owned()))
}

#[derive(Args)]
pub struct ShardChoice {
    /// Do only share K of N of the runs, from 0. Shards may write to one folder at the same time.
    #[arg(long, value_name = "K/N")]
    pub shard: Option<Shard>,
}

#[derive(Args)]
pub struct Replace {
    /// Replace any results that the folder holds, once the new ones are complete.
    #[arg(id = "replace", long)]
    pub is_set: bool,
}

#[derive(Args)]
pub struct RetryFailed {
    /// Also redo the runs that are stored as failed, for instance with a longer time-out.
    #[arg(id = "retry-failed", long)]
    pub is_set: bool,
}

#[derive(Args)]
pub struct Divergence {
    /// Count warps and divergent warps: show those in place of visits and hits.
    #[arg(id = "divergence", long)]
    pub is_set: bool,
}

#[derive(Args)]
pub struct Witnesses {
    /// Keep the values of this many hits of each site in a run: 8 unless given.
    #[arg(id = "witnesses", long, value_name = "N")]
    pub hits: Option<u32>,
}

#[derive(Args)]
pub struct Rarest {
    /// The rarest kind of run that matters, as a share of all. It sets the minimum number of runs.
    #[arg(id = "rarest", long, value_name = "SHARE", default_value_t = RAREST_RUN)]
    pub share: f64,
}

#[derive(Args)]
pub struct AllowFailed {
    /// Give verdicts although up to this many runs failed. Their hits still count.
    #[arg(id = "allow-failed", long, value_name = "N", default_value_t = 0)]
    pub runs: u64,
}

#[derive(Args)]
pub struct DeviceChoice {
    /// Where to run: cpu, gpu, or several GPUs as in gpu:0,1. `auto` takes the GPU if there is one.
    #[arg(long, default_value = "auto")]
    device: String,
}

impl DeviceChoice {
    pub fn open(&self) -> branchstat::Result<Device> {
        Device::in_worker(&self.device)
    }
}

#[derive(Args)]
pub struct AutoProbes {
    /// Probe every branch, clamp, division and maths function of the device code.
    #[arg(long)]
    auto: bool,
    /// Like --auto, with only these kinds.
    #[arg(long, value_name = "KIND,...", value_delimiter = ',', value_parser = ["if", "ternary", "clamp", "nonfinite"])]
    auto_kinds: Vec<String>,
    /// Like --auto, only in files whose paths end with one of these.
    #[arg(long, value_name = "FILE,...", value_delimiter = ',')]
    auto_files: Vec<String>,
    /// Like --auto, only in these functions.
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    auto_functions: Vec<String>,
}

impl AutoProbes {
    pub fn choice(&self) -> Option<Auto> {
        let (kinds, files, functions) = (&self.auto_kinds, &self.auto_files, &self.auto_functions);
        let is_narrowed = !(kinds.is_empty() && files.is_empty() && functions.is_empty());
        (self.auto || is_narrowed)
            .then(|| Auto::all().kinds(kinds).files(files).functions(functions))
    }
}
