//! How each run ended, by the `status` and `complete` columns of a file of counts.

use polars::prelude::*;

use crate::Result;
use crate::input::InputTable;
use crate::results::tables::runs::{Failure, RunStatus};

/// The runs that failed. One row that says so is enough.
pub(super) fn failures(
    input: &InputTable,
    runs: &UInt64Chunked,
) -> Result<PlHashMap<u64, Failure>> {
    let mut failures = PlHashMap::default();
    let columns = ["status", "complete"].into_iter();
    let columns = Vec::from_iter(columns.filter(|name| input.has(name)));
    let has_messages = !columns.is_empty() && input.has("message");
    let messages = has_messages.then(|| input.texts("message")).transpose()?;
    let mut silent = Vec::new();
    for name in columns {
        let (words, mut endings) = (input.texts(name)?, PlHashMap::default());
        let (mut last, mut has_empty) = (None, false);
        for (row, (run, word)) in runs.into_no_null_iter().zip(words.iter()).enumerate() {
            if last.replace((run, word)) == Some((run, word)) {
                continue;
            }
            let Some(word) = word.map(str::trim).filter(|word| !word.is_empty()) else {
                has_empty = true;
                continue;
            };
            let status = *endings.entry(word).or_insert_with(|| status_of(name, word));
            let status = status.ok_or_else(|| input.error(row, unknown(name, word)))?;
            if status != RunStatus::Ok {
                // A report shows only the first line of a message, and the rest may be any output.
                let own = messages.as_ref().and_then(|messages| messages.get(row));
                let own = own.map(|own| format!(".\n{own}")).unwrap_or_default();
                let message = format!("its `{name}` in the file is `{word}`{own}");
                failures.entry(run).or_insert(Failure { status, message });
            }
        }
        // A file that marks only its failures leaves the rest empty. In one that marks finished
        // runs, an empty cell may be that of a job which died.
        if has_empty
            && endings
                .values()
                .any(|&status| status == Some(RunStatus::Ok))
        {
            silent.push((name, first_rows_of_unmarked(runs, &words)));
        }
    }
    for (name, rows) in silent {
        if let Some((run, row)) = rows
            .into_iter()
            .find(|(run, _)| !failures.contains_key(run))
        {
            let cause = format!(
                "run {run} has no `{name}`, though others have. {}",
                remedy(name)
            );
            return Err(input.error(row, cause));
        }
    }
    Ok(failures)
}

/// Each run that has no word in any row, with its first row.
fn first_rows_of_unmarked(runs: &UInt64Chunked, words: &StringChunked) -> PlIndexMap<u64, usize> {
    let is_marked = |word: Option<&str>| word.is_some_and(|word| !word.trim().is_empty());
    let rows = || {
        runs.into_no_null_iter()
            .zip(words.iter().map(is_marked))
            .enumerate()
    };
    let mut unmarked = PlIndexMap::default();
    for (row, (run, _)) in rows().filter(|(_, (_, is_marked))| !is_marked) {
        unmarked.entry(run).or_insert(row);
    }
    if !unmarked.is_empty() {
        let marked = rows().filter_map(|(_, (run, is_marked))| is_marked.then_some(run));
        let marked = PlHashSet::from_iter(marked);
        unmarked.retain(|run, _| !marked.contains(run));
    }
    unmarked
}

/// The status that one of our words, Slurm's or an everyday word means. In `status`, 0 is an exit code, and 1 could be an exit
/// code or a yes.
fn status_of(column: &str, word: &str) -> Option<RunStatus> {
    let word = word.to_lowercase().replace([' ', '-'], "_");
    Some(match (column, word.as_str()) {
        ("status", "0" | "0.0") | ("complete", "1" | "1.0" | "t" | "y") => RunStatus::Ok,
        ("complete", "0" | "0.0" | "f" | "n") => RunStatus::Error,
        (
            _,
            "ok" | "true" | "yes" | "success" | "successful" | "succeeded" | "done" | "finished"
            | "complete" | "completed" | "pass" | "passed",
        ) => RunStatus::Ok,
        (_, "fault" | "crash" | "crashed") => RunStatus::Fault,
        (_, "timeout" | "time_out" | "timed_out" | "deadline") => RunStatus::Timeout,
        (
            _,
            "error" | "false" | "no" | "fail" | "failed" | "failure" | "incomplete" | "aborted"
            | "killed" | "canceled" | "cancelled" | "preempted" | "oom" | "out_of_memory"
            | "node_fail",
        ) => RunStatus::Error,
        _ => return None,
    })
}

fn unknown(column: &str, word: &str) -> String {
    format!(
        "the `{column}` `{}` does not say whether the run finished. {} If the column means \
         something else, rename it",
        word.escape_debug(),
        remedy(column)
    )
}

fn remedy(column: &str) -> &'static str {
    match column {
        "status" => "Write `ok` or `failed`.",
        _ => "Write `true` or `false`.",
    }
}
