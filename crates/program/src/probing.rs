//! The steps of giving a module probes that are the same under nvcc and NVRTC.

use std::path::Path;

use branchstat_base::{Error, ErrorKind, Result};
use branchstat_ptx::Declined;
use branchstat_ptx::resident::{self, Options, Resident};
use branchstat_source::{Source, TranslationUnit};

use crate::description::{Description, Making};
use crate::registers::Registers;

/// What goes in front of a CUDA file. Its guards empty any other copy of our headers.
pub(crate) fn prelude(is_detailed: bool) -> String {
    let details = match is_detailed {
        true => "#define BRANCHSTAT_DIVERGENCE\n#define BRANCHSTAT_EVERY_SITE\n",
        false => "",
    };
    // The watcher sets the real limit on witnesses.
    format!(
        "#define BRANCHSTAT_RESIDENT\n#define BRANCHSTAT_WITNESSES 1\n{details}\
         #include <branchstat/automatic.cuh>\n"
    )
}

/// A file as a compiler with these options sees it. Headers are read from the folders that are `own`.
pub(crate) fn source_with(
    file: &Path,
    options: &[String],
    is_own: impl Fn(&Path) -> bool,
) -> Source {
    let (mut source, mut words) = (Source::file(file), options.iter().map(String::as_str));
    while let Some(word) = words.next() {
        let mut value = |short, long: &str| match word {
            _ if word == short || word == long => words.next(),
            _ => word
                .strip_prefix(short)
                .or(word.strip_prefix(&format!("{long}="))),
        };
        if let Some(folder) = value("-I", "--include-path") {
            if is_own(Path::new(folder)) {
                source = source.include_dir(folder);
            }
        } else if let Some(define) = value("-D", "--define-macro") {
            let (name, value) = define.split_once('=').unwrap_or((define, "1"));
            if !is_the_compilers(name) {
                source = source.define(name, value);
            }
        } else if matches!(word.trim_start_matches('-'), "fmad=0" | "fmad=false") {
            source = source.unfused();
        }
    }
    source
}

/// Whether nvcc itself defines a macro for its preprocessor.
fn is_the_compilers(name: &str) -> bool {
    let starts = [
        "__CUDACC",
        "__CUDA_ARCH",
        "__CUDA_API_VER",
        "__NVCC",
        "CUDA_DOUBLE_MATH",
    ];
    starts.iter().any(|start| name.starts_with(start))
}

/// A module that has been through the pass.
pub(crate) struct Probed {
    pub resident: Resident,
    description: Vec<u8>,
}

impl Probed {
    /// `None` if the module has nothing to count. With a reason, it gets the `portable` probe throughout.
    pub fn of(
        marked_ptx: &str,
        unit: &TranslationUnit,
        made: &Making,
        is_relocatable: bool,
        portable: Option<Declined>,
    ) -> Result<Option<Self>> {
        let options = Options {
            may_fuse: unit.may_fuse,
            is_relocatable,
            portable,
        };
        let lowered = resident::lower(marked_ptx, options).map_err(|reason| {
            let message = format!("{} cannot have probes, because of {reason}", unit.name());
            Error::new(ErrorKind::Unsupported, message).caused_by(reason)
        })?;
        let Some(resident) = lowered else {
            return Ok(None);
        };
        let description = Description {
            made: made.clone(),
            unit: unit.clone(),
            layout: resident.layout.clone(),
        };
        let description = description.encode()?;
        Ok(Some(Self {
            resident,
            description,
        }))
    }

    pub fn ptx(&self, caps: &Registers) -> String {
        self.resident.finish(&self.description, caps)
    }
}
