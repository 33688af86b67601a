//! Compiles the libraries that are preloaded into other programs, so that the crate can carry them.

use std::process::Command;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let variable = |name| env::var(name).expect("cargo sets it");
    for (name, root) in [("overlay", "overlay.rs"), ("watcher", "watcher/lib.rs")] {
        let mut rustc = Command::new(variable("RUSTC"));
        rustc.args([
            "--edition=2024",
            "--crate-type=cdylib",
            "--crate-name",
            name,
        ]);
        rustc.args(["-Copt-level=2", "-Cpanic=abort", "-Cstrip=symbols"]);
        rustc.arg("-Clink-arg=-Wl,-Bsymbolic");
        rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
        rustc.args([
            "--target",
            &variable("TARGET"),
            "--out-dir",
            &variable("OUT_DIR"),
        ]);
        let status = rustc.arg(format!("preload/{root}")).status()?;
        assert!(status.success(), "cannot compile preload/{root}");
    }
    // A folder would count as changed in each copy that a notebook makes of the library.
    for entry in fs::read_dir("preload")?.chain(fs::read_dir("preload/watcher")?) {
        let path = entry?.path();
        if path.is_file() {
            println!("cargo::rerun-if-changed={}", path.display());
        }
    }
    Ok(())
}
