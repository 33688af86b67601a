//! An evcxr context with no Jupyter around it, which runs cells and knows when one has failed.

use std::fs::File;
use std::io::{Seek, SeekFrom};
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{env, thread};

use anyhow::{Context, Result, bail, ensure};
use evcxr::{CommandContext, EvalContext};

use super::build::pool::Lease;
use super::cell::{Cell, SENTINEL};
use super::outputs::CellOutputs;
use super::streams::{Printed, Streams};
use super::{diagnostics, environment, runtime};

/// What evcxr's `?` prints. evcxr overlooks it after text that had no newline.
const EVCXR_ERROR_MARK: &str = "EVCXR_ERROR_OCCURRED";

/// One evcxr context, which runs any number of notebooks in turn.
pub struct Session {
    context: CommandContext,
    streams: Streams,
    // This field is dropped last, so that the folder is ours until the cells' process has ended.
    _lease: Lease,
}

impl Session {
    /// Changes this process's environment and working directory. Call before any thread starts.
    ///
    /// Cells also see the variables in `settings`.
    pub fn start(settings: impl IntoIterator<Item = (&'static str, String)>) -> Result<Self> {
        let lease = environment::enter()?;
        // evcxr prefers an `evcxr.toml` in the working directory to ours.
        env::set_current_dir(&lease.folder.root)?;
        let stderr_path = lease.folder.scratch().join("stderr");
        let stderr = File::create_new(&stderr_path)?;
        let mut cell_process = Command::new(env::current_exe()?);
        cell_process
            .env(runtime::STDERR_FILE.0, stderr_path)
            .envs(settings);
        let (context, evcxr) = EvalContext::with_subprocess_command(cell_process)
            .context("cannot start evcxr, which needs a working Rust compiler and linker")?;
        Ok(Self {
            context: CommandContext::with_eval_context(context),
            streams: Streams { evcxr, stderr },
            _lease: lease,
        })
    }

    /// Forgets every variable, item, `:dep` and setting, and runs the next cells in `folder`.
    pub fn begin_notebook(&mut self, folder: &Path) -> Result<()> {
        env::set_current_dir(folder)?;
        self.context.reset_config();
        // This starts a new process for the cells, which inherits the working directory.
        self.context.execute(":clear")?;
        self.streams.stderr.seek(SeekFrom::End(0))?;
        Ok(())
    }

    /// Runs one cell, for at most `limit` once it is compiled. The error says why it failed.
    pub fn run(&mut self, cell: &Cell, limit: Option<Duration>) -> Result<CellOutputs> {
        ensure!(
            cell.commands(":quit").next().is_none(),
            "`:quit` would end the run with nothing stored. Remove it"
        );

        let (done, process) = (AtomicBool::new(false), self.context.process_handle());
        let stop = || _ = process.lock().map(|mut process| process.kill());
        let (result, printed) = thread::scope(|scope| {
            let reader = scope.spawn(|| self.streams.follow(&done, limit, stop));
            let result = {
                let _even_on_panic = SetOnDrop(&done);
                self.context.execute(&cell.instrumented())
            };
            (result, reader.join().expect("reading lines cannot panic"))
        });
        let Printed {
            stdout,
            stderr,
            timed_out,
        } = printed?;
        if let (true, Some(limit)) = (timed_out, limit) {
            bail!("it was still running after the --cell-timeout of {limit:?}");
        }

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
}

struct SetOnDrop<'a>(&'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Release);
    }
}
