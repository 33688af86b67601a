//! An evcxr context with no Jupyter around it, which runs cells and knows when one has failed.

use std::env;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use evcxr::{CommandContext, EvalContext, EvalContextOutputs};

use super::build::pool::Claim;
use super::build::{FIRST_BUILD_NOTICE, first_build_is_due};
use super::cell::{Cell, END_OF_OUTPUT, SENTINEL};
use super::outputs::CellOutputs;
use super::toolchain::Toolchain;
use super::{diagnostics, environment, runtime};

/// What evcxr's `?` prints. evcxr overlooks it after text that had no newline.
const EVCXR_ERROR_MARK: &str = "EVCXR_ERROR_OCCURRED";

/// One warm context, for any number of notebooks in turn.
pub struct Session {
    context: CommandContext,
    streams: EvalContextOutputs,
    stderr: File,
    toolchain: Toolchain,
    // Last, so that the folder is ours until the cells' process has ended.
    _claim: Claim,
}

impl Session {
    /// Changes this process's environment and working directory. Call before any thread starts.
    pub fn start() -> Result<Self> {
        let (claim, toolchain) = environment::enter()?;
        // evcxr prefers an `evcxr.toml` in the working directory to ours.
        env::set_current_dir(&claim.folder.root)?;
        let stderr_path = claim.folder.scratch().join("stderr");
        let stderr = File::create_new(&stderr_path)?;
        let mut cell_process = Command::new(env::current_exe()?);
        cell_process.env(runtime::STDERR_FILE, stderr_path);
        let (context, streams) = EvalContext::with_subprocess_command(cell_process)
            .context("cannot start evcxr, which needs a working Rust compiler and linker")?;
        Ok(Self {
            context: CommandContext::with_eval_context(context),
            streams,
            stderr,
            toolchain,
            _claim: claim,
        })
    }

    /// Forgets every variable, item, `:dep` and setting, and runs the next cells in `folder`.
    pub fn begin_notebook(&mut self, folder: &Path) -> Result<()> {
        env::set_current_dir(folder)?;
        self.context.reset_config();
        // This starts a new process for the cells, which inherits the working directory.
        self.context.execute(":clear")?;
        self.take_stderr()?;
        Ok(())
    }

    /// Runs one cell. The error says why it failed.
    pub fn run(&mut self, cell: &Cell) -> Result<CellOutputs> {
        ensure!(
            cell.commands(":quit").next().is_none(),
            "`:quit` would end the run with nothing stored. Remove it"
        );
        if cell.depends_on_library() && first_build_is_due(&self.toolchain.version)? {
            eprintln!("{FIRST_BUILD_NOTICE}");
        }

        let done = AtomicBool::new(false);
        let (result, stdout) = thread::scope(|scope| {
            // evcxr does not return until someone has read the cell's standard output.
            let reader = scope.spawn(|| read_stdout(&self.streams, &done));
            let result = {
                let _even_on_panic = SetOnDrop(&done);
                self.context.execute(&cell.instrumented())
            };
            (result, reader.join().expect("reading lines cannot panic"))
        });
        let stderr = self.take_stderr()?;

        let display = match result {
            Ok(outputs) => outputs.content_by_mime_type,
            Err(error) => bail!(diagnostics::reported(&error, cell, &stderr)),
        };
        let has_sentinel = (self.context.variables_and_types()).any(|(name, _)| name == SENTINEL);
        let returned_error = stdout.lines().any(|line| line.ends_with(EVCXR_ERROR_MARK));
        if returned_error || (cell.has_code() && !has_sentinel) {
            bail!(diagnostics::stopped_early(&stderr));
        }
        Ok(CellOutputs {
            stdout,
            stderr,
            display,
        })
    }

    /// What the cells have written to standard error since the last call.
    fn take_stderr(&mut self) -> Result<String> {
        let mut bytes = Vec::new();
        self.stderr.read_to_end(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }
}

/// Collects the cell's standard output until `done`.
fn read_stdout(streams: &EvalContextOutputs, done: &AtomicBool) -> String {
    let mut text = String::new();
    while !(done.load(Ordering::Acquire) && streams.stdout.is_empty()) {
        if let Ok(line) = streams.stdout.recv_timeout(Duration::from_millis(5)) {
            match line.strip_suffix(END_OF_OUTPUT) {
                Some(unfinished_line) => text += unfinished_line,
                None => text.extend([&line, "\n"]),
            }
        }
    }
    text
}

struct SetOnDrop<'a>(&'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Release);
    }
}
