//! How two experiments differ, in words.
//!
//! Resuming, merging, comparing and replaying all go by [`OF_EXPERIMENT`] and [`OF_MODULE`]. A field
//! of [`Manifest`] or [`Compiled`] that can change a run needs a line there, and nothing else.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fmt::Display;

use branchstat_base::error::listed;
use indexmap::{IndexMap, IndexSet};
use serde_json::json;

use crate::results::{Compiled, Manifest};

/// The aspects of an experiment, in the order in which a refusal to resume looks for its reason.
const OF_EXPERIMENT: &[Aspect<Manifest>] = &[
    Aspect::plan("name", |it: &Manifest| one(format!("`{}`", it.name))).quoted(),
    Aspect::plan("seed", |it: &Manifest| one(it.seed)).quoted(),
    Aspect::plan("sweep of the parameter", |it| {
        each(it.swept.iter().map(|(name, all)| (name, json!(all))))
    }),
    Aspect::plan("fixed parameter", |it: &Manifest| each(&it.fixed)).quoted(),
    Aspect::plan("order of sweeps", |it| {
        one(json!(Vec::from_iter(it.swept.keys())))
    }),
    Aspect::new(Effect::Poolable, "table of samples", |it| {
        one(json!(it.samples))
    }),
    Aspect::simulation("command", |it: &Manifest| one(json!(it.command))).quoted(),
    Aspect::simulation("kernel that begins each step", |it| {
        one(json!(it.step_kernel))
    }),
    Aspect::simulation("choice of automatic probes at run time", |it| {
        one(json!(it.auto))
    }),
    Aspect::simulation("input file", |it| {
        each(it.inputs.iter().chain(&it.named_files))
    }),
    Aspect::simulation("experiment file (its buffers or launches)", |it| {
        one(json!(it.file_hash))
    }),
    Aspect::new(Effect::Poolable, "setting of `divergence`", |it| {
        one(it.divergence)
    }),
    Aspect::simulation("kind of device", |it: &Manifest| {
        one(it
            .device
            .as_ref()
            .map_or(String::new(), |it| it.kind.to_string()))
    })
    .quoted(),
];

const OF_MODULE: &[Aspect<Compiled>] = &[
    Aspect::simulation("source file", |it| each(&it.files)),
    Aspect::simulation("header", |it| {
        each(it.environment.iter().flat_map(|it| &it.headers))
    }),
    Aspect::simulation("compiler option", |it| {
        let options = it.environment.iter().map(|it| it.options.join(" "));
        each(options.filter(|all| !all.is_empty()).map(|all| (all, "")))
    }),
    Aspect::simulation("macro", |it: &Compiled| {
        let defines = it.defines.iter();
        each(defines.map(|it| (it.split_once('=').map_or(&**it, |it| it.0), it)))
    })
    .quoted(),
    Aspect::simulation("setting of `unfused`", |it| given(it.unfused.then_some(""))),
    Aspect::simulation("setting of `stack_bytes`", |it| given(it.stack_bytes)),
    Aspect::simulation("setting of `heap_bytes`", |it| given(it.heap_bytes)),
    Aspect::simulation("choice of automatic probes", |it| {
        given(it.auto.as_ref().map(|choice| json!(choice)))
    }),
];

/// One respect in which experiments or modules can differ.
struct Aspect<T> {
    effect: Effect,
    /// Completes "a different ...", and is followed by the names of the entries that differ.
    noun: &'static str,
    entries: fn(&T) -> Entries,
    /// Whether the values mean something to a reader, as hashes do not.
    is_quoted: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Effect {
    /// The aspect decides which seed and parameters a run gets, and the tables show those.
    Plan,
    /// The aspect changes no count, so runs that differ in it may be pooled. No summary shows it.
    Poolable,
    /// The aspect decides what a run with a given seed and parameters counts.
    Simulation,
}

/// Values, each with a name if the aspect can have several.
type Entries = Vec<(Option<String>, String)>;

fn one(value: impl Display) -> Entries {
    given(Some(value))
}

fn given(value: Option<impl Display>) -> Entries {
    Vec::from_iter(value.map(|value| (None, value.to_string())))
}

fn each(named: impl IntoIterator<Item = (impl Display, impl Display)>) -> Entries {
    let entries = named.into_iter();
    Vec::from_iter(entries.map(|(name, value)| (Some(name.to_string()), value.to_string())))
}

impl<T> Aspect<T> {
    const fn new(effect: Effect, noun: &'static str, entries: fn(&T) -> Entries) -> Self {
        Self {
            effect,
            noun,
            entries,
            is_quoted: false,
        }
    }

