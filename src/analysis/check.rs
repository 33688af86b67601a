//! Results against budgets, for continuous integration.

use branchstat_base::invalid;
use branchstat_stats::{Estimate, Interval};

use super::answers::{AnswerRow, Answers};
use super::budget::{Budget, Measure, Reason, Verdict};
use super::duplicates::Duplicate;
use super::unfinished::Unfinished;
use crate::Result;
use crate::results::{Results, Tallies};

/// Each budget in each group.
pub(crate) struct Judgements {
    pub budgets: Answers<Judgement>,
    /// The worst verdict of any of them.
    pub verdict: Verdict,
    pub unfinished: Unfinished,
}

pub(crate) struct Judgement {
    pub measure: Measure,
    pub limit: f64,
    pub estimate: Estimate,
    pub reason: Reason,
}

impl Judgements {
    pub fn of(results: &Results, budgets: &[Budget]) -> Result<Self> {
        if budgets.is_empty() {
            return Err(invalid!("there is no budget to check"));
        }
        let tallies = Tallies::of(results, &results.keys_without(&[])?)?;
        let (unprobed, unfinished) = (tallies.unprobed(0..usize::MAX), Unfinished::of(results)?);
        let (mut rows, mut verdict) = (Vec::new(), Verdict::Held);
        for budget in budgets {
            let unfinished = unfinished.allowing(budget.failures_allowed);
            let judge = |group, site| {
                let estimate = tallies.estimate(group, site);
                let reason = match unprobed.contains(&(group, site)) {
                    true => Reason::NotInOrigin,
                    false => budget.judge(&estimate, &unfinished),
                };
                let (measure, limit) = (budget.measure, budget.limit);
                let answer = Judgement {
                    measure,
                    limit,
                    estimate,
                    reason,
                };
                AnswerRow {
                    group,
                    site,
                    answer,
                }
            };
            let (meant, mut of_sites) = (results.sites_meant_by(&budget.site)?, Vec::new());
            for &Duplicate { site, .. } in &meant {
                budget.validate(tallies.sites[site].is_event)?;
                let groups = (0..tallies.groups.len()).filter(|&group| tallies.has(group, site));
                of_sites.push(Vec::from_iter(groups.map(|group| judge(group, site))));
            }
            mark_if_ambiguous(&meant, &mut of_sites);
            for own in of_sites {
                verdict = verdict.max(worst(&own).unwrap_or(Verdict::Undecided));
                rows.extend(own);
            }
        }
        let (groups, sites) = (tallies.groups, tallies.sites);
        Ok(Self {
            budgets: Answers {
                groups,
                sites,
                rows,
            },
            verdict,
            unfinished,
        })
    }
}

fn worst(rows: &[AnswerRow<Judgement>]) -> Option<Verdict> {
    rows.iter().map(|row| row.answer.reason.verdict()).max()
}

/// A name that may mean any of several sites has a verdict only if they all have the same one.
fn mark_if_ambiguous(meant: &[Duplicate], of_sites: &mut [Vec<AnswerRow<Judgement>>]) {
    if of_sites.iter().all(|own| worst(own) == worst(&of_sites[0])) {
        return;
    }
    for (site, rows) in meant.iter().zip(of_sites) {
        for AnswerRow { answer, .. } in rows {
            answer.reason = Reason::Ambiguous {
                sites: meant.len(),
                line: site.line,
                full_name: site.full_name(meant),
                own: answer.reason.verdict(),
            };
        }
    }
}

impl Judgement {
    /// The rate or the share that was found.
    pub fn value(&self) -> Option<f64> {
        let Estimate {
            runs,
            runs_with_hits,
            ..
        } = self.estimate;
        match self.measure {
            Measure::Rate => self.estimate.rate(),
            Measure::Share if self.estimate.is_exact => Some(self.interval()?.low),
            Measure::Share => (runs > 0).then(|| runs_with_hits as f64 / runs as f64),
        }
    }

    pub fn interval(&self) -> Option<Interval> {
        match self.measure {
            Measure::Rate => self.estimate.interval,
            Measure::Share => self.estimate.share,
        }
    }
}
