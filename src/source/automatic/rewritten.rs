//! A program with its probes in, for a compiler that we do not drive.
#![allow(dead_code)]

use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use super::{Auto, Automatic};
use crate::Result;
use crate::source::{Outline, Program, Site};

/// A source and its local headers, with host code kept and every line where it was.
pub(crate) struct Rewritten {
    /// The name and text of each, the main file first. They include one another by these names, in
    /// angle brackets, and need `branchstat.cuh` and `branchstat/automatic.cuh` beside them.
    pub files: Vec<(String, String)>,
    pub table: SiteTable,
}

/// Turns the words of a place, named or automatic, into its site.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct SiteTable {
    pub program: Program,
    #[serde(skip)]
    outline: OnceLock<Outline>,
}

impl Rewritten {
    /// Sites are named from the files' names as they are now. The program is taken to be one of
    /// several, so the files and functions that `choice` names may be elsewhere.
    pub fn of(mut program: Program, choice: &Auto) -> Result<Self> {
        program.automatic = Some(Automatic::place(&program, choice)?);
        Ok(program.into())
    }

    /// The same without the automatic probes on the lines that a compiler's log blames, if any.
    pub fn without_blamed(self, log: &str) -> Option<Self> {
        let mut program = self.table.program;
        let is_changed = program.automatic.as_mut()?.withdraw_blamed(log);
        is_changed.then(|| program.into())
    }
}

impl From<Program> for Rewritten {
    fn from(program: Program) -> Self {
        Self {
            files: program.snapshots(|_, _| Vec::new()),
            table: SiteTable {
                program,
                outline: OnceLock::new(),
            },
        }
    }
}

impl SiteTable {
    pub fn decode(&self, place: &[u64]) -> Result<Site> {
        let outline = self.outline.get_or_init(|| Outline::of(&self.program));
        Site::decode(place, &self.program, outline)
    }
}
