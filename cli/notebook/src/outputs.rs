//! What a cell produced, and its form in a notebook file.

use std::collections::HashMap;

use serde_json::{Map, Value, json};

/// Everything that one cell printed or displayed.
pub struct CellOutputs {
    pub stdout: String,
    pub stderr: String,
    /// The displayed value, by MIME type. Binary types are in base64.
    pub display: HashMap<String, String>,
}

impl CellOutputs {
    /// Everything that is text for a reader.
    pub fn texts(&mut self) -> impl Iterator<Item = &mut String> {
        let shown = self
            .display
            .iter_mut()
            .filter(|(mime_type, _)| is_text(mime_type));
        shown
            .map(|(_, text)| text)
            .chain([&mut self.stdout, &mut self.stderr])
    }

    /// The cell's `outputs` list. The order is fixed, so that equal runs give equal files.
    pub fn to_nbformat(&self, execution_count: usize) -> Value {
        let mut outputs = Vec::new();
        for (name, text) in [("stderr", &self.stderr), ("stdout", &self.stdout)] {
            if !text.is_empty() {
                outputs.push(json!({"output_type": "stream", "name": name, "text": lines(text)}));
            }
        }
        if !self.display.is_empty() {
            let by_type = self.display.iter();
            let data: Map<_, _> = by_type
                .map(|(mime_type, content)| (mime_type.clone(), encode(mime_type, content)))
                .collect();
            outputs.push(json!({
                "output_type": "execute_result",
                "execution_count": execution_count,
                "data": data,
                "metadata": {},
            }));
        }
        outputs.into()
    }
}

/// Stores content as Jupyter does, so that saving from JupyterLab changes nothing.
fn encode(mime_type: &str, content: &str) -> Value {
    if is_text(mime_type) {
        lines(content)
    } else if mime_type.ends_with("json") {
        serde_json::from_str(content).unwrap_or_else(|_| content.into())
    } else {
        content.into()
    }
}

fn is_text(mime_type: &str) -> bool {
    mime_type.starts_with("text/") || mime_type == "image/svg+xml"
}

fn lines(text: &str) -> Value {
    text.split_inclusive('\n').collect()
}
