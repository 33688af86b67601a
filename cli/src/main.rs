//! The `branchstat` command. Tables go to standard output, and messages to standard error.

mod check;
mod compare;
mod discover;
mod doctor;
mod exec;
mod flags;
mod help;
mod input;
mod known_commands;
mod measure;
mod new;
mod notebook;
mod nvcc;
mod output;
mod plot;
mod replay;
mod results;
mod run;
mod run_options;
mod submit;

use std::process::ExitCode;

use branchstat_base::notice::warn;
use clap::{CommandFactory, FromArgMatches, Parser};

/// Count the rare branches of CUDA kernels over many simulations.
#[derive(Parser)]
#[command(name = "branchstat", version)]
enum Command {
    /// Write a kernel, an experiment file and a notebook to start from.
    New(new::NewArgs),
    /// Say what is installed, what is missing, and how to get it.
    Doctor,
    /// Open JupyterLab with the Rust kernel ready.
    Lab(notebook::LabArgs),

    /// Run an experiment file, and store its results.
    Run(run::RunArgs),
    /// Run notebooks with no browser, and store their outputs.
    Notebook(notebook::NotebookArgs),
    /// Stand in for nvcc, so that `exec` can count the program that it builds.
    Nvcc(nvcc::NvccArgs),
    /// Repeat a program that `branchstat nvcc` built, and store its results.
    Exec(exec::ExecArgs),
    /// Send the shards of a `run`, `exec` or `notebook` to Slurm, as a job array.
    Submit(submit::SubmitArgs),
    /// Run one stored run again, with the values behind its hits.
    Replay(replay::ReplayArgs),
    /// Time the kernels of an experiment file or of a program, with and without their probes.
    Measure(measure::MeasureArgs),

    /// Print the summary of stored results.
    Summary(results::ReadArgs),
    /// List the runs that hold most of the hits.
    Worst(results::WorstArgs),
    /// Test whether rates rise or fall along a parameter or the steps.
    Trend(results::TrendArgs),
    /// Print the source with each site's counts beside it.
    Listing(results::ListingArgs),
    /// List the code that automatic probes do not count, and why.
    Unprobed(results::UnprobedArgs),

    /// Draw the plots of stored results, or of all the results under a folder.
    Plot(plot::PlotArgs),
    /// Write one HTML page with the summary, the plots, the worst runs and what was run.
    #[command(mut_arg("out", |out| flags::detail(out, "an .html file, or else standard output")))]
    Report(results::ReadArgs),
    /// Write a table as CSV or Parquet.
    Export(results::ExportArgs),

    /// Check rates against budgets. Exits with 0 if they held, 3 if exceeded, 4 if undecided.
    Check(check::CheckArgs),
    /// Compare the rates of two results.
    Compare(compare::CompareArgs),
    /// Join several results, counting each run once.
    Merge(compare::MergeArgs),
}

fn run_command() -> anyhow::Result<()> {
    let matches = help::grouped_by_task(Command::command()).get_matches();
    match Command::from_arg_matches(&matches)? {
        Command::New(args) => new::new(args),
        Command::Doctor => doctor::doctor(),
        Command::Lab(args) => notebook::lab(args),
        Command::Run(args) => run::run(args),
        Command::Notebook(args) => notebook::run(args),
        Command::Nvcc(args) => nvcc::nvcc(args),
        Command::Exec(args) => exec::exec(args),
        Command::Submit(args) => submit::submit(args),
        Command::Replay(args) => replay::replay(args),
        Command::Measure(args) => measure::measure(args),
        Command::Summary(args) => results::summary(args),
        Command::Worst(args) => results::worst(args),
        Command::Trend(args) => results::trend(args),
        Command::Listing(args) => results::listing(args),
        Command::Unprobed(args) => results::unprobed(args),
        Command::Plot(args) => plot::plot(args),
        Command::Report(args) => results::report(args),
        Command::Export(args) => results::export(args),
        Command::Check(args) => check::check(args),
        Command::Compare(args) => compare::compare(args),
        Command::Merge(args) => compare::merge(args),
    }
}

/// Makes a write past `ulimit -f` an error, which is reported and cleaned up after like any other.
/// An ignored signal would stay ignored in the programs that we start, and a handled one does not.
fn survive_file_size_limit() {
    extern "C" fn do_nothing(_: libc::c_int) {}
    // SAFETY: a handler that does nothing may run at any moment.
    unsafe { libc::signal(libc::SIGXFSZ, do_nothing as *const () as libc::sighandler_t) };
}

fn main() -> ExitCode {
    survive_file_size_limit();
    let Err(error) = notebook::hook().unwrap_or_else(run_command) else {
        return ExitCode::SUCCESS;
    };
    let mut causes = Vec::new();
    for cause in error.chain() {
        causes.push(cause.to_string());
        // The library's message includes its own causes.
        if cause.is::<branchstat::Error>() {
            break;
        }
    }
    warn(format_args!("error: {}", causes.join(": ")));
    ExitCode::FAILURE
}
