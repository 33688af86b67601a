//! The crates behind a notebook's `:dep`s, and the part of them that rust-analyzer gets to read.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};

use super::library::LIBRARY;
use super::workspace::NEEDS;

/// The library's dependencies that have types which a cell can get hold of, or macros that make
/// those types. Reading the other 200 or so would be most of the time of a start.
const VISIBLE: &[&str] = &[
    "anyhow",
    "bitflags",
    "either",
    "indexmap",
    "num-traits",
    "plotters",
    "plotters-backend",
    "plotters-bitmap",
    "plotters-svg",
    "polars",
    "polars-arrow",
    "polars-core",
    "polars-error",
    "polars-io",
    "polars-lazy",
    "polars-ops",
    "polars-plan",
    "polars-schema",
    "polars-utils",
    "serde_json",
];

/// What `cargo metadata` says, by package id.
#[derive(Default)]
pub struct Graph {
    packages: BTreeMap<String, Value>,
    nodes: BTreeMap<String, Value>,
}

impl Graph {
    pub fn parse(metadata: &[u8]) -> Result<Self> {
        let mut metadata: Value = serde_json::from_slice(metadata)?;
        let by_id = |list: &mut Value| {
            let items = list.as_array_mut().into_iter().flatten();
            items
                .map(|item| (text(&item["id"]).to_owned(), item.take()))
                .collect()
        };
        Ok(Self {
            packages: by_id(&mut metadata["packages"]),
            nodes: by_id(&mut metadata["resolve"]["nodes"]),
        })
    }

    fn name(&self, id: &str) -> &str {
        text(&self.packages[id]["name"])
    }

    fn edges(&self, id: &str) -> impl Iterator<Item = &Value> {
        self.nodes[id]["deps"].as_array().into_iter().flatten()
    }

    /// The edges to the `:dep`s.
    fn direct(&self) -> impl Iterator<Item = &Value> {
        let needs = self.packages.keys().filter(|id| self.name(id) == NEEDS);
        needs.flat_map(|id| self.edges(id))
    }

    /// The ids that the `:dep`s lead to. `follows` is asked of a `:dep` and a crate behind it.
    fn reachable(&self, follows: impl Fn(&str, &str) -> bool) -> BTreeSet<&str> {
        let mut all = BTreeSet::new();
        for start in self.direct().map(|edge| text(&edge["pkg"])) {
            let (mut seen, mut pending) = (BTreeSet::new(), vec![start]);
            while let Some(id) = pending.pop() {
                if seen.insert(id) {
                    let next = self.edges(id).map(|edge| text(&edge["pkg"]));
                    pending.extend(next.filter(|id| follows(self.name(start), self.name(id))));
                }
            }
            all.append(&mut seen);
        }
        all
    }

    /// The name of every package that has to be built.
    pub fn package_names(&self) -> BTreeSet<&str> {
        let all = self.reachable(|_, _| true);
        all.into_iter().map(|id| self.name(id)).collect()
    }

    /// The answer to rust-analyzer's `cargo metadata` for the crate that holds the cell.
    pub fn for_analysis(&self, cell_crate: &Path) -> Value {
        let visible = self.reachable(|start, name| start != LIBRARY || VISIBLE.contains(&name));
        let cell = json!({
            "id": NEEDS, "name": "ctx", "version": "1.0.0", "edition": "2024",
            "manifest_path": cell_crate.join("Cargo.toml"), "dependencies": [], "features": {},
            "targets": [{
                "name": "ctx", "kind": ["lib"], "crate_types": ["lib"], "edition": "2024",
                "src_path": cell_crate.join("src/lib.rs"),
            }],
        });
        let direct: Vec<&Value> = self.direct().collect();
        let mut packages = vec![cell];
        let mut nodes = vec![json!({"id": NEEDS, "deps": direct, "dependencies": []})];
        for &id in &visible {
            let is_visible = |edge: &&Value| visible.contains(text(&edge["pkg"]));
            let mut node = self.nodes[id].clone();
            node["deps"] = self.edges(id).filter(is_visible).cloned().collect();
            packages.push(self.packages[id].clone());
            nodes.push(node);
        }
        json!({
            "version": 1, "packages": packages, "resolve": {"nodes": nodes, "root": NEEDS},
            "workspace_members": [NEEDS], "workspace_root": cell_crate,
            "target_directory": cell_crate.join("target"),
        })
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
