//! Format 3, whose cells are in worksheets. A notebook is written back in the format that it had.

use anyhow::{Context, Result};
use serde_json::{Map, Value, json};

/// Format 3 has its own names for these MIME types.
const SHORT_NAMES: [(&str, &str); 9] = [
    ("text/plain", "text"),
    ("text/html", "html"),
    ("text/latex", "latex"),
    ("image/svg+xml", "svg"),
    ("image/png", "png"),
    ("image/jpeg", "jpeg"),
    ("application/json", "json"),
    ("application/javascript", "javascript"),
    ("application/pdf", "pdf"),
];

/// Lists the cells of all worksheets under `cells`, where format 4 has them.
pub fn gather_cells(notebook: &mut Value) -> Result<()> {
    let worksheets = notebook["worksheets"].as_array();
    let worksheets = worksheets.context("it has no list of worksheets")?.iter();
    let cells = worksheets.filter_map(|sheet| sheet["cells"].as_array());
    notebook["cells"] = cells.flatten().cloned().collect();
    Ok(())
}

/// Puts those cells back in their worksheets, with their outputs in format 3.
pub fn scatter_cells(notebook: &mut Value) {
    let Some(Value::Array(cells)) = notebook.as_object_mut().and_then(|it| it.remove("cells"))
    else {
        return;
    };
    let worksheets = notebook["worksheets"].as_array_mut().into_iter().flatten();
    let places = worksheets.filter_map(|sheet| sheet.get_mut("cells")?.as_array_mut());
    for (place, mut cell) in places.flatten().zip(cells) {
        if cell["cell_type"] == "code" {
            let count = cell
                .as_object_mut()
                .and_then(|it| it.remove("execution_count"));
            cell["prompt_number"] = count.into();
            let outputs = cell["outputs"].as_array().into_iter().flatten();
            cell["outputs"] = outputs.map(output).collect();
        }
        *place = cell;
    }
}

/// Early releases of IPython stored lines without their ends.
pub fn joined(lines: &[String]) -> String {
    match lines.first() {
        Some(first) if first.ends_with(['\n', '\r']) => lines.concat(),
        _ => lines.join("\n"),
    }
}

fn output(new: &Value) -> Value {
    match new["output_type"].as_str() {
        Some("stream") => {
            json!({"output_type": "stream", "stream": new["name"], "text": new["text"]})
        }
        Some("error") => {
            let mut old = new.clone();
            old["output_type"] = "pyerr".into();
            old
        }
        _ => {
            let forms = new["data"].as_object().into_iter().flatten();
            let mut old = Value::Object(Map::from_iter(forms.map(form)));
            old["metadata"] = new.get("metadata").cloned().unwrap_or(json!({}));
            old["output_type"] = "display_data".into();
            if let Some(count) = new["execution_count"].as_u64() {
                old["output_type"] = "pyout".into();
                old["prompt_number"] = count.into();
            }
            old
        }
    }
}

fn form((mime_type, content): (&String, &Value)) -> (String, Value) {
    let short = SHORT_NAMES.iter().find(|(long, _)| long == mime_type);
    let content = match mime_type.ends_with("json") {
        true => content.to_string().into(),
        false => content.clone(),
    };
    (short.map_or(&**mime_type, |it| it.1).to_owned(), content)
}
