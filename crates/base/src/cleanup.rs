//! Processes and temporary folders that do not outlive this process, however it ends.
//!
//! A killed process runs no destructor, and a library has no business handling its caller's signals.
//! So a shell waits for a pipe to close, as the system does when this process ends, and then cleans up.

use std::fs;
use std::io::{self, PipeWriter};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};

use tempfile::TempDir;

use crate::Result;
use crate::error::AtPath;
use crate::files::{folder_of, private_temp_folder};

/// A shell that runs a script when its input closes. Dropping it calls the script off.
struct Watcher {
    shell: Child,
    input: PipeWriter,
}

impl Watcher {
    /// The script finds `argument` in `$1`.
    fn start(script: &str, argument: &Path, output: Stdio) -> io::Result<Self> {
        let (reader, input) = io::pipe()?;
        // Its own process group hides it from Ctrl-C, but a scheduler signals every process of a job.
        let script = format!("trap '' INT TERM HUP QUIT; read -r _; {script}");
        let shell = Command::new("/bin/sh")
            .args(["-c", &script, "branchstat-cleanup"])
            .arg(argument)
            .env_remove("LD_PRELOAD")
            .process_group(0)
            .stdin(reader)
            .stdout(output)
            .stderr(Stdio::null())
            .spawn()?;
        Ok(Self { shell, input })
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        _ = self.shell.kill();
        _ = self.shell.wait();
    }
}

/// A temporary folder that only this user can read, for a compiler to work in.
pub struct Scratch {
    folder: TempDir,
    remover: Watcher,
}

impl Scratch {
    pub fn new() -> Result<Self> {
        let folder = private_temp_folder()?;
        // A compiler that has just been killed may still complete the creation of a file.
        let script = r#"for _ in 1 2; do command -p rm -rf -- "$1" && break; done"#;
        let remover = Watcher::start(script, folder.path(), Stdio::null());
        Ok(Self {
            remover: remover.at("run", Path::new("/bin/sh"))?,
            folder,
        })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Writes a file under this folder, with any folders in its name, and gives its path.
    pub fn write(&self, name: impl AsRef<Path>, text: &str) -> Result<PathBuf> {
        let path = self.path().join(name);
        fs::create_dir_all(folder_of(&path)).at("create", &path)?;
        fs::write(&path, text).at("write", &path)?;
        Ok(path)
    }

    /// Runs a command to its end with its temporary files in this folder. If this process ends
    /// first, so do the command and all that it has started.
    pub fn output_of(&self, command: &mut Command) -> io::Result<Output> {
        // The killer holds the remover's input open, so that the folder goes after the command.
        let remover = self.remover.input.try_clone()?;
        let killer = Watcher::start("kill -s KILL 0", self.path(), remover.into())?;
        let group = killer.shell.id().cast_signed();
        let command = command.process_group(group).env("TMPDIR", self.path());
        command.output()
    }
}
