//! Tells apart our options, sbatch's options and the command.
//!
//! Clusters add their own options to sbatch, so no list of them is complete. An unknown option is
//! assumed to take a value.

use std::ffi::OsString;

use anyhow::{Result, bail};

const COMMANDS: [&str; 3] = ["run", "exec", "notebook"];
const OWN: [&str; 4] = ["shards", "at-once", "dry-run", "retry-failed"];

/// The options that never take the next word as their value.
const SHORT_FLAGS: &str = "hHkOQsvVW";
const LONG_FLAGS: &str = "consolidate-segments contiguous dry-run exclusive get-user-env help hold \
    ignore-pbs nice no-kill no-requeue oom-kill-step overcommit oversubscribe parsable propagate \
    quiet reboot requeue resv-ports retry-failed spread-job spread-segments stepmgr test-only \
    usage use-min-nodes verbose version wait";

#[derive(Default)]
pub struct Line {
    pub own: Vec<OsString>,
    pub sbatch: Vec<OsString>,
    /// Whether sbatch's options say where the logs go.
    pub names_log: bool,
    /// One of [`COMMANDS`], and its arguments.
    pub command: Vec<OsString>,
}

impl Line {
    pub fn split(words: Vec<OsString>) -> Result<Self> {
        let is_option = |word: &OsString| word.as_encoded_bytes().starts_with(b"-");
        let mut line = Self::default();
        let mut words = words.into_iter().peekable();
        while let Some(word) = words.next_if(is_option).filter(|word| word != "--") {
            let text = word.to_string_lossy().into_owned();
            let option = Spelling::of(&text);
            option.check()?;
            line.names_log |= option.is("output", Some('o'));
            let value = words.next_if(|next| option.wants_value && !is_option(next));
            let list = match OWN.contains(&option.long) {
                true => &mut line.own,
                false => &mut line.sbatch,
            };
            list.extend([word].into_iter().chain(value));
        }
        line.command = words.collect();
        match line.command.first() {
            Some(name) if COMMANDS.iter().any(|command| name == command) => Ok(line),
            found => bail!(
                "expected `run`, `exec` or `notebook` after the options, and found {}. If an \
                 option took it for its value, put `--` before it",
                found.map_or("nothing".to_owned(), |word| format!("`{}`", word.display()))
            ),
        }
    }
}

/// An option as `getopt_long` reads it.
struct Spelling<'a> {
    /// Empty for a short option.
    long: &'a str,
    /// The letter that takes a value, after any flags, as `p` in `-Hp gpu`.
    short: Option<char>,
    wants_value: bool,
}

impl<'a> Spelling<'a> {
    fn of(word: &'a str) -> Self {
        if let Some(name) = word.strip_prefix("--") {
            return Self {
                long: name.split_once('=').map_or(name, |(name, _)| name),
                short: None,
                wants_value: !name.contains('=') && !LONG_FLAGS.split(' ').any(|flag| flag == name),
            };
        }
        let rest = word[1..].trim_start_matches(|letter| SHORT_FLAGS.contains(letter));
        Self {
            long: "",
            short: rest.chars().next(),
            wants_value: rest.len() == 1,
        }
    }

    /// A long name may be cut short.
    fn is(&self, long: &str, short: Option<char>) -> bool {
        (self.long.len() > 1 && long.starts_with(self.long))
            || (short.is_some() && short == self.short)
    }

    fn check(&self) -> Result<()> {
        if self.is("array", Some('a')) {
            bail!("--array clashes with the array of shards. Use --shards N, and --at-once for `%`")
        } else if self.is("wrap", None) {
            bail!("--wrap would replace the script that runs the shards")
        } else if self.is("chdir", Some('D')) {
            bail!(
                "--chdir has no effect, since tasks run where they were submitted. Use `cd` first"
            )
        } else if self.long == "out" {
            bail!("--out goes after `run`, `exec` or `notebook`. For the logs, write --output")
        }
        Ok(())
    }
}
