//! Follows a program in which the watcher has been preloaded.
//!
//! A [`Process`] has a `connection` to each watcher. Counts come through a `ring`, and `unit` turns them
//! into those of kernels and sites. All that a run has done ends up in a [`Transcript`].

mod connection;
mod kernel_name;
mod process;
mod ring;
mod runtime;
mod transcript;
mod unit;

use std::collections::HashMap;
use std::process::Command;
use std::rc::Rc;

use branchstat_base::Result;
use branchstat_base::files::{content_hash, private_temp_folder};
use branchstat_base::settings::Setting;
use branchstat_device::ProbeOptions;
use branchstat_source::Auto;
use indexmap::{IndexMap, IndexSet};
pub use process::{Halt, Process};
use runtime::RuntimeBuild;
use tempfile::TempDir;
pub use transcript::{Gathered, KernelUse, Transcript};
use unit::Unit;

use crate::preload::{Preload, WATCHER};
use crate::protocol::TIMING;

/// What sets a program's last words apart from the cause of its failure.
pub const LAST_OUTPUT: &str = ". It last wrote: ";
const SANITIZER_OPTIONS: Setting = Setting("ASAN_OPTIONS");

#[derive(Clone, Debug, Default)]
pub struct WatchOptions {
    pub probes: ProbeOptions,
    /// The probes for source that the program compiles at run time.
    pub auto: Option<Auto>,
    /// The kernel whose launches begin the steps.
    pub step_kernel: Option<String>,
    /// Whether each launch is timed.
    pub is_timed: bool,
    /// Whether source that is compiled at run time is loaded as it is, with no probes of ours.
    pub is_plain: bool,
}

/// What is kept from one start of a program to the next.
pub struct Watch {
    options: WatchOptions,
    watcher: Preload,
    /// The units that have counted, by the hashes of their descriptions.
    units: IndexMap<String, Rc<Unit>>,
    /// What NVRTC has compiled for the program, by the hash of each output.
    compiled: HashMap<String, Rc<RuntimeBuild>>,
    /// CuPy must compile each kernel once where we can see it, whatever its usual cache holds.
    cupy_cache: TempDir,
}

impl Watch {
    pub fn new(options: WatchOptions) -> Result<Self> {
        Ok(Self {
            options,
            watcher: Preload::of(WATCHER)?,
            units: IndexMap::new(),
            compiled: HashMap::new(),
            cupy_cache: private_temp_folder()?,
        })
    }

    /// The compilers of the modules that have counted, and their options.
    pub fn compilers(&self) -> (IndexSet<&str>, IndexSet<&str>) {
        let made = || self.units.values().map(|unit| &unit.made);
        let options = made().flat_map(|own| &own.options).map(String::as_str);
        (
            made().map(|own| own.compiler.as_str()).collect(),
            options.collect(),
        )
    }

    /// Whether some module has counted that cannot count divergent warps.
    pub fn lacks_details(&self) -> bool {
        self.units.values().any(|unit| !unit.made.is_detailed)
    }

    fn prepare(&self, command: &mut Command) {
        self.watcher.add_to(command);
        command.env("CUPY_CACHE_DIR", self.cupy_cache.path());
        // AddressSanitizer otherwise refuses to start behind a preloaded library.
        let sanitizer = SANITIZER_OPTIONS.text().unwrap_or_default();
        command.env(
            SANITIZER_OPTIONS.0,
            format!("verify_asan_link_order=0:{sanitizer}"),
        );
        match self.options.is_timed {
            true => command.env(TIMING, "1"),
            false => command.env_remove(TIMING),
        };
    }

    /// Each description is decoded once, however often the program starts.
    fn unit(&mut self, description: &[u8]) -> Result<Rc<Unit>> {
        let hash = content_hash(description);
        if !self.units.contains_key(&hash) {
            let unit = Unit::new(description, self.options.probes)?;
            self.units.insert(hash.clone(), Rc::new(unit));
        }
        Ok(self.units[&hash].clone())
    }
}
