//! A notebook file: reading it, checking it, and writing it back with new outputs.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;
use serde_json::ser::PrettyFormatter;
use serde_json::{Serializer, Value, json};
use tempfile::NamedTempFile;

use super::outputs::CellOutputs;

/// A Rust notebook with its outputs cleared. It stays plain JSON, so that no field is lost.
pub struct Document {
    /// As the user gave it, for messages.
    pub name: PathBuf,
    /// Absolute, since running a notebook changes the working directory.
    pub path: PathBuf,
    text: String,
    json: Value,
}

impl Document {
    pub fn read(name: &Path) -> Result<Self> {
        let cannot_read = || format!("cannot read the notebook {}", name.display());
        let path = name.canonicalize().with_context(cannot_read)?;
        let text = fs::read_to_string(&path).with_context(cannot_read)?;
        let json = parse_without_outputs(&text)
            .with_context(|| format!("{} is not a Jupyter notebook of format 4", name.display()))?;

        let metadata = &json["metadata"];
        let language = (metadata["kernelspec"]["language"].as_str())
            .or(metadata["language_info"]["name"].as_str())
            .or(metadata["kernelspec"]["name"].as_str());
        if let Some(language) = language
            && !language.eq_ignore_ascii_case("rust")
        {
            bail!(
                "{} is a {language} notebook, and only Rust notebooks run here. Use `jupyter \
                 execute` for it, or change its kernel to Rust",
                name.display()
            );
        }
        let name = name.to_owned();
        Ok(Self {
            name,
            path,
            text,
            json,
        })
    }

    pub fn folder(&self) -> &Path {
        self.path.parent().expect("a file is in a folder")
    }

    /// The position among all cells, and the source, of each code cell that is not blank.
    pub fn code_cells(&self) -> Vec<(usize, String)> {
        let cells = self.json["cells"].as_array().into_iter().flatten();
        cells
            .enumerate()
            .filter(|(_, cell)| cell["cell_type"] == "code")
            .map(|(position, cell)| (position, joined(&cell["source"])))
            .filter(|(_, source)| !source.trim().is_empty())
            .collect()
    }

    pub fn set_outputs(&mut self, position: usize, execution_count: usize, outputs: &CellOutputs) {
        let cell = &mut self.json["cells"][position];
        cell["execution_count"] = execution_count.into();
        cell["outputs"] = outputs.to_nbformat(execution_count);
    }

    /// Fails if [`Self::write`] would, without changing anything.
    pub fn check_writable(destination: &Path) -> Result<()> {
        if let Ok(existing) = fs::metadata(destination) {
            ensure!(existing.is_file(), "it is a folder");
            ensure!(!existing.permissions().readonly(), "it is read-only");
        }
        draft_beside(destination).map(drop)
    }

    /// Replaces `destination` in one step, in Jupyter's own layout.
    pub fn write(&mut self, destination: &Path) -> Result<()> {
        ensure!(
            destination != self.path || fs::read_to_string(&self.path)? == self.text,
            "it was edited during the run, and the edits are kept. Run it again"
        );
        self.json.sort_all_objects();
        let mut bytes = Vec::new();
        let layout = PrettyFormatter::with_indent(b" ");
        (self.json).serialize(&mut Serializer::with_formatter(&mut bytes, layout))?;
        bytes.push(b'\n');

        let mut draft = draft_beside(destination)?;
        draft.write_all(&bytes)?;
        let model = fs::metadata(destination).or_else(|_| fs::metadata(&self.path))?;
        if !model.permissions().readonly() {
            draft.as_file().set_permissions(model.permissions())?;
        }
        draft.as_file().sync_all()?;
        draft.persist(destination)?;
        Ok(())
    }
}

fn parse_without_outputs(text: &str) -> Result<Value> {
    let mut json: Value = serde_json::from_str(text)?;
    ensure!(json["nbformat"] == 4, "it does not say `\"nbformat\": 4`");
    let cells = json["cells"].as_array_mut().context("it has no cells")?;
    for cell in cells.iter_mut().filter(|cell| cell["cell_type"] == "code") {
        cell["execution_count"] = Value::Null;
        cell["outputs"] = json!([]);
    }
    Ok(json)
}

/// A notebook's text is one string or a list of lines.
fn joined(text: &Value) -> String {
    match text {
        Value::Array(lines) => lines.iter().filter_map(Value::as_str).collect(),
        other => other.as_str().unwrap_or_default().to_owned(),
    }
}

fn draft_beside(destination: &Path) -> Result<NamedTempFile> {
    let folder = destination.parent().context("it is not a file")?;
    Ok(NamedTempFile::new_in(folder)?)
}
