//! A folder with the files and results that a page's examples name.

use std::ffi::OsStr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::Result;

use super::page::{Block, Page};
use super::{ROOT, succeed};
use crate::exec::STAND_IN;

const EXAMPLE_CU: &str = include_str!("../../manual/example.cu");
pub const EXAMPLE_TOML: &str = include_str!("../../manual/example.toml");

/// Hidden, so that no search for results finds it.
const STOCK: &str = ".stock";
/// The names under which a block finds stored results.
const RESULTS: [&str; 3] = ["results", "before", "after"];
/// What those results can be grouped by, in enough runs to have a run 412.
const KEYS: &str = "[params]
scheme = ['euler', 'milstein']
dt = [0.1, 0.2]
tolerance = [1, 2]
residual = [1, 2]
x = [1, 2]";

pub struct Folder {
    pub path: PathBuf,
}

impl Folder {
    pub fn new(scratch: &Path, page: &Page) -> Result<Self> {
        let folder = Self {
            path: scratch.join(&page.name),
        };
        let at = |name: &str| folder.path.join(name);
        fs::create_dir(&folder.path)?;
        fs::create_dir_all(at("../include"))?;
        folder.copy(&Path::new(ROOT).join("kernels"), "kernels")?;
        succeed(folder.command("branchstat").args(["new", "."]))?;
        fs::write(at("given.cuh"), include_str!("../../manual/given.cuh"))?;
        fs::write(
            at("solver"),
            format!("#!/bin/bash\n{}total 1 100\n", *STAND_IN),
        )?;
        fs::set_permissions(at("solver"), fs::Permissions::from_mode(0o755))?;

        let is_in_name = |c: char| c.is_alphanumeric() || "_-./".contains(c);
        let words = page
            .blocks
            .iter()
            .flat_map(|block| block.text.split(|c| !is_in_name(c)));
        let bare = words.filter(|word| !word.contains('/'));
        let stems = bare.filter_map(|word| word.strip_suffix(".cu").or(word.strip_suffix(".toml")));
        let stems = Vec::from_iter(stems.chain(["example"]));
        let experiment = |stem| EXAMPLE_TOML.replace("example.cu", &format!("{stem}.cu"));
        for stem in &stems {
            fs::write(at(&format!("{stem}.cu")), EXAMPLE_CU)?;
            fs::write(at(&format!("{stem}.toml")), experiment(stem))?;
        }
        // The stock results come from the first source that the page names.
        fs::write(
            at("stock.toml"),
            experiment(&stems[0]).replace("[params]", KEYS),
        )?;
        succeed(
            folder
                .command("branchstat")
                .args(["run", "stock.toml", "--out", STOCK]),
        )?;
        Ok(folder)
    }

    /// A block starts with the stock results, except for those that it makes itself.
    pub fn restore_results(&self, block: &Block) -> Result<()> {
        for name in RESULTS {
            let makes_them = |line: &str| {
                let stores = ["run", "exec", "merge"].map(|verb| format!("branchstat {verb} "));
                let words = Vec::from_iter(line.split_whitespace());
                let is_out = words.windows(2).any(|pair| pair == ["--out", name]);
                let saves = ["save_to", "save"].map(|method| format!("{method}(\"{name}\""));
                is_out && stores.iter().any(|start| line.contains(start))
                    || saves.iter().any(|call| line.contains(call))
            };
            _ = fs::remove_dir_all(self.path.join(name));
            if block.text.contains(name) && !block.text.lines().any(makes_them) {
                self.copy(&self.path.join(STOCK), name)?;
            }
        }
        Ok(())
    }

    /// With our `branchstat` first on its `PATH`.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let ours = Path::new(env!("CARGO_BIN_EXE_branchstat")).with_file_name("");
        let others = env::var_os("PATH").unwrap_or_default();
        let path = env::join_paths([ours].into_iter().chain(env::split_paths(&others)));
        let mut command = Command::new(program);
        command.current_dir(&self.path).env("PATH", path.unwrap());
        command.env("BRANCHSTAT_DEVICE", "cpu");
        command
    }

    fn copy(&self, from: &Path, name: &str) -> Result<()> {
        succeed(self.command("cp").arg("-r").arg(from).arg(name))
    }
}
