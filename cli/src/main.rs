//! The `branchstat` command. Tables go to standard output, and messages to standard error.

mod notebook;
mod results;
mod run;

use std::process::ExitCode;

use clap::Parser;

/// Count the rare branches of CUDA kernels over many simulations.
#[derive(Parser)]
#[command(name = "branchstat", version)]
enum Command {
    /// Run notebooks with no browser, and store their outputs.
    Notebook(notebook::NotebookArgs),
    /// Open JupyterLab with the Rust kernel ready.
    Lab(notebook::LabArgs),
    /// Run an experiment file, and store its results.
    Run(run::RunArgs),
    /// Print the summary of stored results.
    Summary(results::SummaryArgs),
    /// Write a table as CSV or Parquet.
    Export(results::ExportArgs),
    /// Draw the plots of stored results.
    Plot(results::PlotArgs),
}

fn main() -> ExitCode {
    let outcome = notebook::hook().unwrap_or_else(|| match Command::parse() {
        Command::Notebook(args) => notebook::run(args),
        Command::Lab(args) => notebook::lab(args),
        Command::Run(args) => run::run(args),
        Command::Summary(args) => results::summary(args),
        Command::Export(args) => results::export(args),
        Command::Plot(args) => results::plot(args),
    });
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
