//! Several results as one, with each run counted once.

mod repeats;
pub(crate) mod stack;

use branchstat_base::error::listed;
use branchstat_base::invalid;
use indexmap::{IndexMap, IndexSet};
use polars::prelude::*;
use repeats::{MergeOrigin, MergedRun, Repeats};
use stack::{align, stack};

use super::manifest::missing::pool_completion;
use super::manifest::origins::{ORIGIN, ORIGIN_RUN};
use super::tables::rows::by_position;
use super::{Manifest, Results, StatusNote, Unit};
use crate::Result;

impl Results {
    /// Joins results, each under a name that its rows keep in the column `origin`.
    ///
    /// A run that has the seed, parameters and simulation of another is counted once, and a success
    /// is kept before a failure. Runs with no seeds are all kept, unless they are rows of the very
    /// same file. Where the simulations differ, a note says how and the summary keeps the origins
    /// apart. Runs get new ids where theirs are taken, and keep the old in `origin_run`.
    ///
    /// ```
    /// # use branchstat::prelude::*;
    /// let dice = |runs| Experiment::new("dice").runs(runs).run(&Device::cpu()?, |sim| {
    ///     sim.count_if("six", sim.seed() % 6 == 5).map(drop)
    /// });
    /// let merged = Results::merge([("last week", &dice(100)?), ("today", &dice(150)?)])?;
    /// assert_eq!(merged.runs().height(), 150);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn merge<'a>(named: impl IntoIterator<Item = (&'a str, &'a Self)>) -> Result<Self> {
        let (mut origins, mut inputs, mut origins_of_runs) = (Vec::new(), Vec::new(), Vec::new());
        for (name, results) in named {
            let mut input = results.clone();
            origins_of_runs.push(input.move_origins_to(&mut origins, name)?);
            inputs.push(input);
        }
        if inputs.is_empty() {
            return Err(invalid!("there are no results to merge"));
        }
        let counting = |unit| origins.iter().find(|it| it.manifest.unit == unit);
        if let (Some(warps), Some(threads)) = (counting(Unit::Warps), counting(Unit::Threads)) {
            return Err(invalid!(
                "`{}` counts split warps and `{}` counts threads. Merge the results first, and then take their divergence",
                warps.name,
                threads.name
            ));
        }
        align(&mut inputs)?;
        let (hasher, mut runs) = (PlRandomStateQuality::default(), Vec::new());
        for (input, origins) in inputs.iter().zip(origins_of_runs) {
            runs.extend(MergedRun::each_of(input, &origins, &hasher)?);
        }
        pool_completion(&mut Vec::from_iter(
            origins.iter_mut().map(|it| &mut it.manifest),
        ));

        let repeats = Repeats::find(&origins, &mut runs);
        let (names, manifests) = distinct_origins(&origins, &repeats);
        let mut kept_origins = repeats.kept_origins();
        for input in &mut inputs {
            let own = Vec::from_iter(kept_origins.by_ref().take(input.runs.height()));
            *input = input.with_origins(&own, &names)?;
        }
        let mut whole = stack(&inputs)?;
        whole.restore_run_ids()?;

