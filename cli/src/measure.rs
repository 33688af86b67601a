//! `branchstat measure`.

use std::ffi::OsString;
use std::path::PathBuf;

use branchstat::{Executable, ExperimentFile};

use crate::flags::{AutoProbes, DeviceChoice};
use crate::output::print;

#[derive(clap::Args)]
pub struct MeasureArgs {
    /// The experiment, as a TOML file.
    #[arg(
        value_name = "FILE",
        required_unless_present = "command",
        conflicts_with = "command"
    )]
    path: Option<PathBuf>,
    #[command(flatten)]
    device: DeviceChoice,
    #[command(flatten)]
    auto: AutoProbes,
    /// The same program from plain nvcc. One that compiles its kernels at run time needs none.
    #[arg(long, value_name = "PROGRAM", requires = "command")]
    plain: Option<PathBuf>,
    /// A program and its arguments, in place of a file.
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

pub fn measure(args: MeasureArgs) -> anyhow::Result<()> {
    let Some((program, arguments)) = args.command.split_first() else {
        let mut file = ExperimentFile::read(args.path.expect("clap requires a file"))?;
        if let Some(choice) = args.auto.choice() {
            file.source = file.source.auto(choice);
        }
        let costs = file.measure(&args.device.open()?)?;
        return print(Vec::from_iter(costs.iter().map(ToString::to_string)).join("\n\n"));
    };
    let plain = Executable::new(args.plain.unwrap_or(program.into())).args(arguments);
    let mut probed = Executable::new(program).args(arguments);
    if let Some(choice) = args.auto.choice() {
        probed = probed.auto(choice);
    }
    print(probed.measure(&plain)?)
}
