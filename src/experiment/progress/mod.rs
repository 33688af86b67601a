//! Tells whoever is watching how far an experiment has got.

mod live;
mod status;
mod time_left;

use std::io::IsTerminal;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use branchstat_base::notebook::Kernel;
use branchstat_base::notice::inform;
use branchstat_base::settings::IN_NOTEBOOK;
use indicatif::{ProgressBar, ProgressStyle};
use live::LiveBar;
pub(super) use status::Outset;
use status::Status;

use crate::results::tables::rows::Rows;

/// An experiment that ends sooner shows nothing.
const FIRST_BAR: Duration = Duration::from_secs(1);
const FIRST_LINE: Duration = Duration::from_secs(5);
/// Each line comes after twice the time of the one before, or after this much more.
const LONGEST_SILENCE: Duration = Duration::from_secs(600);

pub(super) type ProgressCallback = Arc<dyn Fn(u64, u64) + Send + Sync>;

pub(super) struct Progress {
    audience: Audience,
    status: Arc<Mutex<Status>>,
}

enum Audience {
    Caller(ProgressCallback),
    /// A notebook on our own kernel.
    Notebook {
        _bar: LiveBar,
    },
    /// A notebook on stock evcxr, which cannot change what it has shown.
    Evcxr {
        next_line: Duration,
    },
    Terminal(Option<ProgressBar>),
    Nobody,
}

impl Progress {
    pub fn new(report: Option<ProgressCallback>, outset: Outset) -> Self {
        let status = Arc::new(Mutex::new(Status::new(outset)));
        let audience = match (report, Kernel::of_process()) {
            (Some(report), _) => Audience::Caller(report),
            (None, Some(kernel)) => {
                let status = status.clone();
                let _bar = LiveBar::start(kernel, move || locked(&status).bar());
                Audience::Notebook { _bar }
            }
            _ if IN_NOTEBOOK.is_set() => Audience::Evcxr {
                next_line: FIRST_LINE,
            },
            _ if std::io::stderr().is_terminal() => Audience::Terminal(None),
            _ => Audience::Nobody,
        };
        Self { audience, status }
    }

    /// Takes in a batch, which is the runs from position `first` on. `compiling` is all the time
    /// that compiling has taken so far.
    pub fn show(&mut self, rows: &Rows, first: usize, compiling: Duration) {
        let mut status = locked(&self.status);
        status.add_runs((rows.runs.len() - first) as u64, compiling);
        if !matches!(self.audience, Audience::Caller(_) | Audience::Nobody) {
            status.add_counts(rows, first);
        }
        let (done, all, elapsed) = (status.done, status.all, status.elapsed());
        match &mut self.audience {
            Audience::Caller(report) => report(done, all),
            Audience::Terminal(bar) if elapsed >= FIRST_BAR => {
                let bar = bar.get_or_insert_with(|| {
                    let style = ProgressStyle::with_template("{wide_bar} {msg}");
                    ProgressBar::new(all).with_style(style.expect("the template is valid"))
                });
                bar.update(|state| state.set_pos(done));
                bar.set_message(status.words());
            }
            Audience::Evcxr { next_line } if elapsed >= *next_line && done < all => {
                *next_line = elapsed + elapsed.min(LONGEST_SILENCE);
                inform(format_args!("progress: {}", status.words()));
            }
            _ => {}
        }
    }

    /// Takes the bar away, to make room for what is said next.
    pub fn end(&mut self) {
        let audience = std::mem::replace(&mut self.audience, Audience::Nobody);
        if let Audience::Terminal(Some(bar)) = audience {
            bar.finish_and_clear();
        }
    }
}

fn locked(status: &Mutex<Status>) -> MutexGuard<'_, Status> {
    status.lock().unwrap_or_else(PoisonError::into_inner)
}
