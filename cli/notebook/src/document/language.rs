//! The language that a notebook says it is in.

use serde_json::Value;

use crate::kernelspec;

/// The notebook's language, if it names one other than Rust.
pub fn other_than_rust(notebook: &Value) -> Option<&str> {
    let text = |path: &str| notebook.pointer(path)?.as_str().filter(|it| !it.is_empty());
    let is_rust = |language: &str| language.trim().eq_ignore_ascii_case("rust");
    let kernel = text("/metadata/kernelspec/name").or(text("/metadata/kernel_info/name"));
    // The other fields may be left from an earlier kernel.
    if kernel.is_some_and(|name| is_rust(name) || name.eq_ignore_ascii_case(kernelspec::NAME)) {
        return None;
    }
    let fields = [
        "/metadata/kernelspec/language",
        "/metadata/language_info/name",
        "/metadata/kernel_info/language",
        "/metadata/language",
    ];
    let language = fields.into_iter().find_map(text).or_else(|| match kernel {
        // A kernel may have any name, so only the usual names of other kernels say anything.
        Some(name) if name.starts_with("python") || name.starts_with("julia") => Some(name),
        Some(name) => (name == "ir").then_some("R"),
        // In format 3 each code cell has a language.
        None => (notebook["cells"].as_array()?.iter()).find_map(|cell| cell["language"].as_str()),
    });
    language.filter(|language| !language.is_empty() && !is_rust(language))
}
