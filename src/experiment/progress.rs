//! How far an experiment has got, and how long it has left.

use std::io::IsTerminal;
use std::sync::Arc;
use std::time::{Duration, Instant};

use branchstat_base::format::count;
use branchstat_base::notice::inform;
use indicatif::{HumanDuration, ProgressBar, ProgressStyle};

/// An experiment that ends sooner shows nothing.
const FIRST_BAR: Duration = Duration::from_secs(1);
const FIRST_LINE: Duration = Duration::from_secs(5);
/// Each line comes after twice the time of the one before, or after this much more.
const LONGEST_SILENCE: Duration = Duration::from_secs(600);

pub(super) type ProgressCallback = Arc<dyn Fn(u64, u64) + Send + Sync>;

pub(super) struct Progress {
    audience: Audience,
    began: Instant,
    /// The runs that were there before, which say nothing of the speed.
    done_earlier: u64,
    all: u64,
    may_stop_early: bool,
}

enum Audience {
    Caller(ProgressCallback),
    Terminal(Option<ProgressBar>),
    Notebook { next_line: Duration },
    Nobody,
}

impl Progress {
    pub fn new(
        report: Option<ProgressCallback>,
        done_earlier: u64,
        all: u64,
        may_stop_early: bool,
    ) -> Self {
        let audience = match report {
            Some(report) => Audience::Caller(report),
            None if branchstat_base::settings::IN_NOTEBOOK.is_set() => Audience::Notebook {
                next_line: FIRST_LINE,
            },
            None if std::io::stderr().is_terminal() => Audience::Terminal(None),
            None => Audience::Nobody,
        };
        Self {
            audience,
            began: Instant::now(),
            done_earlier,
            all,
            may_stop_early,
        }
    }

    /// `runs` are those that this process has done.
    pub fn show(&mut self, runs: u64) {
        let (done, all, elapsed) = (self.done_earlier + runs, self.all, self.began.elapsed());
        let words = || {
            let left = elapsed.as_secs_f64() * (all - done) as f64 / runs as f64;
            let left = HumanDuration(Duration::try_from_secs_f64(left).unwrap_or_default());
            let about = if self.may_stop_early {
                "at most"
            } else {
                "about"
            };
            format!(
                "{} of {} runs, {about} {left} left",
                count(done),
                count(all)
            )
        };
        match &mut self.audience {
            Audience::Caller(report) => report(done, all),
            Audience::Terminal(bar) if elapsed >= FIRST_BAR => {
                let bar = bar.get_or_insert_with(|| {
                    let style = ProgressStyle::with_template("{wide_bar} {msg}");
                    ProgressBar::new(all).with_style(style.expect("the template is valid"))
                });
                bar.update(|state| state.set_pos(done));
                bar.set_message(words());
            }
            Audience::Notebook { next_line } if elapsed >= *next_line && done < all => {
                *next_line = elapsed + elapsed.min(LONGEST_SILENCE);
                inform(format_args!("progress: {}", words()));
            }
            _ => {}
        }
    }

    /// Clears the terminal's line for what is said next.
    pub fn end(&mut self) {
        if let Audience::Terminal(Some(bar)) = &self.audience {
            bar.finish_and_clear();
        }
    }
}
