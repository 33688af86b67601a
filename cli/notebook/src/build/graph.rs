//! The crates behind a notebook's `:dep`s, and the part of them that rust-analyzer gets to read.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Result;
use cargo_metadata::{Metadata, Node, NodeDep, Package, PackageId};
use serde_json::{Value, json};

use super::library::{LIBRARY, is_ours};
use super::workspace::NEEDS;

/// The library's third-party crates that define types which a cell can hold, or macros that make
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

/// What `cargo metadata` says of the workspace.
#[derive(Default)]
pub struct Graph {
    packages: BTreeMap<PackageId, Package>,
    nodes: BTreeMap<PackageId, Node>,
}

impl Graph {
    pub fn parse(metadata: &str) -> Result<Self> {
        let metadata: Metadata = serde_json::from_str(metadata)?;
        let packages = metadata.packages.into_iter();
        let nodes = metadata.resolve.into_iter().flat_map(|graph| graph.nodes);
        Ok(Self {
            packages: packages.map(|found| (found.id.clone(), found)).collect(),
            nodes: nodes.map(|node| (node.id.clone(), node)).collect(),
        })
    }

    fn name(&self, id: &PackageId) -> &str {
        &self.packages[id].name
    }

    /// The edges to the `:dep`s.
    pub fn direct(&self) -> impl Iterator<Item = &NodeDep> {
        let needs = self
            .nodes
            .values()
            .filter(|node| self.name(&node.id) == NEEDS);
        needs.flat_map(|node| &node.deps)
    }

    /// The `:dep`s and the crates behind them. `follows` is asked of a `:dep` and a crate behind it.
    fn reachable(&self, follows: impl Fn(&str, &str) -> bool) -> BTreeSet<&PackageId> {
        let mut all = BTreeSet::new();
        for start in self.direct().map(|edge| &edge.pkg) {
            let (mut seen, mut pending) = (BTreeSet::new(), vec![start]);
            while let Some(id) = pending.pop() {
                if seen.insert(id) {
                    let next = self.nodes[id].deps.iter().map(|edge| &edge.pkg);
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

    /// The third-party crates that the library depends on.
    pub fn behind_library(&self) -> BTreeSet<&PackageId> {
        let mut all = self.reachable(|start, _| start == LIBRARY);
        all.retain(|&id| !is_ours(self.name(id)) && self.direct().all(|edge| edge.pkg != *id));
        all
    }

    /// The answer to rust-analyzer's `cargo metadata` for the crate that holds the cell.
    pub fn for_analysis(&self, cell_crate: &Path) -> Value {
        let visible = self
            .reachable(|start, name| start != LIBRARY || is_ours(name) || VISIBLE.contains(&name));
        let cell = json!({
            "id": NEEDS, "name": "ctx", "version": "1.0.0", "edition": "2024",
            "manifest_path": cell_crate.join("Cargo.toml"), "dependencies": [], "features": {},
            "targets": [{
                "name": "ctx", "kind": ["lib"], "crate_types": ["lib"], "edition": "2024",
                "src_path": cell_crate.join("src/lib.rs"),
            }],
        });
        let direct = Vec::from_iter(self.direct());
        let mut packages = vec![cell];
        let mut nodes = vec![json!({"id": NEEDS, "deps": direct, "dependencies": []})];
        for &id in &visible {
            let mut node = self.nodes[id].clone();
            node.deps.retain(|edge| visible.contains(&edge.pkg));
            packages.push(json!(self.packages[id]));
            nodes.push(json!(node));
        }
        json!({
            "version": 1, "packages": packages, "resolve": {"nodes": nodes, "root": NEEDS},
            "workspace_members": [NEEDS], "workspace_root": cell_crate,
            "target_directory": cell_crate.join("target"),
        })
    }
}
