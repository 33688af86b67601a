//! How two experiments differ, in words.

use indexmap::{IndexMap, IndexSet};

use super::{Compiled, Manifest};
use crate::error::listed;

impl Compiled {
    /// The main file's.
    pub(super) fn name(&self) -> &str {
        self.files.first().map_or("", |(name, _)| name)
    }

    /// How this differs from the most like it of `others`, unless one is the same.
    pub(super) fn difference(&self, others: &[Self]) -> Option<String> {
        let of = |other: &Self| {
            let [own, others] = [self, other].map(|it| IndexSet::<_>::from_iter(&it.defines));
            let defines = Vec::from_iter(own.symmetric_difference(&others));
            changed(&self.files, &other.files)
                .map(|names| format!("source file {names}"))
                .or_else(|| (!defines.is_empty()).then(|| format!("macro {}", listed(&defines))))
                .or_else(|| (self.unfused != other.unfused).then(|| "setting of `unfused`".into()))
                .or_else(|| (self.auto != other.auto).then(|| "choice of automatic probes".into()))
        };
        if others.iter().any(|other| of(other).is_none()) {
            return None;
        }
        let namesake = others.iter().rfind(|other| other.name() == self.name());
        namesake.map_or_else(|| Some(format!("source file `{}`", self.name())), of)
    }
}

/// The names whose values differ, or that only one side has.
fn changed<T: PartialEq>(a: &IndexMap<String, T>, b: &IndexMap<String, T>) -> Option<String> {
    let names = a.keys().chain(b.keys());
    let names = IndexSet::<_>::from_iter(names.filter(|&name| a.get(name) != b.get(name)));
    (!names.is_empty()).then(|| listed(names))
}

impl Manifest {
    /// The first way in which a run of `now` would not be the run of this with the same id.
    pub(crate) fn difference(&self, now: &Self) -> Option<String> {
        let shown =
            |value: Option<&serde_json::Value>| value.map_or("none".into(), |it| it.to_string());
        let mut fixed = self.fixed.keys().chain(now.fixed.keys());
        let fixed = fixed.find(|&name| self.fixed.get(name) != now.fixed.get(name));
        let plain = |differs: bool, what: &str| differs.then(|| what.to_owned());
        let mut named = self.named_files.iter();
        let edited = named.find(|&(name, hash)| now.named_files.get(name) != Some(hash));
        let differences = [
            (self.name != now.name)
                .then(|| format!("name (`{}` then, `{}` now)", self.name, now.name)),
            (self.seed != now.seed).then(|| format!("seed ({} then, {} now)", self.seed, now.seed)),
            changed(&self.swept, &now.swept).map(|names| format!("sweep of the parameter {names}")),
            fixed.map(|name| {
                let [then, now] = [self, now].map(|it| shown(it.fixed.get(name)));
                format!("fixed parameter `{name}` ({then} then, {now} now)")
            }),
            plain(!self.swept.keys().eq(now.swept.keys()), "order of sweeps"),
            plain(self.samples != now.samples, "table of samples"),
            (self.command != now.command)
                .then(|| format!("command (`{}` then)", self.command.join(" "))),
            changed(&self.inputs, &now.inputs).map(|names| format!("input file {names}")),
            edited.map(|(name, _)| format!("input file `{name}`")),
            plain(
                self.file_hash != now.file_hash,
                "buffer or launch in the experiment file",
            ),
            plain(self.divergence != now.divergence, "setting of `divergence`"),
        ];
        differences.into_iter().flatten().next()
    }

    /// The source files, macros and inputs that differ, in words. Counts from elsewhere record
    /// none, and so differ from nothing.
    pub(crate) fn changes(&self, other: &Self) -> Option<String> {
        let (own, others) = (self.ingredients(), other.ingredients());
        let changed = own.symmetric_difference(&others).map(|&(name, _)| name);
        let changed: IndexSet<_> = changed.collect();
        let are_known = self.device.is_some() && other.device.is_some();
        (are_known && !changed.is_empty()).then(|| listed(changed))
    }

    /// Likewise for one run, which may use only some modules and may not know the inputs.
    pub(crate) fn changes_in_part(&self, run: &Self) -> Option<String> {
        let mut used = self.clone();
        if run.file_hash.is_none() {
            used.file_hash = None;
            used.inputs.clear();
        }
        if run
            .sources
            .iter()
            .all(|source| self.sources.contains(source))
        {
            used.sources.clone_from(&run.sources);
        }
        used.changes(run)
    }

    /// Each name with its hash.
    fn ingredients(&self) -> IndexSet<(&str, &str)> {
        let files = self.sources.iter().flat_map(|source| &source.files);
        let hashed = files
            .chain(&self.inputs)
            .map(|(name, hash)| (name.as_str(), hash.as_str()));
        let defines = self.sources.iter().flat_map(|source| &source.defines);
        hashed
            .chain(
                self.file_hash
                    .as_deref()
                    .map(|hash| ("the experiment file", hash)),
            )
            .chain(defines.map(|define| (define.as_str(), "")))
            .chain(
                self.sources
                    .iter()
                    .any(|source| source.unfused)
                    .then_some(("unfused", "")),
            )
            .collect()
    }
}
