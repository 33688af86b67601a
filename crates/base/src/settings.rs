//! The environment variables by which a user steers branchstat. An empty one counts as unset.

use std::env;
use std::ffi::OsString;
use std::fmt::Display;
use std::path::PathBuf;
use std::str::FromStr;

use crate::{Result, invalid};

/// Where compiled kernels and notebook builds are kept.
pub const CACHE_DIR: Setting = Setting("BRANCHSTAT_CACHE_DIR");
/// What `auto` stands for: `cpu`, `gpu` or a list such as `gpu:0,1`.
pub const DEVICE: Setting = Setting("BRANCHSTAT_DEVICE");
/// Whether devices are opened in a worker process: `1` or `0`.
pub const WORKER: Setting = Setting("BRANCHSTAT_WORKER");
/// If `1`, falling back to the portable probe on a GPU is an error, not a warning.
pub const STRICT: Setting = Setting("BRANCHSTAT_STRICT");
/// The share of the runs that each stored experiment does, as `K/N`.
pub const SHARD: Setting = Setting("BRANCHSTAT_SHARD");
/// Any text that changes when a notebook's code does.
pub const CODE: Setting = Setting("BRANCHSTAT_CODE");
/// The C++ compiler of the CPU back end, perhaps with options.
pub const CXX: Setting = Setting("CXX");
/// Set by evcxr in the process that runs a notebook's cells.
pub const IN_NOTEBOOK: Setting = Setting("EVCXR_IS_RUNTIME");
/// The folder by which the cells' process reaches our own Jupyter kernel.
pub const KERNEL: Setting = Setting("BRANCHSTAT_KERNEL");
const TMPDIR: Setting = Setting("TMPDIR");

/// An environment variable, by name.
#[derive(Clone, Copy)]
pub struct Setting(pub &'static str);

impl Setting {
    pub fn value(self) -> Option<OsString> {
        env::var_os(self.0).filter(|value| !value.is_empty())
    }

    pub fn is_set(self) -> bool {
        self.value().is_some()
    }

    pub fn text(self) -> Option<String> {
        Some(self.value()?.to_string_lossy().into_owned())
    }

    pub fn path(self) -> Option<PathBuf> {
        self.value().map(PathBuf::from)
    }

    /// The folders of a search path such as `LD_LIBRARY_PATH`.
    pub fn paths(self) -> Vec<PathBuf> {
        let list = self.value().unwrap_or_default();
        let folders = env::split_paths(&list);
        Vec::from_iter(folders.filter(|folder| !folder.as_os_str().is_empty()))
    }

    /// The value as a `T`. An error names the variable.
    pub fn parse<T: FromStr<Err: Display>>(self) -> Result<Option<T>> {
        let parsed = self.text().map(|text| text.parse()).transpose();
        parsed.map_err(|cause| invalid!("{}: {cause}", self.0))
    }

    pub fn switch(self) -> Result<Option<bool>> {
        match self.text().as_deref() {
            None => Ok(None),
            Some("0") => Ok(Some(false)),
            Some("1") => Ok(Some(true)),
            Some(other) => Err(invalid!("{} is `{other}`; set it to 0 or 1", self.0)),
        }
    }
}

/// Where compiled kernels and notebook builds are kept: `$BRANCHSTAT_CACHE_DIR`, or if that is
/// unset or empty, `branchstat` in the user's cache folder. Other files there are left alone.
pub fn cache_dir() -> PathBuf {
    let usual = || dirs::cache_dir().unwrap_or_default().join("branchstat");
    CACHE_DIR.path().unwrap_or_else(usual)
}

/// Where temporary files go.
pub fn temp_dir() -> PathBuf {
    TMPDIR.path().unwrap_or_else(|| "/tmp".into())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ErrorKind;

    fn set(name: &'static str, value: &str) -> Setting {
        // SAFETY: this crate's tests reach the environment only through `std`, which locks it.
        unsafe { env::set_var(name, value) };
        Setting(name)
    }

    #[test]
    fn an_empty_variable_or_folder_counts_as_unset() -> Result<()> {
        let empty = set("BRANCHSTAT_TEST_EMPTY", "");
        assert!(!empty.is_set() && empty.path().is_none() && empty.paths().is_empty());
        assert_eq!((empty.switch()?, empty.parse::<u32>()?), (None, None));
        let list = set("BRANCHSTAT_TEST_LIST", ":/a::b:");
        assert_eq!(list.paths(), ["/a", "b"].map(PathBuf::from));
        Ok(())
    }

    #[test]
    fn a_bad_value_is_refused_by_the_name_of_its_variable() -> Result<()> {
        let one = set("BRANCHSTAT_TEST_ONE", "1");
        assert_eq!((one.switch()?, one.parse()?), (Some(true), Some(1)));
        let bad = set("BRANCHSTAT_TEST_BAD", "yes");
        for refusal in [bad.switch().unwrap_err(), bad.parse::<u32>().unwrap_err()] {
            assert_eq!(refusal.kind(), ErrorKind::Invalid);
            assert!(refusal.to_string().starts_with("BRANCHSTAT_TEST_BAD"));
        }
        Ok(())
    }
}
