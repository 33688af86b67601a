//! A stand-in for nvcc.

mod dependencies;
mod invocation;
mod prelude;
mod project;
mod rewriting;

use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Output, Stdio};

use branchstat_base::cleanup::Scratch;
use branchstat_base::diagnostics::Diagnostic;
use branchstat_base::error::AtPath;
use branchstat_base::files::folder_of;
use branchstat_base::invalid;
use branchstat_base::notice::warn;
use branchstat_base::settings::Setting;
use branchstat_device::headers;
use invocation::{Invocation, Product};

use super::unit::Unit;
use crate::{Auto, Error, ErrorKind, Result};

/// Set for nvcc, in case it is a script that leads back here.
const NESTED: &str = "BRANCHSTAT_IN_NVCC";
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
    /// The nvcc on the `PATH`, or else under `CUDA_HOME`, `CUDA_PATH` or `/usr/local/cuda`.
    pub fn find() -> Result<Self> {
        let toolkits = ["CUDA_HOME", "CUDA_PATH"].map(|name| Setting(name).path());
        let toolkits = toolkits.into_iter().flatten();
        let mut compilers = toolkits
            .chain(["/usr/local/cuda".into()])
            .map(|toolkit| toolkit.join("bin/nvcc"));
        let found = which::which("nvcc").ok();
        let found = found.or_else(|| compilers.find(|compiler| compiler.is_file()));
        found.map(Self::at).ok_or_else(|| {
            let message = "nvcc is not on the PATH. Install the CUDA toolkit, or set CUDA_HOME";
            Error::new(ErrorKind::Unavailable, message)
        })
    }

    /// This nvcc.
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
            write(&path, text)?;
        }
        Ok(())
    }

    /// Runs nvcc with these arguments, and gives its exit status. Its messages pass through.
    pub fn run(&self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Result<ExitStatus> {
        if std::env::var_os(NESTED).is_some() {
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
            write(&scratch.path().join(name), text)?;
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

        let mut units = self.units(&invocation, &scratch)?;
        let output = loop {
            let output = self.compile(&invocation, &arguments, &units, &scratch)?;
            let diagnostics = Diagnostic::all(&String::from_utf8_lossy(&output.stderr));
            let mut is_changed = false;
            for unit in units.iter_mut().filter(|_| !output.status.success()) {
                is_changed |= rewriting::withdraw_blamed(&mut unit.program, &diagnostics);
            }
            if !is_changed {
                break output;
            }
        };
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

    /// One attempt. With automatic probes its messages are held back, since another may follow.
    fn compile(
        &self,
        invocation: &Invocation,
        arguments: &[OsString],
        units: &[Unit],
        scratch: &Scratch,
    ) -> Result<Output> {
        let mut command = self.command();
        command
            .arg("-I")
            .arg(scratch.path())
            .stdin(Stdio::inherit());
        if !units.is_empty() {
            let prelude = scratch.path().join("branchstat_prelude.h");
            write(&prelude, &prelude::text(units)?)?;
            command.arg("-include").arg(prelude);
        }
        let (mut arguments, mut copies) = (arguments.to_vec(), Vec::new());
        for unit in units.iter().filter(|_| self.auto.is_some()) {
            let folder = scratch.path().join(format!("unit{}", copies.len()));
            let copy = rewriting::substitute(&unit.program, &folder, &mut arguments)?;
            copies.push((copy, &unit.program.files[0].path));
        }
        if !invocation.prints_dependencies() {
            command.stdout(Stdio::inherit());
        }
        if copies.is_empty() {
            command.stderr(Stdio::inherit());
        }

        let output = scratch.output_of(command.args(arguments));
        let mut output = output.at("run", &self.compiler)?;
        for (copy, original) in copies {
            let log = String::from_utf8_lossy(&output.stderr);
            let log = log.replace(&*copy.to_string_lossy(), &original.to_string_lossy());
            output.stderr = log.into_bytes();
        }
        Ok(output)
    }

    /// The sources that will hold a recorder.
    fn units(&self, invocation: &Invocation, scratch: &Scratch) -> Result<Vec<Unit>> {
        let sources = invocation.sources();
        let sources = sources.filter(|_| invocation.product() == Product::HostCode);
        let units = sources.map(|file| {
            let (mut program, files) = project::read(file, invocation, self.root.as_deref())?;
            if let Some(choice) = &self.auto {
                program.add_automatic_probes(choice)?;
            }
            Ok(Unit {
                compiler: self.version(scratch)?,
                options: invocation.recorded_options(),
                program,
                files,
                declarations: Default::default(),
            })
        });
        units.collect()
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
        command.env(NESTED, "1");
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

fn write(path: &Path, text: &str) -> Result<()> {
    let folder = folder_of(path);
    fs::create_dir_all(folder).at("create", folder)?;
    fs::write(path, text).at("write", path)
}
