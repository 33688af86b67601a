//! The `branchstat` lines of a shell block. Other programs, which may install things, are not run.

use anyhow::Result;

use super::folder::Folder;
use super::page::Block;
use super::{skipped, succeed};

/// Commands that need minutes, a browser or a cluster have tests of their own, and here only their
/// options are parsed. A verdict of `check` or `compare` is no failure.
const BRANCHSTAT: &str = r#"
branchstat() {
  case $NO_RUN$1 in
    *nvcc) ;;
    yes* | lab | notebook | submit)
      local own=()
      for word; do [ "$word" = -- ] && break; own+=("$word"); done
      command branchstat "${own[@]}" --help ;;
    check | compare) command branchstat "$@" || [ $? -ge 3 ] ;;
    *) command branchstat "$@" ;;
  esac
}
trap 'echo "in: $BASH_COMMAND" >&2' ERR
"#;

pub fn run(block: &Block, folder: &Folder) -> Result<()> {
    let mut script = BRANCHSTAT.to_owned();
    for line in block.text.replace("\\\n", " ").lines() {
        let mut words = line
            .split_whitespace()
            .skip_while(|word| word.contains('='));
        match words.next() {
            // What follows in square brackets is optional.
            Some("branchstat") => script += line.split(" [-").next().unwrap_or(line),
            Some(other) if !other.starts_with('#') => {
                skipped(block, &format!("a line for {other}"))
            }
            _ => {}
        }
        script.push('\n');
    }
    let mut bash = folder.command("bash");
    bash.env("NO_RUN", if block.is_no_run { "yes" } else { "" });
    succeed(bash.args(["-eEc", &script]))
}
