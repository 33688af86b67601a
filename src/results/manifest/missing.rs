//! The runs that were planned and are not there.

use branchstat_base::error::listed;
use branchstat_base::format::count;
use serde::{Deserialize, Serialize};

use super::difference::experiments;
use crate::Result;

use crate::results::{Manifest, Results, RunSet, Shard, ShardMap, StatusNote};

/// How far an experiment had got, which the tables no longer show once they are filtered or merged.
/// Where several origins are parts of one experiment, one of them has it for all.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Completion {
    /// The runs with ids below this were asked for.
    planned: u64,
    done: RunSet,
}

impl Completion {
    fn missing(&self) -> u64 {
        self.planned - self.done.count_below(self.planned)
    }
}

impl Results {
    /// How many of the runs that the experiment asked for have not been done: it was interrupted,
    /// is still going, or has shards that have not finished.
    ///
    /// A [filter](Self::filter) leaves the number as it is, since any of them might have met its
    /// condition. A [merge](Self::merge) lacks those that none of its inputs had.
    pub fn missing_runs(&self) -> u64 {
        let origins = self.manifest.origins_or_self();
        let completions = origins.filter_map(|origin| origin.completion.as_ref());
        let own = self.manifest.lacks(self.run_count());
        (completions.map(Completion::missing)).fold(own, u64::saturating_add)
    }

    /// Records which runs have been done, before a filter or a merge takes some away.
    pub(crate) fn record_completion(&mut self) -> Result<()> {
        let origins = Vec::from_iter(self.manifest.origins_or_self());
        if origins.iter().any(|it| it.completion.is_some()) || !self.manifest.says_what_was_run() {
            return Ok(());
        }
        let mut done = vec![RunSet::default(); origins.len()];
        if self.manifest.is_as_run() && self.missing_runs() == 0 {
            done[0].extend(0..self.run_count());
        } else {
            for (origin, id) in self.origin_of_each_run()? {
                if origins[origin].device.is_some() && id <= u32::MAX.into() {
                    done[origin].insert(id);
                }
            }
        }
        let is_filtered = !self.manifest.filters.is_empty();
        let mut origins = self.manifest.origins_or_self_mut();
        for (origin, done) in origins.iter_mut().zip(done) {
            // Results that an earlier release filtered have only their note to tell.
            let was_whole = (is_filtered || !origin.filters.is_empty())
                && !origin.status_notes.contains_key(&StatusNote::Unfinished);
            let planned = match origin.is_precise || was_whole {
                true => 0,
                false => origin.planned_runs(),
            };
            origin.completion = (origin.device.is_some()).then_some(Completion { planned, done });
        }
        pool_completion(&mut origins);
        Ok(())
    }

    /// Brings the note on missing runs up to date.
    pub(crate) fn note_missing_runs(&mut self) -> Result<()> {
        let note = match self.manifest.is_as_run() {
            true => self.own_shortfall()?,
            false => self
                .record_completion()
                .map(|()| self.inherited_shortfall())?,
        };
        self.manifest.set_note(StatusNote::Replacing, None);
        self.manifest.set_note(StatusNote::Unfinished, note);
        Ok(())
    }

    fn own_shortfall(&self) -> Result<Option<String>> {
        let (missing, planned) = (self.missing_runs(), self.manifest.planned_runs());
        if missing == 0 {
            return Ok(None);
        }
        let detail = match (&self.manifest.until, self.manifest.shards) {
            (Some(_), _) => ", or fewer if the precision is reached first".to_owned(),
            (None, Some(shards)) => {
                let short = self.short_shards(shards)?;
                let noun = if short.len() == 1 { "shard" } else { "shards" };
                format!(", in {noun} {}", listed(short))
            }
            (None, None) => String::new(),
        };
        Ok(Some(format!(
            "Unfinished: {} of {} runs are missing{detail}. Unless the experiment is still running, resume it.",
            count(missing),
            count(planned)
        )))
    }

    fn inherited_shortfall(&self) -> Option<String> {
        let unfinished = |origin: &Manifest| {
            let completion = origin.completion.as_ref()?;
            (completion.missing() > 0).then_some(completion.planned)
        };
        let planned = self.manifest.origins_or_self().filter_map(unfinished);
        let planned = count(planned.reduce(u64::saturating_add)?);
        let origins = self.manifest.origins.iter();
        let names = origins.filter_map(|(name, origin)| unfinished(origin).and(Some(name)));
        let (whose, step) = match self.manifest.origins.is_empty() {
            true => (String::new(), "filter"),
            false => (format!(" from {}", listed(names)), "merge"),
        };
        Some(format!(
            "Unfinished: {} of {planned} runs are missing{whose}. Finish the experiment, and {step} again.",
            count(self.missing_runs())
        ))
    }

    fn short_shards(&self, shards: u32) -> Result<Vec<Shard>> {
        Shard::new(0, shards)?;
        let (map, mut done) = (
            ShardMap::new(&self.manifest, shards),
            vec![0; shards as usize],
        );
        for piece in self.runs.pieces(&["run"]) {
            for run in piece?["run"].u64()?.into_no_null_iter() {
                done[map.shard_of(run) as usize] += 1;
            }
        }
        let short = (0..shards).filter(|&shard| done[shard as usize] < map.share(shard));
        short.map(|shard| Shard::new(shard, shards)).collect()
    }
}

/// Lets the origins that are parts of one experiment fill each other's gaps.
pub(crate) fn pool_completion(origins: &mut [&mut Manifest]) {
    for parts in experiments(&Vec::from_iter(origins.iter().map(|origin| &**origin))) {
        let mut pooled = None::<Completion>;
        for own in parts.iter().filter_map(|&it| origins[it].completion.take()) {
            let pooled = pooled.get_or_insert_default();
            pooled.planned = pooled.planned.max(own.planned);
            pooled.done.add_all(&own.done);
        }
        // A part that was interrupted would have stopped where another reached the same precision.
        let until = &origins[parts[0]].until;
        if parts.iter().any(|&it| origins[it].is_precise)
            && parts.iter().all(|&it| origins[it].until == *until)
        {
            pooled.iter_mut().for_each(|pooled| pooled.planned = 0);
        }
        origins[parts[0]].completion = pooled;
    }
}
