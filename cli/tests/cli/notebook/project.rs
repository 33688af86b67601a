//! A scratch folder for notebooks, with a cache and a registry of its own.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Output};

use serde_json::{Value, json};
use tempfile::TempDir;

/// A folder to work in, with a cache of its own.
pub struct Project(TempDir);

impl Project {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    /// Writes a notebook of code cells, each with an output left from an earlier run.
    pub fn notebook(&self, name: &str, sources: &[&str]) {
        let cells = sources.iter().enumerate().map(|(index, source)| {
            json!({
                "cell_type": "code", "id": format!("cell-{index}"), "source": source,
                "metadata": {"tags": ["kept"]}, "execution_count": 99,
                "outputs": [{"output_type": "stream", "name": "stdout", "text": ["earlier\n"]}],
            })
        });
        let notebook = json!({
            "nbformat": 4, "nbformat_minor": 5, "cells": cells.collect::<Value>(),
            "metadata": {
                "kernelspec": {"name": "rust", "display_name": "Rust", "language": "rust"},
                "unknown": {"to": ["us"]},
            },
        });
        self.write(name, &notebook.to_string());
    }

    /// Writes a crate with the library's name and crate types, but none of its dependencies.
    pub fn library(&self, folder: &str, dependencies: &str, source: &str) {
        let manifest = format!(
            "[package]\nname = 'branchstat'\nversion = '0.1.0'\nedition = '2024'\n[workspace]\n\
             [lib]\ncrate-type = ['rlib', 'dylib']\n[dependencies]\n{dependencies}"
        );
        self.write(&format!("{folder}/Cargo.toml"), &manifest);
        self.write(&format!("{folder}/src/lib.rs"), source);
    }

    /// Adds a crate to a vendored registry that replaces crates.io.
    pub fn vendor(&self, name: &str, version: &str, source: &str) {
        self.write(
            "home/config.toml",
            "[source.crates-io]\nreplace-with = 'here'\n[source.here]\ndirectory = 'vendor'\n",
        );
        let folder = format!("vendor/{name}-{version}");
        let manifest = format!("[package]\nname = '{name}'\nversion = '{version}'\n");
        self.write(&format!("{folder}/Cargo.toml"), &manifest);
        self.write(&format!("{folder}/src/lib.rs"), source);
        self.write(&format!("{folder}/.cargo-checksum.json"), r#"{"files":{}}"#);
    }

    /// The command, with no network and no crates but the vendored ones.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_branchstat"));
        command
            .args(args)
            .current_dir(self.0.path())
            .env("BRANCHSTAT_CACHE_DIR", self.path("cache"))
            .env("BRANCHSTAT_BUILT_IN", self.path("target/debug"))
            .env("JUPYTER_DATA_DIR", self.path("jupyter"))
            .env("CARGO_HOME", self.path("home"))
            .env("CARGO_NET_OFFLINE", "true");
        command
    }

    /// Runs a command that must succeed, and returns its messages.
    pub fn succeeds(&self, args: &[&str]) -> String {
        let output = self.command(args).output().unwrap();
        assert!(output.status.success(), "{}", messages(&output));
        assert!(output.stdout.is_empty());
        messages(&output)
    }

    /// Runs commands side by side, and returns all their messages.
    pub fn succeed_at_once(&self, commands: &[&[&str]]) -> String {
        std::thread::scope(|scope| {
            let running = commands
                .iter()
                .map(|args| scope.spawn(|| self.succeeds(args)));
            let running = Vec::from_iter(running).into_iter();
            running.map(|command| command.join().unwrap()).collect()
        })
    }

    /// Runs a command that must fail, saying each of `expected`.
    pub fn fails(&self, args: &[&str], expected: &[&str]) {
        let output = self.command(args).output().unwrap();
        let messages = messages(&output);
        assert_eq!(output.status.code(), Some(1), "{messages}");
        for text in expected {
            assert!(messages.contains(text), "no `{text}` in:\n{messages}");
        }
    }

    /// The plain text that a cell displayed.
    pub fn shown(&self, name: &str, cell: usize) -> Value {
        self.json(name)["cells"][cell]["outputs"][0]["data"]["text/plain"][0].clone()
    }
}

pub fn messages(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into_owned()
}
