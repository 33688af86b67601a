//! The modules of `src/` use one another in one direction only.
//!
//! The compiler allows cycles within a crate, so these tests read the source. They also look for
//! calls of methods such as `Results::summary`, which a higher module adds and no import names.

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

/// Each module, and those above it in this list that it may use.
const LAYERS: &[(&str, &str)] = &[
    ("input", ""),
    ("results", "input"),
    ("analysis", "results"),
    ("phrases", "results analysis"),
    ("plot", "results analysis phrases"),
    ("report", "results analysis phrases plot"),
    ("device", ""),
    // An experiment stops at a precision, and a replay prints what it found.
    ("experiment", "input results analysis phrases report device"),
    ("program", "results report device experiment"),
    ("notebook", "results analysis plot report experiment"),
];

/// Methods of ours that share their name with one of the standard library's.
const STANDARD_METHODS: &[&str] = &["scan"];

struct SourceFile {
    path: PathBuf,
    module: String,
    /// The text without its tests, comments and strings, and with each chain of calls on one line.
    code: String,
}

impl SourceFile {
    /// `path` starts from `src`.
    fn new(path: &Path, text: &str) -> Self {
        let tests = pattern(r"(?s)#\[cfg\([^\n]*test[^\n]*\nmod \w+ \{.*");
        let words = pattern(r##"(?s)r#".*?"#|'\\?"'|"(\\.|[^"\\])*"|//[^\n]*"##);
        let code = words.replace_all(&tests.replace(text, ""), "").into_owned();
        let depth = path.iter().count() - usize::from(path.ends_with("mod.rs"));
        let code = code.replace(&"super::".repeat(depth), "crate::");
        let top = Path::new(path.iter().next().unwrap()).file_stem().unwrap();
        Self {
            path: path.to_owned(),
            module: top.display().to_string(),
            code: pattern(r"\s+\.").replace_all(&code, ".").into_owned(),
        }
    }

    fn may_use(&self, module: &str) -> bool {
        let layer = LAYERS.iter().find(|(name, _)| *name == self.module);
        let (_, allowed) = layer.unwrap_or_else(|| panic!("add `{}` to LAYERS", self.module));
        module == self.module || allowed.split(' ').any(|name| name == module)
    }

    /// The type and the body of each inherent `impl`.
    fn impls(&self) -> Vec<(&str, &str)> {
        let block = pattern(r"(?ms)^impl(?:<[^>]*>)? (\w+)(?:<[^>]*>)? \{$(.*?)^\}");
        let blocks = block.captures_iter(&self.code).map(|it| it.extract().1);
        blocks.map(|[owner, body]| (owner, body)).collect()
    }
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).unwrap()
}

/// The first group of each match.
fn found<'a>(regex: &str, text: &'a str) -> Vec<&'a str> {
    let regex = pattern(regex);
    let matches = regex.captures_iter(text);
    matches.map(|it| it.get(1).unwrap().as_str()).collect()
}

fn sources() -> Vec<SourceFile> {
    let (mut files, mut pending) = (Vec::new(), vec![PathBuf::from("src")]);
    while let Some(path) = pending.pop() {
        let name = path.to_string_lossy();
        if path.is_dir() {
            pending.extend(path.read_dir().unwrap().map(|it| it.unwrap().path()));
        } else if name.ends_with(".rs") && !name.ends_with("tests.rs") && name != "src/lib.rs" {
            let text = fs::read_to_string(&path).unwrap();
            files.push(SourceFile::new(path.strip_prefix("src").unwrap(), &text));
        }
    }
    files
}

/// The paths from `crate::` that lead to a module which the file may not use, be it through a
/// re-export of `lib.rs`.
fn upward_imports(file: &SourceFile) -> Vec<String> {
    let root = fs::read_to_string("src/lib.rs").unwrap();
    let paths = found(r"\bcrate::(\{[^;]*|\w+)", &file.code);
    let names = Vec::from_iter(paths.iter().flat_map(|path| path.split(|c| !is_in_name(c))));
    let mut forbidden = vec!["prelude"];
    for &(module, _) in LAYERS.iter().filter(|(module, _)| !file.may_use(module)) {
        let exports = found(&format!(r"pub use {module}::(?:\w+::)*([^;]*);"), &root);
        forbidden.extend(exports.iter().flat_map(|it| it.split(|c| !is_in_name(c))));
        forbidden.push(module);
    }
    forbidden.retain(|name| !name.is_empty() && names.contains(name));
    let path = file.path.display();
    Vec::from_iter(forbidden.iter().map(|it| format!("{path} imports `{it}`")))
}

