//! The files that a program's arguments name: a script, the program behind `mpirun`, its data.

use std::ffi::OsString;
use std::path::Path;
use std::time::SystemTime;

use branchstat_base::files::file_hash;
use indexmap::IndexMap;

/// When each file was last written. One that changes during the runs is an output, not an input.
pub(super) struct NamedFiles(IndexMap<String, SystemTime>);

impl NamedFiles {
    /// Also gives each file's hash. A name is a whole argument, or what follows its `=`.
    pub fn of(arguments: &[OsString]) -> (Self, IndexMap<String, String>) {
        let arguments = arguments.iter().filter_map(|argument| argument.to_str());
        let names = arguments.flat_map(|text| [Some(text), text.split_once('=').map(|it| it.1)]);
        let files = names.flatten().filter_map(|name| {
            let (written, hash) = (last_written(name)?, file_hash(Path::new(name)).ok()?);
            Some(((name.to_owned(), written), (name.to_owned(), hash)))
        });
        let (times, hashes) = files.unzip();
        (Self(times), hashes)
    }

    pub fn is_unchanged(&self, name: &str) -> bool {
        last_written(name).as_ref() == self.0.get(name)
    }
}

fn last_written(name: &str) -> Option<SystemTime> {
    let metadata = std::fs::metadata(name).ok()?;
    metadata.modified().ok().filter(|_| metadata.is_file())
}
