//! The time that a run has left.

use std::time::Duration;

use branchstat_base::awake::AwakeInstant;
use branchstat_base::{Error, Result};

pub(crate) struct Clock {
    limit: Duration,
    began: AwakeInstant,
    /// Where its commands begin in the queue, until some have been sent.
    pub first_command: Option<usize>,
}

impl Clock {
    pub fn start(limit: Duration, first_command: usize) -> Self {
        Self {
            limit,
            began: AwakeInstant::now(),
            first_command: Some(first_command),
        }
    }

    pub fn time_left(&self) -> Result<Duration> {
        let left = self.limit.checked_sub(self.began.elapsed());
        left.ok_or_else(|| Error::overdue(self.limit))
    }

    /// Gives back the time since then, which went on compiling or on other runs.
    pub fn excuse(&mut self, since: AwakeInstant) {
        self.began += since.elapsed();
    }
}
