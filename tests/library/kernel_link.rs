//! Plays a notebook's kernel, for a copy of this executable that plays the cells.

use std::process::Command;
use std::sync::mpsc::channel;
use std::time::Duration;

use branchstat::{Error, ErrorKind, Result};
use branchstat_base::notebook::{Inbox, Kernel, Message, StopFlag};
use branchstat_base::settings::KERNEL;

use crate::support::Outcome;

/// Runs the calling test again in a process that has a kernel. That process calls `cells`, and this
/// one gives what it sent to `check`.
pub fn in_notebook(cells: impl FnOnce() -> Outcome, check: impl FnOnce(&[Message])) -> Outcome {
    if Kernel::of_process().is_some() {
        return cells();
    }
    let (inbox, (sender, messages)) = (Inbox::open()?, channel());
    let test = std::thread::current().name().unwrap().to_owned();
    let mut command = Command::new(std::env::current_exe()?);
    command.args([&test, "--exact", "--include-ignored", "--nocapture"]);
    command.env(KERNEL.0, inbox.folder());
    let output = std::thread::scope(|scope| {
        scope.spawn(|| {
            while let Ok((message, _sender_waits)) = inbox.receive() {
                sender.send(message).unwrap();
            }
        });
        let output = command.output();
        // An empty message ends the loop above.
        let socket = inbox.listener.local_addr()?;
        std::os::unix::net::UnixStream::connect_addr(&socket)?;
        output
    })?;
    let [printed, errors] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    eprint!("{errors}");
    assert!(printed.contains("ok. 1 passed"), "{printed}");
    check(&Vec::from_iter(messages.try_iter()));
    Ok(())
}

pub fn notices(messages: &[Message]) -> Vec<&str> {
    Vec::from_iter(messages.iter().filter_map(|message| match message {
        Message::Notice(text) => Some(text.as_str()),
        _ => None,
    }))
}

fn flag() -> StopFlag {
    StopFlag::open(&KERNEL.path().unwrap()).unwrap()
}

pub fn press_stop() {
    flag().set();
}

/// Presses stop once the work that follows is well under way.
pub fn press_stop_soon() {
    std::thread::spawn(|| {
        std::thread::sleep(Duration::from_millis(500));
        press_stop();
    });
}

pub fn end_cell() {
    flag().end_cell();
}

/// Ends a cell that must have been stopped, and gives its error.
#[track_caller]
pub fn stopped<T>(outcome: Result<T>) -> Error {
    end_cell();
    let error = outcome.err().expect("it was not stopped");
    assert_eq!(error.kind(), ErrorKind::Stopped, "{error}");
    error
}
