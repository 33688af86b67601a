//! Takes finished runs from the loop that does them, and stores them from a thread of its own.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use branchstat_base::format::counted;

use super::writer::{Provenance, StoreWriter};
use crate::results::Points;
use crate::results::tables::rows::Rows;
use crate::{Error, Result, Results};

/// This many rows are written as a part at once. Runs wait while as many again are queued, which
/// bounds memory.
const PART_ROWS: usize = 400_000;
/// How long fewer rows wait for more: half the time since the start, within these bounds.
const LEAST_WAIT: Duration = Duration::from_millis(250);
const MOST_WAIT: Duration = Duration::from_secs(2);

/// A [`StoreWriter`] on a thread. Dropping it stores what it was sent.
pub(crate) struct BackgroundWriter {
    shared: Arc<Shared>,
    root: PathBuf,
    thread: Option<JoinHandle<StoreWriter>>,
}

#[derive(Default)]
struct Shared {
    inbox: Mutex<Inbox>,
    changed: Condvar,
}

#[derive(Default)]
struct Inbox {
    rows: Rows,
    provenance: Option<Provenance>,
    /// When the oldest of the rows came.
    since: Option<Instant>,
    is_writing: bool,
    is_awaited: bool,
    is_closed: bool,
    /// Why the thread has ended early.
    error: Option<Error>,
}

impl BackgroundWriter {
    pub fn start(mut writer: StoreWriter, points: Points) -> Result<Self> {
        let (shared, root) = (Arc::<Shared>::default(), writer.root().to_owned());
        let own = shared.clone();
        let thread = std::thread::Builder::new().spawn(move || {
            let outcome = catch_unwind(AssertUnwindSafe(|| own.store(&mut writer, &points)));
            let outcome = outcome.unwrap_or_else(|_| Err("storing the runs panicked".into()));
            own.inbox().error = outcome.err();
            own.changed.notify_all();
            writer
        })?;
        Ok(Self {
            shared,
            root,
            thread: Some(thread),
        })
    }

    /// Moves the first `runs` of these rows out, to be stored within a few seconds.
    pub fn send(&self, rows: &mut Rows, runs: usize, provenance: Option<Provenance>) -> Result<()> {
        let mut inbox = self.wait_while(|inbox| inbox.rows.len() >= PART_ROWS)?;
        inbox.rows.take_from(rows, runs);
        inbox.provenance = provenance.or(inbox.provenance.take());
        let is_first = runs > 0 && inbox.since.is_none();
        if is_first {
            inbox.since = Some(Instant::now());
        }
        if is_first || inbox.rows.len() >= PART_ROWS {
            self.shared.changed.notify_all();
        }
        Ok(())
    }

    /// Waits until all that was sent is stored, and gives the runs in the folder.
    pub fn so_far(&self) -> Result<Results> {
        self.shared.inbox().is_awaited = true;
        self.shared.changed.notify_all();
        self.wait_while(|inbox| inbox.since.is_some() || inbox.is_writing)?
            .is_awaited = false;
        super::load(&self.root)
    }

    /// The folder that the runs go to.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Stores the rest, and gives the runs in the folder. An error carries the stored runs.
    pub fn finish(mut self) -> Result<Results> {
        let joined = self.close().expect("closed once");
        let writer = joined.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        let Some(error) = self.shared.inbox().error.take() else {
            return writer.finish();
        };
        Err(match writer.so_far() {
            Ok(stored) if stored.run_count() > 0 && !error.is_mistake() => {
                let (runs, root) = (counted(stored.run_count(), "run"), self.root.display());
                error
                    .within(format!("stopped with {runs} stored in {root}"))
                    .with_attachment(stored)
            }
            _ => error,
        })
    }

    fn wait_while(&self, is_blocked: impl Fn(&Inbox) -> bool) -> Result<MutexGuard<'_, Inbox>> {
        let is_waiting = |inbox: &mut Inbox| inbox.error.is_none() && is_blocked(inbox);
        let inbox = self
            .shared
            .changed
            .wait_while(self.shared.inbox(), is_waiting);
        let inbox = inbox.unwrap_or_else(PoisonError::into_inner);
        inbox.error.clone().map_or(Ok(inbox), Err)
    }

    fn close(&mut self) -> Option<std::thread::Result<StoreWriter>> {
        self.shared.inbox().is_closed = true;
        self.shared.changed.notify_all();
        Some(self.thread.take()?.join())
    }
}

impl Drop for BackgroundWriter {
    fn drop(&mut self) {
        self.close();
    }
}

impl Shared {
    fn inbox(&self) -> MutexGuard<'_, Inbox> {
        self.inbox.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn store(&self, writer: &mut StoreWriter, points: &Points) -> Result<()> {
        let (began, mut rows) = (Instant::now(), Rows::default());
        loop {
            let mut inbox = self.wait_for_work(began);
            let (runs, is_last) = (inbox.rows.runs.len(), inbox.is_closed);
            rows.take_from(&mut inbox.rows, runs);
            if let Some(provenance) = inbox.provenance.take() {
                writer.learn(provenance);
            }
            (inbox.since, inbox.is_writing) = (None, true);
            drop(inbox);
            self.changed.notify_all();

            if runs > 0 {
                let part = rows.to_results(Default::default(), points)?;
                rows.truncate(0);
                writer.add(&part)?;
            }
            self.inbox().is_writing = false;
            self.changed.notify_all();
            if is_last {
                return Ok(());
            }
        }
    }

    fn wait_for_work(&self, began: Instant) -> MutexGuard<'_, Inbox> {
        let mut inbox = self.inbox();
        loop {
            let left = match inbox.since {
                _ if inbox.is_closed => return inbox,
                Some(_) if inbox.is_awaited || inbox.rows.len() >= PART_ROWS => return inbox,
                Some(since) => ((since - began.min(since)) / 2)
                    .clamp(LEAST_WAIT, MOST_WAIT)
                    .saturating_sub(since.elapsed()),
                None => Duration::MAX,
            };
            if left.is_zero() {
                return inbox;
            }
            let woken = self.changed.wait_timeout(inbox, left);
            inbox = woken.unwrap_or_else(PoisonError::into_inner).0;
        }
    }
}
