//! A stand-in for nvcc.

mod dependencies;
mod generated;
mod invocation;
mod project;

use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Output, Stdio};

use branchstat_base::cleanup::Scratch;
use branchstat_base::diagnostics::{Diagnostic, with_warnings_last};
use branchstat_base::error::AtPath;
use branchstat_base::notice::warn;
use branchstat_base::settings::Setting;
use branchstat_base::whole_file::write_whole;
use branchstat_base::{invalid, unavailable};
use branchstat_device::{Toolkit, headers};
use branchstat_source::{TranslationUnit, compile_withdrawing_probes};
use invocation::{Invocation, Product};

use crate::{Auto, Error, ErrorKind, Result};

/// Set for nvcc, in case it is a script that leads back here.
const NESTED: Setting = Setting("BRANCHSTAT_IN_NVCC");
/// The headers need this standard, so an older one gives way.
const STANDARD: &str = "c++14";
const OLDER_STANDARDS: [&str; 2] = ["c++03", "c++11"];

/// Runs nvcc so that what it builds can be counted as an [`Executable`](crate::Executable).
///
/// No source file is changed, and on its own the program behaves as before.
///
/// ```no_run
/// # use branchstat::Nvcc;
/// let status = Nvcc::find()?.run(["-O3", "solver.cu", "-o", "solver"])?;
/// # Ok::<(), branchstat::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Nvcc {
    compiler: PathBuf,
    auto: Option<Auto>,
    root: Option<PathBuf>,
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
        let mut arguments: Vec<OsString> = arguments.collect();
        let invocation = Invocation::read(&arguments)?;
        let scratch = Scratch::new()?;
        for (name, text) in headers::for_nvcc() {
            scratch.write(name, text)?;
        }

        if let Some(first) = invocation.sources().next() {
            raise_standard(&invocation, &mut arguments);
            if invocation.product() == Product::DeviceCode {
                let first = first.display();
                warn(format_args!(
                    "branchstat: {first} becomes device code alone, which `exec` cannot count"
                ));
            }
        }

        let mut units = Vec::new();
        let has_recorder = invocation.product() == Product::HostCode;
        for file in invocation.sources().filter(|_| has_recorder) {
            let mut unit = project::read(file, &invocation, self.root.as_deref())?;
            if let Some(choice) = &self.auto {
                unit.add_automatic_probes(choice)?;
            }
            units.push(unit);
        }
        let compile = |units: &[_]| self.compile(&invocation, arguments.clone(), units, &scratch);
        let output = compile_withdrawing_probes(&mut units, compile)
            .or_else(|error| error.attachment::<Output>().cloned().ok_or(error))?;
        // A build does not fail because nobody reads its warnings.
        _ = std::io::stderr().write_all(&output.stderr);

        let scratch_name = scratch.path().file_name().unwrap_or_default();
        let scratch_name = scratch_name.to_string_lossy();
        std::io::stdout().write_all(&dependencies::without(&scratch_name, &output.stdout)?)?;
        for file in invocation.dependency_files() {
            dependencies::clean_file(&scratch_name, &file)?;
        }
        Ok(output.status)
    }

    /// Runs nvcc once. If it fails, the error has its diagnostics, and its output attached.
    fn compile(
        &self,
        invocation: &Invocation,
        mut arguments: Vec<OsString>,
        units: &[TranslationUnit],
        scratch: &Scratch,
    ) -> Result<Output> {
        let (mut command, mut copies) = (self.command(), Vec::new());
        command.arg("-I").arg(scratch.path());
        if !units.is_empty() {
            let prelude = generated::prelude(units, &self.version(scratch)?, invocation)?;
            let prelude = scratch.write("branchstat_prelude.h", &prelude)?;
            command.arg("-include").arg(prelude);
        }
        for unit in units.iter().filter(|_| self.auto.is_some()) {
            let folder = PathBuf::from(format!("unit{}", copies.len()));
            let copy = generated::substitute(unit, scratch, &folder, &mut arguments)?;
            copies.push((copy, &unit.files[0].path));
        }
        if !invocation.prints_dependencies() {
            command.stdout(Stdio::inherit());
        }
        if invocation.sources().next().is_none() {
            command.stderr(Stdio::inherit());
        }

        let output = scratch.output_of(command.args(arguments).stdin(Stdio::inherit()));
        let mut output = output.at("run", &self.compiler)?;
        let mut log = String::from_utf8_lossy(&output.stderr).into_owned();
        for (copy, original) in copies {
            log = log.replace(&*copy.to_string_lossy(), &original.to_string_lossy());
        }
        if output.status.success() {
            output.stderr = log.into_bytes();
            return Ok(output);
        }
        output.stderr = with_warnings_last(&log).into_bytes();
        let failure = Error::new(ErrorKind::Compile, "nvcc failed").with_attachment(output);
        Err(failure.with_diagnostics(Diagnostic::all(&log)))
    }

    fn version(&self, scratch: &Scratch) -> Result<String> {
        let output = scratch.output_of(self.command().arg("--version"));
        let output = output.at("run", &self.compiler)?;
        let printed = String::from_utf8_lossy(&output.stdout);
        let version = printed.lines().find_map(|line| line.rsplit_once(", V"));
        Ok(version.map_or("nvcc".to_owned(), |(_, version)| format!("nvcc {version}")))
    }

    fn command(&self) -> Command {
        let mut command = Command::new(&self.compiler);
        command.env(NESTED.0, "1");
        command
    }
}

fn raise_standard(invocation: &Invocation, arguments: &mut [OsString]) {
    let Some(older) = invocation
        .value("-std")
        .filter(|asked| OLDER_STANDARDS.contains(asked))
    else {
        return;
    };
    for argument in arguments {
        let start = argument.to_str().and_then(|word| word.strip_suffix(older));
        if let Some(start @ ("" | "-std=" | "--std=")) = start {
            *argument = format!("{start}{STANDARD}").into();
        }
    }
}