fn is_in_name(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

/// The calls in a file of methods that a module which it may not use adds to another's type. If a
/// function that it may use has the same name, only a call on `self` or on a variable that is named
/// for the type counts.
fn upward_calls(all: &[SourceFile], file: &SourceFile, added: &[[&str; 3]]) -> Vec<String> {
    let (impls, mut calls) = (file.impls(), Vec::new());
    for [module, owner, method] in added.iter().filter(|it| !file.may_use(it[0])) {
        let is_on = |receiver: &str, code: &str| {
            let forms = [
                format!("{}.", receiver.to_lowercase()),
                format!("{receiver}::"),
            ];
            forms
                .iter()
                .any(|it| code.contains(&format!("{it}{method}(")))
        };
        let has_namesake = || {
            let mut usable = all.iter().filter(|other| file.may_use(&other.module));
            STANDARD_METHODS.contains(method)
                || usable.any(|other| other.code.contains(&format!("fn {method}(")))
        };
        if is_on(owner, &file.code)
            || impls.iter().any(|it| it.0 == *owner && is_on("Self", it.1))
            || (is_on("", &file.code) && !has_namesake())
        {
            let path = file.path.display();
            calls.push(format!("{path} calls `{owner}::{method}` of {module}"));
        }
    }
    calls
}

/// The module, the type and the name of each method that a module adds to the type of another.
fn added_methods(all: &[SourceFile]) -> Vec<[&str; 3]> {
    let mut added = Vec::new();
    for file in all {
        for (owner, body) in file.impls() {
            let mut near = all.iter().filter(|other| other.module == file.module);
            let declaration = pattern(&format!(r"(struct|enum|type) {owner}\b"));
            if !near.any(|other| declaration.is_match(&other.code)) {
                let methods = found(r"\bfn (\w+)", body).into_iter();
                added.extend(methods.map(|method| [&file.module, owner, method]));
            }
        }
    }
    added
}

#[test]
fn the_layers_have_no_cycle() {
    for (position, (module, allowed)) in LAYERS.iter().enumerate() {
        for used in allowed.split_whitespace() {
            let is_lower = LAYERS[..position].iter().any(|(name, _)| *name == used);
            assert!(
                is_lower,
                "`{module}` may use `{used}`, which is not before it"
            );
        }
    }
}

#[test]
fn no_module_uses_a_higher_one() {
    let all = sources();
    let added = added_methods(&all);
    let breaches = |file| [upward_imports(file), upward_calls(&all, file, &added)].concat();
    let breaches = Vec::from_iter(all.iter().flat_map(breaches));
    assert!(breaches.is_empty(), "{}", breaches.join("\n"));
}

#[test]
fn each_way_of_using_a_higher_module_is_noticed() {
    let all = sources();
    let added = added_methods(&all);
    for (code, breaches) in [
        ("use crate::plot::style::Style;", 1),
        ("use crate::{\n    Figure, Result,\n};", 1),
        ("use super::super::analysis::answers;", 1),
        ("use crate::prelude::*;", 1),
        ("fn f(a: &Results) {\n    a\n        .plot_rates();\n}", 1),
        ("fn f(results: &Results) { results.check(&[]); }", 1),
        ("impl Results {\n    fn f(&self) { self.check(&[]); }\n}", 1),
        ("/// See [`crate::Figure`].\nuse crate::input::files_in;", 0),
    ] {
        let file = SourceFile::new("results/new.rs".as_ref(), code);
        let found = [upward_imports(&file), upward_calls(&all, &file, &added)].concat();
        assert_eq!(found.len(), breaches, "{code}: {found:?}");
    }
}
