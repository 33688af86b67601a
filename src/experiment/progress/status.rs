//! Where an experiment stands, as a line of text and as a notebook's bar.

use std::time::{Duration, Instant};

use branchstat_base::format::{count, counted, rate};
use branchstat_base::notebook::Bundle;
use branchstat_source::{Site, SiteKind};
use branchstat_stats::Tally;
use html_escape::encode_text;
use indicatif::HumanDuration;

use super::time_left::{Mark, add_mark, time_left};
use crate::results::tables::rows::Rows;

const SHOWN_SITES: usize = 4;

pub(super) struct Status {
    name: String,
    began: Instant,
    /// The runs that were there before, which say nothing of the speed.
    done_earlier: u64,
    pub done: u64,
    pub all: u64,
    failed: u64,
    grid_points: u64,
    may_stop_early: bool,
    marks: Vec<Mark>,
    marked: Instant,
    /// The counts of each site, in the runs that have succeeded since the start.
    sites: Vec<(Site, Tally)>,
    counted_runs: u64,
}

/// What an experiment has before it.
pub(in crate::experiment) struct Outset {
    pub name: String,
    pub done: u64,
    pub failed: u64,
    pub all: u64,
    pub grid_points: u32,
    pub may_stop_early: bool,
}

impl Status {
    pub fn new(outset: Outset) -> Self {
        Self {
            name: outset.name,
            began: Instant::now(),
            done_earlier: outset.done,
            done: outset.done,
            all: outset.all,
            failed: outset.failed,
            grid_points: outset.grid_points.into(),
            may_stop_early: outset.may_stop_early,
            marks: Vec::new(),
            marked: Instant::now(),
            sites: Vec::new(),
            counted_runs: 0,
        }
    }

    pub fn elapsed(&self) -> Duration {
        self.began.elapsed()
    }

    /// Notes the end of a batch. `compiling` is all the time that compiling has taken so far.
    pub fn add_runs(&mut self, runs: u64, compiling: Duration) {
        self.done += runs;
        self.marked = Instant::now();
        let mark = Mark {
            runs: self.done - self.done_earlier,
            seconds: self.elapsed().saturating_sub(compiling).as_secs_f64(),
        };
        add_mark(&mut self.marks, mark);
    }

    /// Adds the counts of the runs from position `first` on.
    pub fn add_counts(&mut self, rows: &Rows, first: usize) {
        let new_sites = rows.sites.values().skip(self.sites.len());
        (self.sites).extend(new_sites.map(|site| (site.clone(), Tally::default())));
        let runs = &rows.runs[first..];
        let failed = runs.iter().filter(|run| run.failure.is_some()).count();
        self.failed += failed as u64;
        self.counted_runs += (runs.len() - failed) as u64;
        for row in rows.counts_from(first) {
            if failed == 0 || rows.runs[row.run as usize].failure.is_none() {
                let sum = &mut self.sites[row.site as usize].1;
                sum.hits = sum.hits.saturating_add(row.tally.hits);
                sum.visits = sum.visits.saturating_add(row.tally.visits);
            }
        }
    }

    /// Such as "120 of 300 runs, 2 failed, about 8 seconds left".
    pub fn words(&self) -> String {
        let runs = format!("{} of {}", count(self.done), counted(self.all, "run"));
        let failed = (self.failed > 0).then(|| format!("{} failed", count(self.failed)));
        let (all, waited) = (self.all - self.done_earlier, self.marked.elapsed());
        let left = time_left(&self.marks, all, self.grid_points, waited.as_secs_f64());
        let left = left.and_then(|left| Duration::try_from_secs_f64(left.ceil()).ok());
        let left = left.map(|left| match self.may_stop_early {
            true => format!("at most {} left", HumanDuration(left)),
            false => format!("about {} left", HumanDuration(left)),
        });
        Vec::from_iter([Some(runs), failed, left].into_iter().flatten()).join(", ")
    }

    pub fn bar(&self) -> Bundle {
        let seconds = self.elapsed().as_secs();
        let line = format!(
            "{} ({}:{:02} so far)",
            self.words(),
            seconds / 60,
            seconds % 60
        );
        let percent = 100.0 * self.done as f64 / self.all.max(1) as f64;
        let html = format!(
            "<div style=\"max-width:44em;color:var(--jp-ui-font-color1,inherit);\
             font:var(--jp-ui-font-size1,13px)/1.5 var(--jp-ui-font-family,sans-serif);\
             font-variant-numeric:tabular-nums\"><div><b>{}</b>: {line}</div>\
             <div role=\"progressbar\" aria-valuenow=\"{percent:.0}\" style=\"height:8px;\
             margin:4px 0;border-radius:4px;overflow:hidden;\
             background:var(--jp-layout-color3,#bdbdbd)\"><div style=\"height:100%;\
             width:{percent:.1}%;background:var(--jp-brand-color1,#1976d2)\"></div></div>{}</div>",
            encode_text(&self.name),
            self.rates()
        );
        Bundle::from([("text/html".into(), html), ("text/plain".into(), line)])
    }

    /// The sites that have hit come first, the user's own before automatic ones, and the rarest first.
    fn rates(&self) -> String {
        let share = |tally: &Tally| tally.hits as f64 / tally.visits.max(1) as f64;
        let mut sites = Vec::from_iter(self.sites.iter().filter(|(site, _)| !site.is_guard));
        if self.counted_runs == 0 || sites.is_empty() {
            return String::new();
        }
        // The bits of floats that are not negative have the order of their values.
        sites.sort_by_key(|(site, it)| {
            (it.hits == 0, site.kind.is_automatic(), share(it).to_bits())
        });
        let lines = sites.iter().take(SHOWN_SITES).map(|(site, tally)| {
            let (hits, visits) = (count(tally.hits), count(tally.visits));
            let counts = match site.kind {
                SiteKind::Event => counted(tally.hits, "event"),
                _ if tally.hits == 0 => format!("0 / {visits}"),
                _ => format!("{hits} / {visits} = {}", rate(share(tally))),
            };
            format!(
                "<div style=\"display:flex;justify-content:space-between\"><span style=\"\
                 overflow:hidden;text-overflow:ellipsis;white-space:nowrap\">{}</span>\
                 <span style=\"padding-left:2em;white-space:nowrap\">{counts}</span></div>",
                encode_text(&site.name)
            )
        });
        let which = match sites.len() > SHOWN_SITES {
            true => format!(", at {SHOWN_SITES} of {} sites", count(sites.len() as u64)),
            false => String::new(),
        };
        let noun = if self.done_earlier > 0 {
            "new run"
        } else {
            "run"
        };
        format!(
            "<div style=\"color:var(--jp-ui-font-color2,gray)\">Hits / visits in {}{which}</div>{}",
            counted(self.counted_runs, noun),
            String::from_iter(lines)
        )
    }
}
