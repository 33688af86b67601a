//! Has cargo build a notebook's `:dep`s, and reads from its messages how a cell links them.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::Stdio;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use branchstat_base::format::counted;
use branchstat_base::notebook::{self, Kernel};
use branchstat_base::notice::warn;
use cargo_metadata::Message;
use serde::{Deserialize, Serialize};
use toml::Table;

use super::files::memoized;
use super::folder::BuildFolder;
use super::graph::Graph;
use super::library::LIBRARY;
use super::reuse;
use super::workspace::{self, path_of};
use crate::outputs::plain;

/// How rustc finds the `:dep`s.
#[derive(Default, Serialize, Deserialize)]
pub struct Links {
    /// The compiled file of each `:dep`, by the name that cells use.
    pub crates: BTreeMap<String, PathBuf>,
    /// The values for `-L`.
    search_paths: BTreeSet<String>,
}

impl Links {
    pub fn rustc_arguments(&self) -> impl Iterator<Item = String> {
        let crates =
            (self.crates.iter()).map(|(name, file)| format!("--extern={name}={}", file.display()));
        crates.chain(self.search_paths.iter().map(|path| format!("-L{path}")))
    }
}

/// Runs cargo only if the `:dep`s have changed, or if one is a local crate that may have.
pub fn build(folder: &BuildFolder, dependencies: &Table) -> Result<Links> {
    let is_editable = |(name, source): (&String, _)| name != LIBRARY && path_of(source).is_some();
    let key = match dependencies.iter().any(is_editable) {
        true => format!("{:?}", SystemTime::now()),
        false => dependencies.to_string(),
    };
    let links = memoized(&folder.scratch().join("links.json"), &key, || {
        let graph = workspace::declare(folder, dependencies)?;
        let build = |reason: &str| run_cargo(folder, &graph, reason);
        let links = reuse::fill_and_build(folder, &graph.package_names(), build)?;
        Ok(serde_json::to_string(&links)?)
    })?;
    Ok(serde_json::from_str(&links)?)
}

/// Tells the user `reason` if cargo compiles one of the library's third-party crates.
fn run_cargo(folder: &BuildFolder, graph: &Graph, reason: &str) -> Result<Links> {
    let compiled = folder.compiled();
    let mut cargo = workspace::cargo(folder)?;
    cargo.args(["build", "--lib", "--offline", "--message-format=json"]);
    cargo.args(["--profile", compiled.profile()]);
    // A crate may be compiled twice, for build scripts and for cells. Cargo puts the form for cells
    // at the top of the profile's folder if the crate is named here.
    let direct = graph.direct().map(|edge| edge.pkg.repr.as_str());
    for package in workspace::members().chain(direct) {
        cargo.args(["--package", package]);
    }
    let mut cargo = cargo
        .stdout(Stdio::piped())
        .spawn()
        .context("cannot start cargo")?;

    let (mut links, mut done) = (Links::default(), 0);
    let (third_party, mut reason) = (graph.behind_library(), Some(reason));
    for line in BufReader::new(cargo.stdout.take().expect("it is piped")).lines() {
        let line = line? + "\n";
        match serde_json::from_str(&line) {
            Ok(Message::CompilerArtifact(built)) => {
                let is_slow = !built.fresh && third_party.contains(&built.package_id);
                if let Some(reason) = reason.take_if(|_| is_slow) {
                    warn(format_args!(
                        "Compiling what {LIBRARY} depends on, which can take minutes: {reason}."
                    ));
                }
                if !built.fresh {
                    done += 1;
                    show_progress(Some(format!(
                        "Building the `:dep`s: {} done",
                        counted(done, "crate")
                    )));
                }
                if !built.target.is_custom_build() {
                    let folders = built.filenames.iter().filter_map(|file| file.parent());
                    (links.search_paths).extend(folders.map(|path| format!("dependency={path}")));
                }
                let named = (built.filenames.iter())
                    .filter(|file| file.parent().is_some_and(|parent| parent == compiled.0));
                // A procedural macro has no rlib, and the library has a dylib as well.
                if let Some(file) = named.max_by_key(|file| file.extension() == Some("rlib")) {
                    let edges = graph.direct().filter(|edge| edge.pkg == built.package_id);
                    (links.crates).extend(edges.map(|edge| (edge.name.clone(), file.into())));
                }
            }
            Ok(Message::BuildScriptExecuted(script)) => {
                (links.search_paths).extend(script.linked_paths.iter().map(ToString::to_string));
            }
            // evcxr reads the compiler's errors from here.
            _ => io::stdout().write_all(line.as_bytes())?,
        }
    }
    show_progress(None);
    ensure!(cargo.wait()?.success(), "a `:dep` does not compile");
    Ok(links)
}

fn show_progress(state: Option<String>) {
    if let Some(kernel) = Kernel::of_process() {
        kernel.send(&notebook::Message::Progress(state.map(plain)));
    }
}
