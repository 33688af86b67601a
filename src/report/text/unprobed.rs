//! The code that automatic probes were asked for and do not count.

use branchstat_base::error::listed;
use branchstat_base::format::counted;
use branchstat_source::Candidate;
use indexmap::IndexSet;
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
        let all = counted(missed.len() as u64, "place");
        let overview = Overview::new(format!("{all} with no automatic probe")).with_columns(
            missed.into_iter(),
            &[
                ("file", Left, &|candidate| candidate.file.clone()),
                ("line", Right, &|candidate| candidate.line.to_string()),
                ("text", Left, &|candidate| candidate.text.clone()),
                ("reason", Left, &|candidate| reason(candidate).to_owned()),
            ],
        );
        Ok(Findings { table, overview })
    }
}

/// Says how much code has no automatic probe, if any has none.
pub(super) fn remark(results: &Results) -> Result<Option<String>> {
    let missed = results.missed()?.into_iter();
    let (blocked, uncompiled): (Vec<_>, Vec<_>) = missed.partition(|it| it.obstacle.is_some());
    let so_many = |candidates: &[&Candidate]| counted(candidates.len() as u64, "place");
    let mut remark = String::new();
    if !blocked.is_empty() {
        let lines = blocked.iter().map(|it| format!("{}:{}", it.file, it.line));
        let lines = listed(IndexSet::<_>::from_iter(lines));
        remark += &format!("Could not be probed: {}, at {lines}. ", so_many(&blocked));
    }
    if !uncompiled.is_empty() {
        remark += &format!("Not in the compiled kernels: {}. ", so_many(&uncompiled));
    }
    Ok((!remark.is_empty()).then(|| remark + "`unprobed` lists them, with reasons."))
}
