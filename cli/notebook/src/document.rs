//! A notebook file: reading it, checking it, and writing it back with new outputs.

mod format_3;
mod language;
#[cfg(test)]
mod tests;
mod verbatim;

use std::fs;
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use branchstat_base::files::{content_hash, folder_of, read_text};
use branchstat_base::whole_file::WholeFile;
use serde::Serialize;
use serde_json::ser::PrettyFormatter;
use serde_json::{Serializer, Value, json};
use verbatim::Verbatim;

/// A Rust notebook with its outputs cleared. It stays plain JSON, so that no field is lost.
pub struct Document {
    /// The path as the user gave it, for messages.
    pub(crate) name: PathBuf,
    /// The absolute path, since running a notebook changes the working directory.
    pub(crate) path: PathBuf,
    /// The position among all cells, and the source, of each code cell that is not blank.
    pub(crate) code_cells: Vec<(usize, String)>,
    text: String,
    /// Whatever the format, it has its cells and their outputs as format 4 does.
    json: Value,
    verbatim: Verbatim,
}

impl Document {
    pub fn read(name: &Path) -> Result<Self> {
        let cannot_read = || format!("cannot read the notebook {}", name.display());
        let path = name.canonicalize().with_context(cannot_read)?;
        let text = read_text(&path).with_context(cannot_read)?;
        let no_notebook = || format!("{} is not a Jupyter notebook", name.display());
        let (mut json, verbatim) = Verbatim::parse(&text).with_context(no_notebook)?;
        let code_cells = clear_cells(&mut json, &verbatim).with_context(no_notebook)?;
        if let Some(language) = language::other_than_rust(&json) {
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
            verbatim,
        })
    }

    pub(crate) fn folder(&self) -> &Path {
        self.path.parent().expect("a file is in a folder")
    }

    pub(crate) fn set_outputs(
        &mut self,
        position: usize,
        execution_count: usize,
        outputs: Vec<Value>,
    ) {
        let cell = &mut self.json["cells"][position];
        cell["execution_count"] = execution_count.into();
        cell["outputs"] = outputs.into();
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
            destination != self.path || read_text(&self.path).is_ok_and(|text| text == self.text),
            "{} was edited during the run, and the edits are kept. Run it again",
            self.name.display()
        );
        let text = self.to_text()?;
        let is_private = |file: fs::Metadata| file.mode() & 0o044 == 0;
        let options = WholeFile {
            is_private: fs::metadata(&self.path).is_ok_and(is_private),
            is_durable: true,
            ..WholeFile::default()
        };
        Ok(options.write(destination, |file| Ok(file.write_all(text.as_bytes())?))?)
    }

    /// The notebook with the line ends that it had, but no byte-order mark, which Jupyter refuses.
    fn to_text(&self) -> Result<String> {
        let mut json = self.json.clone();
        if json["nbformat"] == 3 {
            format_3::scatter_cells(&mut json);
        }
        json.sort_all_objects();
        let mut bytes = Vec::new();
        let layout = PrettyFormatter::with_indent(b" ");
        json.serialize(&mut Serializer::with_formatter(&mut bytes, layout))?;
        let mut text = String::from_utf8(bytes)? + "\n";
        if self.text.contains("\r\n") {
            text = text.replace('\n', "\r\n");
        }
        Ok(self.verbatim.restore(&text))
    }
}

/// Takes the outputs out of a notebook, and gives its [`Document::code_cells`].
fn clear_cells(json: &mut Value, verbatim: &Verbatim) -> Result<Vec<(usize, String)>> {
    let is_format_3 = json["nbformat"] == 3;
    ensure!(
        is_format_3 || json["nbformat"] == 4,
        "its `nbformat` is neither 3 nor 4"
    );
    if is_format_3 {
        format_3::gather_cells(json)?;
    }
    let needs_ids = !is_format_3 && json["nbformat_minor"].as_u64() >= Some(5);
    let cells = json["cells"].as_array_mut();
    let cells = cells.context("it has no list of cells")?;
    let mut code_cells = Vec::new();
    for (position, cell) in cells.iter_mut().enumerate() {
        let number = position + 1;
        let kind = cell.get("cell_type");
        let kind = kind
            .with_context(|| format!("cell {number} has no `cell_type`"))?
            .clone();
        // Some editors leave out the ids that format 4.5 requires.
        let is_known = matches!(kind.as_str(), Some("code" | "markdown" | "raw"));
        if needs_ids && is_known && cell.get("id").is_none() {
            cell["id"] =
                format!("{number}-{:.8}", content_hash(cell.to_string().as_bytes())).into();
        }
        if kind != "code" {
            continue;
        }
        let field = if is_format_3 { "input" } else { "source" };
        let lines: Option<Vec<_>> = match &cell[field] {
            Value::Array(lines) => lines.iter().map(|line| verbatim.text(line)).collect(),
            whole => verbatim.text(whole).map(|text| vec![text]),
        };
        let lines = lines.with_context(|| format!("the `{field}` of cell {number} is not text"))?;
        let source = match is_format_3 {
            true => format_3::joined(&lines),
            false => lines.concat(),
        };
        // rustc reads a file in the same way.
        let source = source.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        if !source.trim().is_empty() {
            code_cells.push((position, source));
        }
        cell["execution_count"] = Value::Null;
        cell["outputs"] = json!([]);
    }
    Ok(code_cells)
}
