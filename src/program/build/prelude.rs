//! The header that goes in front of each CUDA file, with the recorder and the tables of sites.

use std::fmt::Write;

use crate::Result;
use crate::program::unit::Unit;

pub(super) fn text(units: &[Unit]) -> Result<String> {
    let mut calls = String::new();
    for unit in units {
        for piece in unit.pieces()? {
            let piece = literal(&piece);
            _ = writeln!(calls, "  ::branchstat::program::describe_unit({piece});");
        }
    }
    Ok(format!(
        "#pragma GCC system_header\n\
         #if defined(__CUDACC__) && !defined(__CUDA_ARCH__)\n\
         #include <branchstat/program/hooks.h>\n\
         __attribute__((constructor)) static void branchstat_describe_units() {{\n{calls}}}\n\
         #endif\n"
    ))
}

/// Octal escapes have a fixed length, and `?` could begin a trigraph.
fn literal(text: &str) -> String {
    let mut literal = String::from('"');
    for byte in text.bytes() {
        match byte {
            b' '..=b'~' if !br#""\?"#.contains(&byte) => literal.push(byte.into()),
            _ => _ = write!(literal, "\\{byte:03o}"),
        }
    }
    literal + "\""
}