    const fn plan(noun: &'static str, entries: fn(&T) -> Entries) -> Self {
        Self::new(Effect::Plan, noun, entries)
    }

    const fn simulation(noun: &'static str, entries: fn(&T) -> Entries) -> Self {
        Self::new(Effect::Simulation, noun, entries)
    }

    const fn quoted(mut self) -> Self {
        self.is_quoted = true;
        self
    }

    fn entries_of(&self, all: &[&T]) -> BTreeSet<(Option<String>, String)> {
        all.iter().flat_map(|&it| (self.entries)(it)).collect()
    }

    /// The names of the entries that differ, or that only one side has.
    fn differing(&self, a: &[&T], b: &[&T]) -> IndexSet<Option<String>> {
        let (a, b) = (self.entries_of(a), self.entries_of(b));
        let differing = a.symmetric_difference(&b);
        differing.map(|(name, _)| name.clone()).collect()
    }

    /// Such as "fixed parameter `n` (1 then, 2 now)".
    fn difference(&self, then: &T, now: &T) -> Option<String> {
        let mut names = self.differing(&[then], &[now]);
        let first = names.first()?.clone();
        let mut values = String::new();
        if self.is_quoted {
            let [then, now] = [then, now].map(|it| {
                let mut entries = IndexMap::<_, _>::from_iter((self.entries)(it));
                entries.swap_remove(&first).unwrap_or("none".to_owned())
            });
            values = format!(" ({then} then, {now} now)");
            names.truncate(1);
        }
        let names = first.map(|_| format!(" {}", listed(names.iter().flatten())));
        Some([self.noun, &names.unwrap_or_default(), &values].concat())
    }

    /// Such as "`k.cu`, `k.cuh`" or "the command". It has no values, which may be secrets.
    fn change(&self, a: &[&T], b: &[&T]) -> Option<String> {
        let names = self.differing(a, b);
        Some(match names.first()? {
            Some(_) => listed(names.iter().flatten()),
            None => format!("the {}", self.noun),
        })
    }
}

impl Compiled {
    /// The name of the main file.
    pub(crate) fn name(&self) -> &str {
        self.files.first().map_or("", |(name, _)| name)
    }

    /// How this module differs from its namesake among `others`, or `None` if any of them equals it.
    pub(crate) fn difference(&self, others: &[Self]) -> Option<String> {
        let of = |other: &Self| {
            let (own, other) = (self.completed_from(other), other.completed_from(self));
            OF_MODULE.iter().find_map(|it| it.difference(&own, &other))
        };
        if others.iter().any(|other| of(other).is_none()) {
            return None;
        }
        let namesake = others.iter().rfind(|other| other.name() == self.name());
        namesake.map_or_else(|| Some(format!("source file `{}`", self.name())), of)
    }
}

impl Manifest {
    /// The first edit that a loaded module has had since these results were stored. What the
    /// compiler took from the machine is left out, since this may be another machine.
    pub(crate) fn edit_among(&self, loaded: &[Compiled]) -> Option<String> {
        self.sources.iter().find_map(|stored| {
            let namesakes = loaded.iter().filter(|now| now.name() == stored.name());
            let mut namesakes = Vec::from_iter(namesakes.cloned());
            for now in &mut namesakes {
                now.environment.clone_from(&stored.environment);
            }
            stored
                .difference(&namesakes)
                .filter(|_| !namesakes.is_empty())
        })
    }

    /// The first way in which a run of `now` would not be the run of this with the same id. Modules
    /// are left to the caller, since `now` has yet to launch any.
    pub(crate) fn difference(&self, now: &Self) -> Option<String> {
        // The other files that the arguments name have turned out to be outputs.
        let mut now = now.clone();
        now.named_files
            .retain(|name, _| self.named_files.contains_key(name));
        OF_EXPERIMENT
            .iter()
            .find_map(|aspect| aspect.difference(self, &now))
    }

    /// Likewise, or else the first of these modules that is not `loaded`, if those are known.
    pub(crate) fn difference_with(
        &self,
        now: &Self,
        loaded: Option<&[Compiled]>,
    ) -> Option<String> {
        let source = || self.sources.iter().find_map(|it| it.difference(loaded?));
        self.difference(now).or_else(source)
    }

