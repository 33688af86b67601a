//! What a cell shows, and its form in Jupyter's messages and in a notebook file.

use branchstat_base::notebook::Bundle;
use serde_json::{Value, json};

use super::failure::Failure;

pub const PLAIN: &str = "text/plain";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stream {
    Stdout,
    Stderr,
}

#[derive(Debug, PartialEq)]
pub enum Output {
    Text(Stream, String),
    Display(Bundle),
    /// The cell's last value.
    Value(Bundle),
    Error(Failure),
}

/// What a session passes on while a cell runs.
#[derive(Debug, PartialEq)]
pub enum Event {
    Output(Output),
    /// The new state of the live bar, or `None` at its end.
    Progress(Option<Bundle>),
    /// News of the build, or of a stop, which is shown and not stored.
    Status(String),
}

impl Output {
    /// The type and content of its message. A notebook file stores the same fields.
    pub fn to_message(&self, execution_count: usize) -> (&'static str, Value) {
        match self {
            Self::Text(stream, text) => {
                let name = match stream {
                    Stream::Stdout => "stdout",
                    Stream::Stderr => "stderr",
                };
                ("stream", json!({"name": name, "text": text}))
            }
            Self::Display(bundle) => ("display_data", content(bundle)),
            Self::Value(bundle) => {
                let mut content = content(bundle);
                content["execution_count"] = execution_count.into();
                ("execute_result", content)
            }
            Self::Error(failure) => ("error", failure.to_json()),
        }
    }

    /// Its entry in a cell's `outputs`, after `edit` has seen each text that is for a reader. Texts
    /// are split into lines as Jupyter does, so that saving from JupyterLab changes nothing.
    pub fn to_nbformat(&self, execution_count: usize, edit: impl Fn(&mut String)) -> Value {
        let (kind, mut fields) = self.to_message(execution_count);
        let edited = |value: &Value| {
            let mut text = value.as_str().unwrap_or_default().to_owned();
            edit(&mut text);
            text
        };
        let split = |value: &mut Value| *value = edited(value).split_inclusive('\n').collect();
        for (name, value) in fields.as_object_mut().into_iter().flatten() {
            match (name.as_str(), value) {
                ("text", text) => split(text),
                ("data", Value::Object(forms)) => {
                    let texts = forms.iter_mut().filter(|(mime_type, _)| is_text(mime_type));
                    texts.for_each(|(_, text)| split(text));
                }
                ("traceback", Value::Array(lines)) => {
                    lines
                        .iter_mut()
                        .for_each(|line| *line = edited(line).into());
                }
                ("evalue", text) => *text = edited(text).into(),
                _ => {}
            }
        }
        fields["output_type"] = kind.into();
        fields
    }
}

/// The `data` and `metadata` of a message that shows `bundle`.
pub fn content(bundle: &Bundle) -> Value {
    let forms = bundle.iter().map(|(mime_type, form)| {
        let parsed = (mime_type.ends_with("json")).then(|| serde_json::from_str(form).ok());
        (mime_type, parsed.flatten().unwrap_or(Value::from(&**form)))
    });
    json!({"data": Value::from_iter(forms), "metadata": {}})
}

pub fn plain(text: impl Into<String>) -> Bundle {
    Bundle::from([(PLAIN.to_owned(), text.into())])
}

fn is_text(mime_type: &str) -> bool {
    mime_type.starts_with("text/") || mime_type == "image/svg+xml"
}
