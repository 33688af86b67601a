//! How runs ended, as the `runs` table has it.

use polars::prelude::*;

use crate::Result;
use crate::results::Results;

/// How a run ended, as the `status` column of `runs` says it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RunStatus {
    Ok,
    Fault,
    Timeout,
    Error,
}

impl RunStatus {
    pub fn name(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Fault => "fault",
            Self::Timeout => "timeout",
            Self::Error => "error",
        }
    }

    /// Whether each run in a `status` column finished.
    pub fn is_ok(statuses: &Column) -> Result<BooleanChunked> {
        Ok(statuses.str()?.equal(Self::Ok.name()))
    }

    pub fn of_name(name: &str) -> Option<Self> {
        let all = [Self::Ok, Self::Fault, Self::Timeout, Self::Error];
        all.into_iter().find(|status| status.name() == name)
    }
}

/// How a run ended, if not well.
#[derive(Clone, Debug)]
pub(crate) struct Failure {
    pub status: RunStatus,
    pub message: String,
}

impl Results {
    /// For each row of `runs`, its id and whether it finished.
    pub(crate) fn outcomes(&self) -> Result<(Vec<u64>, Vec<bool>)> {
        let is_ok = |status: &Column| Ok(RunStatus::is_ok(status)?.into_column());
        let table = self.runs.with_run("status", is_ok)?;
        let flags = table["status"].bool()?.iter();
        Ok((
            table["run"].u64()?.into_no_null_iter().collect(),
            flags.map(|flag| flag == Some(true)).collect(),
        ))
    }

    pub(crate) fn is_finished(&self) -> Result<Vec<bool>> {
        Ok(self.outcomes()?.1)
    }
}
