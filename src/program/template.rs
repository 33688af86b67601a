//! What tells a program which run it is: placeholders in its arguments, and its environment.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::sync::LazyLock;

use branchstat_base::error::listed;
use branchstat_base::invalid;
use indexmap::IndexMap;
use regex::bytes::Regex;

use crate::Result;
use crate::experiment::Plan;

/// The placeholders that every run has, with their environment variables.
const IDENTITY: [(&str, &str); 3] = [
    ("run", "BRANCHSTAT_RUN"),
    ("seed", "BRANCHSTAT_SEED"),
    ("seed32", "BRANCHSTAT_SEED32"),
];

/// Matches `{name}`, its escape `{{name}}`, and `${name}`, which is some shell's.
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\{(?<escaped>\{[^\W\d][\w.-]*\})\}|\$\{|\{(?<name>[^\W\d][\w.-]*)\}")
        .expect("a valid pattern")
});

/// One run's id, seed and parameters, as text.
pub(super) struct RunValues(IndexMap<String, String>);

impl RunValues {
    pub fn of(plan: &Plan, run: u32, seed: u64) -> Result<Self> {
        let identity = [run.into(), seed, seed & u64::from(u32::MAX)];
        let identity = IDENTITY.iter().zip(identity);
        let mut values: IndexMap<_, _> = identity
            .map(|((name, _), value)| (name.to_string(), value.to_string()))
            .collect();
        for name in plan.names() {
            let value = plan.value(name, run % plan.points)?.to_string();
            if name.contains(['=', '\0']) || value.contains('\0') {
                return Err(invalid!(
                    "the parameter `{name}` cannot be put in the environment; remove the `=` or NUL"
                ));
            } else if values.insert(name.to_owned(), value).is_some() {
                return Err(invalid!(
                    "the parameter `{name}` is named like a placeholder; rename it"
                ));
            }
        }
        Ok(Self(values))
    }

    pub fn environment(&self) -> impl Iterator<Item = (String, &str)> {
        self.0.iter().map(|(name, value)| {
            let variable = match IDENTITY.iter().find(|(own, _)| own == name) {
                Some((_, variable)) => variable.to_string(),
                None => format!("BRANCHSTAT_PARAM_{name}"),
            };
            (variable, value.as_str())
        })
    }

    /// Values are put in as they are, and never searched for further placeholders.
    pub fn fill(&self, template: &OsStr) -> Result<OsString> {
        let (text, mut filled, mut copied) = (template.as_bytes(), Vec::new(), 0);
        for found in PLACEHOLDER.captures_iter(text) {
            let whole = found.get_match();
            filled.extend(&text[copied..whole.start()]);
            filled.extend(match found.name("name") {
                Some(name) => self.value(&String::from_utf8_lossy(name.as_bytes()))?,
                None => found.name("escaped").unwrap_or(whole).as_bytes(),
            });
            copied = whole.end();
        }
        filled.extend(&text[copied..]);
        Ok(OsString::from_vec(filled))
    }

    fn value(&self, name: &str) -> Result<&[u8]> {
        let value = self.0.get(name).ok_or_else(|| {
            invalid!(
                "there is nothing to put for `{{{name}}}`. The placeholders: {}. \
                 Write `{{{{{name}}}}}` to pass the braces on",
                listed(self.0.keys())
            )
        })?;
        Ok(value.as_bytes())
    }
}

/// Whether a placeholder in `template` can differ from one run to the next.
pub(super) fn varies(template: &OsStr, plan: &Plan) -> bool {
    let found = PLACEHOLDER.captures_iter(template.as_bytes());
    let mut names = found.filter_map(|found| found.name("name"));
    names.any(|name| {
        let name = String::from_utf8_lossy(name.as_bytes());
        !plan.manifest.fixed.contains_key(&*name)
    })
}
