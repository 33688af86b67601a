//! Which automatic probes are wanted.

use std::path::Path;

use branchstat_base::error::listed;
use branchstat_base::{Result, invalid};
use serde::{Deserialize, Serialize};

use super::device_functions;
use crate::declarations::items::Item;
use crate::{SiteKind, TranslationUnit};

// `branchstat` puts an example in front of this comment, since running one takes a device.
/// A site must match each list that is given.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Auto {
    kinds: Vec<String>,
    files: Vec<String>,
    functions: Vec<String>,
}

impl Auto {
    /// Every kind of probe, in all the device code of the file and its local headers.
    pub fn all() -> Self {
        Self::default()
    }

    /// Only these of `if`, `ternary`, `clamp` and `nonfinite`.
    pub fn kinds(mut self, kinds: impl IntoIterator<Item: Into<String>>) -> Self {
        self.kinds.extend(kinds.into_iter().map(Into::into));
        self
    }

    /// Only in files whose paths end in one of these.
    pub fn files(mut self, files: impl IntoIterator<Item: Into<String>>) -> Self {
        self.files.extend(files.into_iter().map(Into::into));
        self
    }

    /// Only in these functions, named with or without their namespaces and structs.
    pub fn functions(mut self, functions: impl IntoIterator<Item: Into<String>>) -> Self {
        self.functions.extend(functions.into_iter().map(Into::into));
        self
    }

    pub(super) fn has_kind(&self, kind: SiteKind) -> bool {
        allows(&self.kinds, kind.name(), str::eq)
    }

    pub(super) fn has(&self, file: &str, function: &Item) -> bool {
        allows(&self.files, file, is_file)
            && allows(&self.functions, &function.full_name(), is_function)
    }

    pub(super) fn check_kinds(&self) -> Result<()> {
        let kinds = SiteKind::AUTOMATIC.map(|kind| kind.name().to_owned());
        check("kind of automatic probe", &self.kinds, &kinds, str::eq)
    }

    /// A misspelt name would otherwise look like code with nothing to count.
    pub(crate) fn check_names(&self, unit: &TranslationUnit) -> Result<()> {
        let files = Vec::from_iter(unit.files.iter().map(|file| file.name.clone()));
        let functions = Vec::from_iter(device_functions(unit.declarations()).map(Item::full_name));
        check("file", &self.files, &files, is_file)?;
        check("device function", &self.functions, &functions, is_function)
    }
}

/// Tells whether a name is one that the user has asked for.
type Matcher = fn(&str, &str) -> bool;

fn allows(wanted: &[String], name: &str, matches: Matcher) -> bool {
    wanted.is_empty() || wanted.iter().any(|wanted| matches(name, wanted))
}

fn is_file(file: &str, wanted: &str) -> bool {
    Path::new(file).ends_with(wanted)
}

fn is_function(function: &str, wanted: &str) -> bool {
    let scope = function.strip_suffix(wanted);
    scope.is_some_and(|scope| scope.is_empty() || scope.ends_with("::"))
}

fn check(what: &str, wanted: &[String], known: &[String], matches: Matcher) -> Result<()> {
    let is_unknown = |wanted: &&String| !known.iter().any(|name| matches(name, wanted));
    wanted.iter().find(is_unknown).map_or(Ok(()), |unknown| {
        let known = listed(known);
        Err(invalid!(
            "there is no {what} `{unknown}`. Choose from {known}"
        ))
    })
}