    /// How one of these modules differs from another build that has been launched in its place.
    pub(crate) fn source_replaced_by(&self, launched: &[Compiled]) -> Option<String> {
        let is_new = |new: &&Compiled| new.difference(&self.sources).is_some();
        let new = Vec::from_iter(launched.iter().filter(is_new));
        self.sources.iter().find_map(|old| {
            let is_replaced = new.iter().any(|new| new.name() == old.name());
            old.difference(launched).filter(|_| is_replaced)
        })
    }

    /// All that differs and that the tables do not show, in words. Counts from elsewhere record
    /// nothing, and so differ from nothing.
    pub(crate) fn changes(&self, other: &Self) -> Option<String> {
        let (own, others) = (self.recorded(), other.recorded());
        if own.is_empty() || others.is_empty() {
            return None;
        }
        let modules = [self, other].map(|it| Vec::from_iter(it.all_sources()));
        let of_modules = OF_MODULE.iter();
        let of_modules = of_modules.map(|aspect| aspect.change(&modules[0], &modules[1]));
        let hidden = OF_EXPERIMENT.iter().filter(|it| it.effect != Effect::Plan);
        let changes = of_modules.chain(hidden.map(|aspect| aspect.change(&own, &others)));
        let changes = Vec::from_iter(changes.flatten());
        (!changes.is_empty()).then(|| changes.join(", "))
    }

    /// The changes in a replay of one run, which may use only some modules and may not know the inputs.
    pub(crate) fn changes_in_part(&self, replay: &Self) -> Option<String> {
        let mut used = self.clone();
        // A replay has the run's point as its only sample, always counts divergent warps, and names
        // another device in a remark of its own.
        used.samples.clone_from(&replay.samples);
        used.divergence = replay.divergence;
        used.device.clone_from(&replay.device);
        if replay.file_hash.is_none() {
            used.file_hash = None;
            // Rust code is not asked again for its inputs, and a program only for itself and its standard input.
            used.inputs
                .retain(|name, _| replay.inputs.contains_key(name));
        }
        if self.has_modules_of(replay) {
            used.sources.clone_from(&replay.sources);
        }
        used.changes(replay)
    }

    fn has_modules_of(&self, other: &Self) -> bool {
        let mut modules = other.sources.iter();
        modules.all(|module| module.difference(&self.sources).is_none())
    }

    /// This manifest or those of its origins, but for any that do not say what was run.
    fn recorded(&self) -> Vec<&Self> {
        Vec::from_iter(self.origins_or_self().filter(|it| it.device.is_some()))
    }

    /// A key that two manifests share if a seed and parameters give the same run in both.
    pub(crate) fn simulation(&self) -> Fingerprint {
        let modules = Vec::from_iter(&self.sources);
        let own = OF_EXPERIMENT
            .iter()
            .filter(|it| it.effect == Effect::Simulation);
        let of_modules = OF_MODULE.iter().map(|aspect| aspect.entries_of(&modules));
        own.map(|aspect| aspect.entries_of(&[self]))
            .chain(of_modules)
            .collect()
    }
}

/// The entries of several aspects.
pub(crate) type Fingerprint = Vec<BTreeSet<(Option<String>, String)>>;

/// The positions of these manifests, in groups that are parts of one experiment, as its shards are.
/// The first of each group has launched every module that the others have.
pub(crate) fn experiments(all: &[&Manifest]) -> Vec<Vec<usize>> {
    let mut alike = IndexMap::<Fingerprint, Vec<usize>>::new();
    for (position, &manifest) in all.iter().enumerate() {
        let key = OF_EXPERIMENT
            .iter()
            .map(|aspect| aspect.entries_of(&[manifest]));
        alike.entry(key.collect()).or_default().push(position);
    }
    let mut experiments = Vec::<Vec<usize>>::new();
    for mut positions in alike.into_values() {
        positions.sort_by_key(|&position| Reverse(all[position].sources.len()));
        let first_of_these = experiments.len();
        for position in positions {
            let mut candidates = experiments[first_of_these..].iter_mut();
            match candidates.find(|parts| all[parts[0]].has_modules_of(all[position])) {
                Some(parts) => parts.push(position),
                None => experiments.push(vec![position]),
            }
        }
    }
    experiments
}
