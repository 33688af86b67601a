//! Puts the library's source into the command, and records the compiler and its flags, so that
//! notebooks can reuse the crates that were compiled for the command.
//!
//! `library/` holds links into the checkout, which `cargo package` replaces with the files. Cargo
//! would leave out a folder with a `Cargo.toml`, so the manifests end in `.link`.

use std::path::Path;
use std::process::Command;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let variable = |name| env::var(name).expect("cargo sets it");
    let mut entries = Vec::new();
    list(Path::new("library"), &mut entries)?;
    let listing = Path::new(&variable("OUT_DIR")).join("library.rs");
    fs::write(listing, format!("&[{}]", entries.concat()))?;
    println!("cargo::rerun-if-changed=library");

    let rustc = Command::new(variable("RUSTC")).arg("--version").output()?;
    let version = String::from_utf8_lossy(&rustc.stdout);
    println!("cargo::rustc-env=BUILT_RUSTC={}", version.trim_end());
    let flags = variable("CARGO_ENCODED_RUSTFLAGS");
    println!("cargo::rustc-env=BUILT_RUSTFLAGS={flags}");
    Ok(())
}

/// Adds the name and contents of each file under `path`, as Rust.
fn list(path: &Path, entries: &mut Vec<String>) -> io::Result<()> {
    if path.is_dir() {
        for entry in fs::read_dir(path)? {
            list(&entry?.path(), entries)?;
        }
    } else if path.is_file() {
        let file = path.display().to_string();
        let name = file["library/".len()..].trim_end_matches(".link");
        entries.push(format!(
            "({name:?}, include_bytes!(concat!(env!(\"CARGO_MANIFEST_DIR\"), \"/\", {file:?}))),\n"
        ));
    }
    Ok(())
}
