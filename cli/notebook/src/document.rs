//! A notebook file: reading it, checking it, and writing it back with new outputs.

use std::fs;
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use branchstat_base::files::folder_of;
use branchstat_base::whole_file::WholeFile;
use serde::{Deserialize, Serialize};
use serde_json::ser::PrettyFormatter;
use serde_json::{Serializer, Value, json};

use super::outputs::CellOutputs;

/// A Rust notebook with its outputs cleared. It stays plain JSON, so that no field is lost.
pub struct Document {
    /// The path as the user gave it, for messages.
    pub(crate) name: PathBuf,
    /// The absolute path, since running a notebook changes the working directory.
    pub(crate) path: PathBuf,
    /// The position among all cells, and the source, of each code cell that is not blank.
    pub(crate) code_cells: Vec<(usize, String)>,
    text: String,
    json: Value,
}

impl Document {
    pub fn read(name: &Path) -> Result<Self> {
        let cannot_read = || format!("cannot read the notebook {}", name.display());
        let path = name.canonicalize().with_context(cannot_read)?;
        let text = fs::read_to_string(&path).with_context(cannot_read)?;
        let (json, code_cells) = parse(&text)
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
            code_cells,
            text,
            json,
        })
    }

    pub(crate) fn folder(&self) -> &Path {
        self.path.parent().expect("a file is in a folder")
    }

    pub(crate) fn set_outputs(
        &mut self,
        position: usize,
        execution_count: usize,
        outputs: &CellOutputs,
    ) {
        let cell = &mut self.json["cells"][position];
        cell["execution_count"] = execution_count.into();
        cell["outputs"] = outputs.to_nbformat(execution_count);
    }

    /// Fails if [`Self::write`] would, without changing anything.
    pub(crate) fn check_writable(destination: &Path) -> Result<()> {
        if let Ok(existing) = fs::metadata(destination) {
            ensure!(existing.is_file(), "it is a folder");
            ensure!(!existing.permissions().readonly(), "it is read-only");
        }
        tempfile::tempfile_in(folder_of(destination))?;
        Ok(())
    }

    /// Replaces `destination` in one step, in Jupyter's own layout.
    pub(crate) fn write(&mut self, destination: &Path) -> Result<()> {
        ensure!(
            destination != self.path
                || fs::read_to_string(&self.path).is_ok_and(|text| text == self.text),
            "{} was edited during the run, and the edits are kept. Run it again",
            self.name.display()
        );
        self.json.sort_all_objects();
        let mut bytes = Vec::new();
        let layout = PrettyFormatter::with_indent(b" ");
        (self.json).serialize(&mut Serializer::with_formatter(&mut bytes, layout))?;
        bytes.push(b'\n');

        let is_private = |file: fs::Metadata| file.mode() & 0o044 == 0;
        let options = WholeFile {
            is_private: fs::metadata(&self.path).is_ok_and(is_private),
            is_durable: true,
            ..WholeFile::default()
        };
        Ok(options.write(destination, |file| Ok(file.write_all(&bytes)?))?)
    }
}

/// A cell's text, as nbformat allows it.
#[derive(Deserialize)]
#[serde(untagged)]
enum Text {
    Whole(String),
    Lines(Vec<String>),
}

/// The notebook without its outputs, and its [`Document::code_cells`].
fn parse(text: &str) -> Result<(Value, Vec<(usize, String)>)> {
    let mut json: Value = serde_json::from_str(text)?;
    ensure!(json["nbformat"] == 4, "it does not say `\"nbformat\": 4`");
    let cells = json["cells"]
        .as_array_mut()
        .context("it has no list of cells")?;
    let mut code_cells = Vec::new();
    for (position, cell) in cells.iter_mut().enumerate() {
        let number = position + 1;
        let kind = cell.get("cell_type").and_then(Value::as_str);
        if kind.with_context(|| format!("cell {number} has no `cell_type`"))? != "code" {
            continue;
        }
        let source = match Text::deserialize(&cell["source"]) {
            Ok(Text::Whole(source)) => source,
            Ok(Text::Lines(lines)) => lines.concat(),
            Err(_) => bail!("the `source` of cell {number} is not text"),
        };
        if !source.trim().is_empty() {
            code_cells.push((position, source));
        }
        cell["execution_count"] = Value::Null;
        cell["outputs"] = json!([]);
    }
    Ok((json, code_cells))
}
