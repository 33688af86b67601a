//! The code that automatic probes were asked for and do not count.

use branchstat_base::format::counted;
use branchstat_source::Candidate;
use polars::prelude::*;

use super::overview::Align::{Left, Right};
use super::overview::{Findings, Overview};
use crate::Result;
use crate::results::Results;
use crate::results::tables::sites::reason;

impl Results {
    /// The code that automatic probes were asked for and do not count: `file`, `line`, `text` and
    /// `reason`.
    pub fn unprobed(&self) -> Result<Findings> {
        let missed = self.missed()?;
        let texts = |text: fn(&Candidate) -> &str| Vec::from_iter(missed.iter().map(|&c| text(c)));
        let table = df!(
            "file" => texts(|candidate| &candidate.file),
            "line" => Vec::from_iter(missed.iter().map(|candidate| candidate.line)),
            "text" => texts(|candidate| &candidate.text),
            "reason" => texts(reason),
        )?;
        let row = |c: &&Candidate| {
            vec![
                c.file.clone(),
                c.line.to_string(),
                c.text.clone(),
                reason(c).to_owned(),
            ]
        };
        let columns = [
            ("file", Left),
            ("line", Right),
            ("text", Left),
            ("reason", Left),
        ];
        let overview = Overview {
            heading: format!(
                "{} with no automatic probe",
                counted(missed.len() as u64, "place")
            ),
            columns: columns.map(|(name, align)| (name.to_owned(), align)).into(),
            rows: missed.iter().map(row).collect(),
            remarks: Vec::new(),
        };
        Ok(Findings { table, overview })
    }
}
