//! Notebooks as other programs write them.

use super::*;

fn read(text: impl AsRef<[u8]>) -> Result<Document> {
    let mut file = tempfile::NamedTempFile::new()?;
    file.write_all(text.as_ref())?;
    Document::read(file.path())
}

fn sources(document: &Document) -> Vec<&str> {
    document.code_cells.iter().map(|it| it.1.as_str()).collect()
}

fn written(document: &Document) -> Value {
    serde_json::from_str(&document.to_text().unwrap()).unwrap()
}

fn notebook(minor: u32, metadata: Value, cells: Value) -> Value {
    json!({"nbformat": 4, "nbformat_minor": minor, "metadata": metadata, "cells": cells})
}

fn code(source: Value) -> Value {
    json!({
        "cell_type": "code", "source": source,
        "metadata": {}, "outputs": [], "execution_count": null,
    })
}

#[test]
fn every_kind_of_cell_is_kept_as_it_was() -> Result<()> {
    let picture = json!({"a.png": {"image/png": "AAAA"}});
    let cells = json!([
        {"cell_type": "raw", "metadata": {"format": "text/latex"}, "source": "x"},
        {"cell_type": "markdown", "metadata": {}, "source": [], "attachments": picture},
        code(json!("1 +\r\n1")),
        code(json!(["2", " + 2\n", "// é"])),
        code(json!([])),
    ]);
    let later = json!([{"cell_type": "sql", "metadata": {}}, {"cell_type": 7, "metadata": {}}]);
    for minor in 0..5 {
        let original = notebook(minor, json!({}), cells.clone());
        let document = read(original.to_string())?;
        assert_eq!(sources(&document), ["1 +\n1", "2 + 2\n// é"]);
        assert_eq!(written(&document), original);
    }
    let original = notebook(9, json!({}), later);
    assert_eq!(written(&read(original.to_string())?), original);
    Ok(())
}

#[test]
fn cells_get_the_ids_that_their_format_requires() -> Result<()> {
    let mut cells = json!([code("1".into()), code("1".into()), code("1".into())]);
    cells[0]["id"] = "mine".into();
    let cells = &written(&read(notebook(5, json!({}), cells).to_string())?)["cells"];
    assert_eq!(cells[0]["id"], "mine");
    assert!(cells[1]["id"].is_string() && cells[1]["id"] != cells[2]["id"]);
    Ok(())
}

#[test]
fn what_no_value_can_hold_is_written_back_as_it_came() -> Result<()> {
    let deep = "[".repeat(300) + &"]".repeat(300);
    for piece in [
        "123456789012345678901234567890",
        "1e999",
        "0.10000000000000000000001",
        "1e-05",
        "-0",
        "NaN",
        "-Infinity",
        r#""\ud83d and \\ud83d and \ud83d\ude00""#,
        r#"{"\udc00": 1}"#,
        &deep,
    ] {
        let text = notebook(4, json!({"own": "PIECE"}), json!([code("HALF".into())]));
        let text = text.to_string().replace("\"PIECE\"", piece);
        let document = read(text.replace("HALF", r"// \uD83D \ud83d\ude00"))?;
        assert_eq!(sources(&document), ["// \u{fffd} 😀"]);
        let squeezed = |text: &str| text.replace([' ', '\n'], "");
        let text = squeezed(&document.to_text()?);
        assert!(
            text.contains(&format!("\"own\":{}}}", squeezed(piece))),
            "{text}"
        );
        assert!(text.contains(r"//\uD83D\ud83d\ude00"));
    }
    Ok(())
}

#[test]
fn a_byte_order_mark_is_dropped_and_line_ends_are_kept() -> Result<()> {
    let text = read(notebook(4, json!({}), json!([code("1".into())])).to_string())?.to_text()?;
    let windows = text.replace('\n', "\r\n");
    assert_eq!(read(format!("\u{feff}{windows}"))?.to_text()?, windows);
    let wide = format!("\u{feff}{text}");
    let wide = Vec::from_iter(wide.encode_utf16().flat_map(u16::to_le_bytes));
    assert_eq!(read(wide)?.to_text()?, text);
    Ok(())
}

#[test]
fn only_a_notebook_in_another_language_is_refused() {
    let kernel = |name| json!({"kernelspec": {"name": name, "display_name": "any"}});
    for (metadata, is_rust) in [
        (kernel("branchstat"), true),
        (kernel("evcxr-on-gpu"), true),
        (kernel(""), true),
        (json!({"language_info": {"name": "Rust"}}), true),
        (json!({"language_info": {"name": ""}}), true),
        (
            json!({"kernelspec": {"name": "rust"}, "language_info": {"name": "python"}}),
            true,
        ),
        (kernel("python3"), false),
        (
            json!({"kernelspec": {"name": "mine", "language": "R"}}),
            false,
        ),
    ] {
        let outcome = read(notebook(4, metadata.clone(), json!([])).to_string());
        assert_eq!(outcome.is_ok(), is_rust, "{metadata}");
    }
}

#[test]
fn format_3_keeps_its_worksheets_and_gets_its_own_outputs() -> Result<()> {
    let code = |input| {
        json!({
            "cell_type": "code", "language": "rust", "collapsed": true,
            "input": input, "outputs": [], "prompt_number": null,
        })
    };
    let heading = json!({"cell_type": "heading", "level": 2, "source": "Title"});
    let mut original = json!({
        "nbformat": 3, "nbformat_minor": 0, "metadata": {"name": "old"},
        "worksheets": [
            {"cells": [heading, code(json!(["// a", "1"]))], "metadata": {"own": 1}},
            {"cells": [code(json!(["// b\n", "2"]))]},
        ],
    });
    let mut document = read(original.to_string())?;
    assert_eq!(sources(&document), ["// a\n1", "// b\n2"]);

    let cell = &mut document.json["cells"][document.code_cells[1].0];
    cell["execution_count"] = 2.into();
    cell["outputs"] = json!([
        {"output_type": "stream", "name": "stdout", "text": ["hi\n"]},
        {"output_type": "display_data", "metadata": {}, "data": {"image/png": "AAAA"}},
        {"output_type": "execute_result", "execution_count": 2, "data": {"text/plain": ["2"]}},
        {"output_type": "error", "ename": "Panic", "evalue": "no", "traceback": []},
    ]);
    let cell = &mut original["worksheets"][1]["cells"][0];
    cell["prompt_number"] = 2.into();
    cell["outputs"] = json!([
        {"output_type": "stream", "stream": "stdout", "text": ["hi\n"]},
        {"output_type": "display_data", "metadata": {}, "png": "AAAA"},
        {"output_type": "pyout", "prompt_number": 2, "metadata": {}, "text": ["2"]},
        {"output_type": "pyerr", "ename": "Panic", "evalue": "no", "traceback": []},
    ]);
    assert_eq!(written(&document), original);
    Ok(())
}