        let (differences, mut notes) = (repeats.differences(&names), repeats.notes(&names));
        if !differences.is_empty() {
            let names = manifests.keys().map(|name| name.as_str().into()).collect();
            (whole.manifest.swept).shift_insert(0, ORIGIN.to_owned(), names);
        }
        let kept_apart = |how| format!("{how}, so the summary keeps the origins apart.");
        notes.extend(differences.iter().map(kept_apart));
        notes.extend(notes_of(&manifests));
        whole.grouping = None;
        whole.manifest = Manifest {
            name: joint_name(&manifests),
            until: None,
            is_precise: false,
            shards: None,
            code_hash: None,
            completion: None,
            file_id: None,
            filters: Vec::new(),
            origins: manifests,
            notes,
            status_notes: IndexMap::new(),
            ..whole.manifest
        };
        whole.note_missing_runs().map(|()| whole)
    }

    /// Adds its origins to a list, and gives each run's position there and the id that it had.
    /// Results that were merged before so keep their first origins.
    fn move_origins_to(
        &mut self,
        all: &mut Vec<MergeOrigin>,
        name: &str,
    ) -> Result<Vec<(usize, u64)>> {
        self.tables_of_runs()?;
        self.record_completion()?;
        let mut of_runs = self.origin_of_each_run()?;
        of_runs.iter_mut().for_each(|run| run.0 += all.len());
        if self.manifest.origins.is_empty() {
            if self.counts.layout().column(ORIGIN).is_ok() {
                return Err(invalid!(
                    "`{name}` has a column `{ORIGIN}`, which merging needs; rename it"
                ));
            }
            let runs = self.runs.whole_mut()?;
            runs.with_column(runs["run"].clone().with_name(ORIGIN_RUN.into()))?;
            let (name, manifest) = (name.to_owned(), self.manifest.clone());
            all.push(MergeOrigin { name, manifest });
        } else {
            for table in self.tables_of_runs()? {
                table.drop_in_place(ORIGIN)?;
            }
            self.manifest.swept.shift_remove(ORIGIN);
            for (name, mut manifest) in self.manifest.origins.clone() {
                manifest.filters.extend_from_slice(&self.manifest.filters);
                manifest.unit = self.manifest.unit;
                all.push(MergeOrigin { name, manifest });
            }
        }
        Ok(of_runs)
    }

    /// Only the runs that are given an origin, with its name in each of their rows.
    fn with_origins(&self, origins: &[Option<usize>], names: &[String]) -> Result<Self> {
        let runs = self.runs.whole()?;
        let ids = runs["run"].u64()?.into_no_null_iter();
        let kept = ids
            .zip(origins)
            .filter_map(|(id, &origin)| Some((id, origin?)));
        let kept: PlHashMap<_, _> = kept.collect();
        let used: IndexSet<_> = kept.values().copied().collect();
        let mut part = match kept.len() == origins.len() {
            true => self.clone(),
            false => {
                self.with_runs(runs.filter(&origins.iter().map(Option::is_some).collect())?)?
            }
        };
        for table in part.tables_of_runs()? {
            let position = |id| {
                kept.get(&id)
                    .and_then(|it| used.get_index_of(it))
                    .unwrap_or(0) as IdxSize
            };
            let positions = table["run"].u64()?.into_no_null_iter().map(position);
            let column = by_position(ORIGIN, used.iter().map(|&it| &names[it]), positions)?;
            table.insert_column(1, column)?;
        }
        Ok(part)
    }

    /// Where no two runs had the same id, as with shards, they get those ids and their order back.
    fn restore_run_ids(&mut self) -> Result<()> {
        let runs = self.runs.whole()?;
        let (ids, first_ids) = (runs["run"].u64()?, runs[ORIGIN_RUN].u64()?);
        if first_ids.n_unique()? < ids.len() || ids.iter().eq(first_ids.iter()) {
            return Ok(());
        }
        let first_id: PlHashMap<_, _> = ids.iter().zip(first_ids.iter()).collect();
        for table in self.tables_of_runs()? {
            let ids = table["run"].u64()?.iter().map(|id| *first_id.get(&id)?);
            table.with_column(UInt64Chunked::from_iter_options("run".into(), ids).into_column())?;
            *table = table.sort(
                ["run"],
                SortMultipleOptions::default().with_maintain_order(true),
            )?;
        }
        Ok(())
    }
}

/// The name that each origin goes by, and the manifest of each name. A name that is taken gets a
/// number, unless both origins are pieces of the same results.
fn distinct_origins(
    origins: &[MergeOrigin],
    repeats: &Repeats,
) -> (Vec<String>, IndexMap<String, Manifest>) {
    let with_runs: PlHashSet<_> = repeats.kept_origins().flatten().collect();
    let (mut names, mut manifests) = (Vec::new(), IndexMap::<String, Manifest>::new());
    let unfiltered = |manifest: &Manifest| Manifest {
        filters: Vec::new(),
        completion: None,
        ..manifest.clone()
    };
    for (position, MergeOrigin { name, manifest }) in origins.iter().enumerate() {
        let mut manifest = manifest.clone();
        manifest.keep_status_notes(&[StatusNote::Precision]);
        let may_join = !(repeats.is_disputed(position) && with_runs.contains(&position));
        let is_free = |name: &String| {
            let taken = manifests.get(name);
            taken.is_none_or(|taken| may_join && unfiltered(taken) == unfiltered(&manifest))
        };
        let numbered = (2..).map(|copy| format!("{name} ({copy})"));
        let name = [name.clone()].into_iter().chain(numbered).find(is_free);
        let name = name.expect("some number is free");
        match manifests.get_mut(&name) {
            Some(earlier) => {
                earlier.filters.retain(|it| manifest.filters.contains(it));
                earlier.completion = earlier.completion.take().or(manifest.completion);
            }
            None => _ = manifests.insert(name.clone(), manifest),
        }
        names.push(name);
    }
    (names, manifests)
}

fn joint_name(origins: &IndexMap<String, Manifest>) -> String {
    const SHOWN: usize = 4;
    let names: IndexSet<_> = origins.values().map(|it| it.name.as_str()).collect();
    let first = Vec::from_iter(names.iter().copied().take(SHOWN)).join(" + ");
    match names.len().saturating_sub(SHOWN) {
        0 => first,
        more => format!("{first} + {more} more"),
    }
}

/// The notes of the origins themselves, and one if their runs drew on different samples.
fn notes_of(origins: &IndexMap<String, Manifest>) -> Vec<String> {
    let (mut whose, mut tables) = (IndexMap::<_, Vec<_>>::new(), IndexMap::new());
    for (name, manifest) in origins {
        for note in &manifest.notes {
            whose.entry(note).or_default().push(name);
        }
        if let Some(samples) = &manifest.samples {
            tables.entry(&samples.hash).or_insert(name);
        }
    }
    let samples = (tables.len() > 1).then(|| {
        format!(
            "{} differ in their table of samples.",
            listed(tables.values())
        )
    });
    let own = whose
        .into_iter()
        .map(|(note, names)| format!("In {}: {note}", listed(names)));
    samples.into_iter().chain(own).collect()
}
