//! Which automatic probes are wanted.

use std::path::Path;

use branchstat_base::error::listed;
use branchstat_base::{Result, invalid};
use serde::{Deserialize, Serialize};

use super::device_functions;
use crate::declarations::items::Item;
use crate::{SiteKind, TranslationUnit};

/// Where to place automatic probes, for [`Source::auto`](crate::Source::auto). A site must match
/// each list that is given.
///
/// ```
/// # use branchstat_source::{Auto, Source};
/// let roots_and_divisions = Auto::all().kinds(["nonfinite"]).functions(["step"]);
/// let source = Source::file("heat.cu").auto(roots_and_divisions);
/// ```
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
        self.kinds.is_empty() || self.kinds.iter().any(|name| name == kind.name())
    }

    pub(super) fn has(&self, file: &str, function: &Item) -> bool {
        let name = function.full_name();
        (self.files.is_empty() || self.files.iter().any(|wanted| is_file(file, wanted)))
            && (self.functions.is_empty()
                || self
                    .functions
                    .iter()
                    .any(|wanted| is_function(&name, wanted)))
    }

    pub(super) fn check_kinds(&self) -> Result<()> {
        let kinds = SiteKind::AUTOMATIC.map(|kind| kind.name().to_owned());
        check("kind of automatic probe", &self.kinds, &kinds, |a, b| {
            a == b
        })
    }

    /// A misspelt name would otherwise look like code with nothing to count.
    pub(crate) fn check_names(&self, unit: &TranslationUnit) -> Result<()> {
        let files: &Vec<_> = &unit.files.iter().map(|file| file.name.clone()).collect();
        let functions: &Vec<_> = &device_functions(unit.declarations())
            .map(Item::full_name)
            .collect();
        check("file", &self.files, files, is_file)?;
        check("device function", &self.functions, functions, is_function)
    }
}

fn is_file(file: &str, wanted: &str) -> bool {
    Path::new(file).ends_with(wanted)
}

fn is_function(function: &str, wanted: &str) -> bool {
    let scope = function.strip_suffix(wanted);
    scope.is_some_and(|scope| scope.is_empty() || scope.ends_with("::"))
}

fn check(
    what: &str,
    wanted: &[String],
    known: &[String],
    matches: fn(&str, &str) -> bool,
) -> Result<()> {
    match wanted
        .iter()
        .find(|wanted| !known.iter().any(|name| matches(name, wanted)))
    {
        Some(unknown) => Err(invalid!(
            "there is no {what} `{unknown}`. Choose from {}",
            listed(known)
        )),
        None => Ok(()),
    }
}
