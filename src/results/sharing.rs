//! Results as others may see them, in a report or a figure.
//!
//! Nothing here looks for secrets. Whole kinds of text are left out: a program's arguments and
//! output, the values of macros, and the folders on the way to a file outside the project.

use std::sync::LazyLock;

use branchstat_program::LAST_OUTPUT;
use branchstat_source::Environment;
use indexmap::IndexSet;
use polars::prelude::*;
use regex::Regex;

use super::group::groups::Groups;
use super::tables::frame::Frame;
use super::{Manifest, Results, SiteName};
use crate::Result;

const WITHHELD: &str = "…";
const SEPARATORS: [char; 2] = ['/', '\\'];

/// The folders of a path that starts at a root, a drive, a home or a folder above. A folder's name
/// may have spaces, so they reach to the last separator before any punctuation.
const FOLDERS: &str = r#"(?:[A-Za-z]:|~[\w.-]*|(?:\./)?\.\.)?[/\\](?:[^\s`"][^`"\n:;]*[/\\]|\b)"#;
static LEADING_FOLDERS: LazyLock<Regex> = LazyLock::new(|| pattern(&format!("^{FOLDERS}")));
static FOLDERS_IN_TEXT: LazyLock<Regex> =
    LazyLock::new(|| pattern(&format!(r#"(^|[\s`"'(\[=:,]){FOLDERS}"#)));
static QUOTED: LazyLock<Regex> = LazyLock::new(|| pattern(r#"`[^`]*`|"[^"]*""#));

/// Each macro and each list of compiler options that a note may quote, with what to show of it.
type Settings = PlHashMap<String, String>;

/// The name to show for each origin, site, file and parameter value that has a path in it. Names
/// that would coincide are numbered, so that groups stay apart.
pub(crate) struct Aliases {
    by_name: PlHashMap<String, String>,
    /// Whether a site or a key has one. If not, large tables can stay in their files.
    are_in_tables: bool,
}

impl Aliases {
    pub fn of(all: &[&Results]) -> Result<Self> {
        let (mut in_manifest, mut in_tables) = (Vec::new(), Vec::<(String, String)>::new());
        for results in all {
            let manifest = &results.manifest;
            let as_typed = |path: &String| (path.clone(), last_name(path).to_owned());
            let as_text = |text: &String| (text.clone(), without_folders(text));
            in_tables.extend(manifest.origins.keys().map(as_typed));
            // The name of an automatic site starts with its file, and goes on with source code.
            for site in results.sites["site"].str()?.iter().flatten() {
                in_tables.push((site.to_owned(), LEADING_FOLDERS.replace(site, "").into()));
            }
            for key in results.parameters() {
                in_tables.extend(distinct_texts(&results.runs, key)?.iter().map(as_text));
            }
            for key in results.labels().into_iter().filter(|&key| key != "kernel") {
                in_tables.extend(distinct_texts(&results.counts, key)?.iter().map(as_text));
            }
            let named_files = manifest
                .origins_or_self()
                .flat_map(|it| it.named_files.keys());
            in_manifest.extend(named_files.map(as_typed));
            let sources = manifest.all_sources().flat_map(|it| it.files.keys());
            in_manifest.extend(sources.map(as_text));
        }

        let names = in_tables.iter().cloned().chain(in_manifest);
        let (kept, changed): (Vec<_>, Vec<_>) = names.partition(|(it, short)| it == short);
        let mut taken = PlHashSet::from_iter(kept.into_iter().map(|(name, _)| name));
        let (mut aliases, mut copies) = (PlHashMap::default(), PlHashMap::<_, u32>::default());
        for (name, short) in changed {
            aliases.entry(name).or_insert_with(|| {
                let (mut alias, copy) = (short.clone(), copies.entry(short.clone()).or_insert(1));
                while !taken.insert(alias.clone()) {
                    *copy += 1;
                    alias = format!("{short} ({copy})");
                }
                alias
            });
        }
        Ok(Self {
            are_in_tables: in_tables.iter().any(|(name, _)| aliases.contains_key(name)),
            by_name: aliases,
        })
    }

    fn get<'a>(&'a self, name: &'a str) -> &'a str {
        self.by_name.get(name).map_or(name, String::as_str)
    }

    /// The same results, with these names in their tables.
    pub fn rename(&self, results: &Results) -> Result<Results> {
        let mut renamed = results.clone();
        let keys = [results.parameters(), results.labels(), vec!["site", "file"]].concat();
        let rename =
            |table: &DataFrame| {
                let columns = table.columns().iter().map(|column| {
                    match keys.contains(&column.name().as_str()) {
                        true => self.rename_column(column),
                        false => column.clone(),
                    }
                });
                DataFrame::new(table.height(), columns.collect())
            };
        renamed.sites = rename(&results.sites)?;
        if !self.are_in_tables {
            return Ok(renamed);
        }
        for table in renamed.tables_of_runs()? {
            *table = rename(table)?;
        }
        Ok(renamed)
    }

    pub fn rename_rows(&self, sites: &mut [SiteName], groups: &mut Groups) {
        for site in sites {
            site.name = self.get(&site.name).into();
        }
        for key in &mut groups.keys {
            key.values = self.rename_column(&key.values);
        }
    }

    pub fn rename_each(&self, names: &mut [String]) {
        for name in names {
            *name = self.get(name).to_owned();
        }
    }

    fn rename_column(&self, column: &Column) -> Column {
        match column.str() {
            Ok(texts) => texts
                .apply_values(|text| self.get(text).to_owned().into())
                .into_column(),
            Err(_) => column.clone(),
        }
    }

    /// The first line of a note or a message, with no program's output and no macro's value.
    fn message(&self, text: &str, settings: &Settings) -> String {
        let own_words = text.split(LAST_OUTPUT).next().unwrap_or_default();
        let line = own_words.lines().next().unwrap_or_default();
        without_folders(&QUOTED.replace_all(line, |found: &regex::Captures| {
            let (quote, name) = (&found[0][..1], &found[0][1..found[0].len() - 1]);
            let shown = settings.get(name).map_or(self.get(name), String::as_str);
            format!("{quote}{shown}{quote}")
        }))
    }

    fn manifest(&self, whole: &Manifest, settings: &Settings) -> Manifest {
        let mut shown = whole.clone();
        for (position, word) in shown.command.iter_mut().enumerate() {
            *word = if position == 0 {
                last_name(word)
            } else {
                WITHHELD
            }
            .to_owned();
        }
        if let Some(device) = &mut shown.device {
            device.compiler = without_folders(&device.compiler);
            device.compiler_options = compiler_options(&device.compiler_options);
        }
        for source in &mut shown.sources {
            let files = source.files.drain(..);
            source.files = files
                .map(|(name, hash)| (self.get(&name).to_owned(), hash))
                .collect();
            for define in &mut source.defines {
                *define = without_value(define);
            }
            if let Some(environment) = &mut source.environment {
                environment.options = compiler_options(&environment.options);
            }
            for candidate in &mut source.candidates {
                candidate.file = self.get(&candidate.file).to_owned();
            }
        }
        let swept = shown.swept.values_mut().flatten();
        for value in swept.chain(shown.fixed.values_mut()) {
            if let Some(text) = value.as_str() {
                *value = without_folders(self.get(text)).into();
            }
        }
        let notes = shown
            .notes
            .iter_mut()
            .chain(shown.status_notes.values_mut());
        for text in notes.chain(&mut shown.filters) {
            *text = self.message(text, settings);
        }
        let origins = whole.origins.iter();
        let origins =
            origins.map(|(name, own)| (self.get(name).to_owned(), self.manifest(own, settings)));
        Manifest {
            origins: origins.collect(),
            named_files: Default::default(),
            file: None,
            stdin: None,
            ..shown
        }
    }
}

impl Results {
    /// All that a report may draw on.
    pub(crate) fn for_sharing(&self) -> Result<Self> {
        let aliases = Aliases::of(&[self])?;
        let mut settings = Settings::default();
        for source in self.manifest.all_sources() {
            let defines = source.defines.iter();
            settings.extend(defines.map(|define| (define.clone(), without_value(define))));
            for Environment { options, .. } in source.environment.iter() {
                settings.insert(options.join(" "), compiler_options(options).join(" "));
            }
        }
        let mut shared = aliases.rename(self)?;
        shared.manifest = aliases.manifest(&self.manifest, &settings);
        let messages = self.runs.whole()?["message"].str()?;
        let messages = messages.apply_values(|text| aliases.message(text, &settings).into());
        shared
            .runs
            .whole_mut()?
            .with_column(messages.into_column())?;
        Ok(shared)
    }
}

fn distinct_texts(table: &Frame, column: &str) -> Result<IndexSet<String>> {
    let mut texts = IndexSet::new();
    if table.layout().column(column)?.dtype().is_string() {
        for piece in table.pieces(&[column]) {
            let distinct = piece?[column].as_materialized_series().unique_stable()?;
            texts.extend(distinct.str()?.iter().flatten().map(str::to_owned));
        }
    }
    Ok(texts)
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

fn without_folders(text: &str) -> String {
    FOLDERS_IN_TEXT.replace_all(text, "$1").into_owned()
}

fn last_name(path: &str) -> &str {
    let mut names = path.rsplit(SEPARATORS);
    names.find(|name| !name.is_empty()).unwrap_or(path)
}

/// `NAME=value` as `NAME=…`.
fn without_value(define: &str) -> String {
    match define.split_once('=') {
        Some((name, _)) => format!("{name}={WITHHELD}"),
        None => define.to_owned(),
    }
}

/// The words of a compiler's command line, less its operands and the options that name a file.
fn compiler_options(options: &[String]) -> Vec<String> {
    let words = options.iter().flat_map(|option| option.split(' '));
    let shown = words.map(
        |word| match word.contains("-D") || word.starts_with("--define-macro") {
            true => without_value(word),
            false => word.to_owned(),
        },
    );
    Vec::from_iter(shown.filter(|word| word.starts_with('-') && !word.contains(SEPARATORS)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn compiler_options_keep_no_value_of_a_macro_and_no_path() {
        let options = [
            "-std=c++17",
            "-DKEY=a/b",
            "-D",
            "X=1",
            "-I/home/ada",
            "-include",
            "a.h",
        ];
        let shown = compiler_options(&options.map(str::to_owned));
        assert_eq!(shown, ["-std=c++17", "-DKEY=…", "-D", "-include"]);
    }

    #[test]
    fn folders_are_left_out_and_other_slashes_stay() {
        for (text, shown) in [
            ("/home/Ada Byron/mesh.dat", "mesh.dat"),
            ("cannot read ../../ada/a.h: gone", "cannot read a.h: gone"),
            ("`~ada/a` and \"./../b/c/\" differ", "`a` and \"\" differ"),
            (r"--mesh=C:\Users\ada\m.dat", "--mesh=m.dat"),
            ("file:///home/ada/x", "file:x"),
            ("/u/x", "x"),
        ] {
            assert_eq!(without_folders(text), shown);
        }
        for text in [
            "m/s",
            "a / b",
            "(a+b)/c",
            "shard `1/4`",
            "include/range.cuh",
        ] {
            assert_eq!(without_folders(text), text);
        }
    }
}
