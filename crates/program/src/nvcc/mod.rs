//! A stand-in for nvcc.

mod assembly;
mod build;
mod dependencies;
mod invocation;
mod project;
mod script;

use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Output, Stdio};

use branchstat_base::cleanup::Scratch;
use branchstat_base::diagnostics::{with_lines_as_written, with_warnings_last};
use branchstat_base::error::AtPath;
use branchstat_base::files::read_text;
use branchstat_base::notice::warn;
use branchstat_base::settings::Setting;
use branchstat_base::whole_file::write_whole;
use branchstat_base::{Result, invalid, unavailable};
use branchstat_device::{Toolkit, headers};
use branchstat_source::{Auto, compile_withdrawing_probes};
use build::Build;
use invocation::Invocation;
use script::Script;

/// Set for nvcc, in case it is a script that leads back here.
const NESTED: Setting = Setting("BRANCHSTAT_IN_NVCC");
/// The folder in the scratch folder that has our headers.
const HEADERS: &str = "include";

// `branchstat` puts an example in front of this comment.
/// No source file is changed, and on its own the program behaves as before.
#[derive(Clone, Debug)]
pub struct Nvcc {
    compiler: PathBuf,
    auto: Option<Auto>,
    root: Option<PathBuf>,
    is_detailed: bool,
}

impl Nvcc {
    /// The nvcc on the `PATH`, or else the first in a folder where CUDA is sought, such as
    /// `CUDA_HOME`, `CUDA_PATH` or `/usr/local/cuda`.
    pub fn find() -> Result<Self> {
        Toolkit::find().nvcc().map(Self::at).ok_or_else(|| {
            unavailable!("nvcc is not on the PATH. Install the CUDA toolkit, or set CUDA_HOME")
        })
    }

    /// The nvcc at this path.
    pub fn at(compiler: impl AsRef<Path>) -> Self {
        Self {
            compiler: compiler.as_ref().to_owned(),
            auto: None,
            root: None,
            is_detailed: false,
        }
    }

    /// Where this nvcc is.
    pub fn path(&self) -> &Path {
        &self.compiler
    }

    /// Compiles copies of the sources with automatic probes in. The files and functions that the
    /// choice names need not be in every source.
    pub fn auto(mut self, choice: Auto) -> Self {
        self.auto = Some(choice);
        self
    }

    /// Has probes also count divergent warps, and keep witnesses at every site. The kernels are then
    /// slower, so this suits a build for replays.
    pub fn detailed(mut self) -> Self {
        self.is_detailed = true;
        self
    }

    /// The folder that results name files from. The default is the outermost one above each source
    /// with a Makefile or `CMakeLists.txt`, within its Git checkout.
    pub fn root(mut self, folder: impl AsRef<Path>) -> Self {
        self.root = Some(folder.as_ref().to_owned());
        self
    }

    /// Copies `branchstat.cuh` and `branchstat/marks.h` into a folder, for compilers that are not
    /// run through this. A file that is there already must be the same.
    pub fn write_headers(folder: impl AsRef<Path>) -> Result<()> {
        for (name, text) in headers::for_users() {
            let path = folder.as_ref().join(name);
            if path.exists() && fs::read(&path).at("read", &path)? != text.as_bytes() {
                let path = path.display();
                return Err(invalid!("{path} exists and differs; remove it first"));
            }
            write_whole(&path, |file| Ok(file.write_all(text.as_bytes())?))?;
        }
        Ok(())
    }

    /// Runs nvcc with these arguments, and gives its exit status. Its messages pass through, with
    /// the errors ahead of the warnings.
    pub fn run(&self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Result<ExitStatus> {
        if NESTED.is_set() {
            return Err(invalid!(
                "the nvcc that `branchstat nvcc` ran leads back to it. Name the real one, as in \
                 `branchstat nvcc /usr/local/cuda/bin/nvcc ...`"
            ));
        }
        let arguments = arguments.into_iter().map(|word| word.as_ref().to_owned());
        let arguments: Vec<OsString> = arguments.collect();
        let invocation = Invocation::read(&arguments)?;
        let scratch = Scratch::new()?;
        for (name, text) in headers::for_programs() {
            scratch.write(Path::new(HEADERS).join(name), text)?;
        }
        let output = self.build(&arguments, &invocation, &scratch);
        let output = output.or_else(|error| error.attachment::<Output>().cloned().ok_or(error))?;
        let log = with_lines_as_written(&String::from_utf8_lossy(&output.stderr), |at| {
            let text = read_text(Path::new(&at.file)).ok()?;
            Some(
                text.lines()
                    .nth(at.line.checked_sub(1)? as usize)?
                    .to_owned(),
            )
        });
        let log = match output.status.success() {
            true => log,
            false => with_warnings_last(&log),
        };
        // A build does not fail because nobody reads its warnings.
        _ = io::stderr().write_all(log.as_bytes());
        io::stdout().write_all(&output.stdout)?;
        Ok(output.status)
    }

    /// Asks nvcc which tools it would run, and runs those with the pass between them.
    fn build(
        &self,
        arguments: &[OsString],
        invocation: &Invocation,
        scratch: &Scratch,
    ) -> Result<Output> {
        let has_stream = arguments.iter().any(|word| word == "-");
        if invocation.has_any(&["-dryrun", "-optix-ir"])
            || (has_stream && invocation.has_any(&["-E"]))
        {
            return self.call(arguments, scratch);
        } else if has_stream {
            return Err(invalid!(
                "probes need files that can be read again, so name a file in place of `-`"
            ));
        }
        let dry_run = |arguments: &[OsString]| {
            let mut output = self.call(&[&["--dryrun".into()], arguments].concat(), scratch)?;
            let script = Script::take_from(&mut output.stderr, invocation.has_any(&["-v"]))?;
            Result::<_>::Ok((script, output))
        };
        let (mut script, mut output) = dry_run(arguments)?;
        if script.defers_code_generation() {
            warn(
                "branchstat: probes cannot be optimised at link time, so this is built without `-dlto`",
            );
            (script, output) = dry_run(&invocation.without_lto)?;
        }
        if !output.status.success() || script.steps.is_empty() {
            return Ok(output);
        }

        let (mut units, our_headers) = (Vec::new(), scratch.path().join(HEADERS));
        for (file, options) in script.sources() {
            let mut unit = project::read(file, &options, self.root.as_deref(), &our_headers)?;
            if let Some(choice) = &self.auto {
                unit.add_automatic_probes(choice)?;
            }
            units.push(unit);
        }
        let compile = |units: &[_]| {
            Build::new(
                &script,
                invocation,
                self.is_detailed,
                scratch,
                output.clone(),
            )?
            .run(units)
        };
        compile_withdrawing_probes(&mut units, compile)
    }

    fn call(&self, arguments: &[OsString], scratch: &Scratch) -> Result<Output> {
        let mut command = Command::new(&self.compiler);
        command
            .arg("-I")
            .arg(scratch.path().join(HEADERS))
            .args(arguments);
        command.env(NESTED.0, "1").stdin(Stdio::inherit());
        scratch.output_of(&mut command).at("run", &self.compiler)
    }
}
