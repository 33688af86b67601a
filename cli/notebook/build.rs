//! Puts the library's source into the command, and notes how the command was built, so that
//! notebooks can use what cargo has already compiled.
//!
//! `library/` holds links into the checkout, which `cargo package` replaces with the files. It
//! would leave out a folder with a `Cargo.toml`, so the manifests end in `.link`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let variable = |name| env::var(name).expect("cargo sets it");
    let out = PathBuf::from(variable("OUT_DIR"));
    let mut entries = Vec::new();
    list(Path::new("library"), &mut entries)?;
    fs::write(out.join("library.rs"), format!("&[{}]", entries.concat()))?;
    println!("cargo::rerun-if-changed=library");

    let artefacts = out.ancestors().nth(3).expect("cargo's layout");
    let folder = artefacts.file_name().expect("cargo's layout");
    let rustc = Command::new(variable("RUSTC")).arg("--version").output()?;
    for (name, value) in [
        ("ARTEFACTS", artefacts.display().to_string()),
        ("PROFILE_FOLDER", folder.display().to_string()),
        ("RUSTC", String::from_utf8_lossy(&rustc.stdout).into_owned()),
        ("RUSTFLAGS", variable("CARGO_ENCODED_RUSTFLAGS")),
    ] {
        println!("cargo::rustc-env=BUILT_{name}={}", value.trim_end());
    }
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
