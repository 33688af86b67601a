//! The Jupyter kernel. One thread serves the sockets, while the main one runs the cells.

mod assist;
mod server;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::mpsc;
use std::{env, fs, thread};

use anyhow::{Context, Result};
use serde_json::Value;
use tokio::sync::mpsc::channel;

use crate::environment;
use crate::failure::{Failure, Kind};
use crate::outputs::Event;
use crate::session::{Session, StopButton};

/// A cell that prints faster than Jupyter takes it is made to wait, with this many events queued.
const MAX_QUEUED_EVENTS: usize = 16;

/// A request that needs the session. Cursors count characters, as in the protocol.
enum Job {
    Execute { code: String, number: usize },
    Complete { code: String, cursor: usize },
    Inspect { code: String, cursor: usize },
}

/// What the session's thread tells the server.
enum News {
    Event(Event),
    Executed(Result<(), Failure>),
    /// The content of the reply to any other job.
    Answered(Value),
}

/// Serves until Jupyter shuts the kernel down. Call before any thread starts.
pub fn serve(connection_file: &Path) -> Result<()> {
    let read = || anyhow::Ok(serde_json::from_slice(&fs::read(connection_file)?)?);
    let ports = read().with_context(|| format!("cannot read {}", connection_file.display()))?;
    let (folder, entered) = (env::current_dir()?, environment::enter(Vec::new()));
    let ((job_sender, jobs), (news, news_receiver)) = (mpsc::channel(), channel(MAX_QUEUED_EVENTS));
    let button = StopButton::default();
    let server = thread::spawn({
        let button = button.clone();
        move || server::run(&ports, job_sender, news_receiver, button)
    });

    let events = news.clone();
    let sink = Box::new(move |event| _ = events.blocking_send(News::Event(event)));
    // A kernel that cannot start says why in the notebook, where its user is looking.
    let mut session = entered.and_then(|entered| {
        let mut session = Session::start(entered, button, sink)?;
        session.begin_notebook(&folder).map(|()| session)
    });
    for job in jobs {
        _ = news.blocking_send(perform(&mut session, job));
        session.iter_mut().for_each(Session::infer_types);
    }
    server.join().expect("the server does not panic")
}

fn perform(session: &mut Result<Session>, job: Job) -> News {
    // rust-analyzer may panic on unfinished code, which must not cost the kernel.
    let mut answer = |ask: &dyn Fn(&mut Session) -> Option<Value>| {
        let session = session.as_mut().ok()?;
        catch_unwind(AssertUnwindSafe(|| ask(session))).ok()?
    };
    match job {
        Job::Complete { code, cursor } => {
            let found = answer(&|session| assist::complete(session, &code, cursor));
            News::Answered(found.unwrap_or_else(|| assist::no_completions(cursor)))
        }
        Job::Inspect { code, cursor } => {
            let found = answer(&|session| assist::inspect(session, &code, cursor));
            News::Answered(found.unwrap_or_else(assist::no_documentation))
        }
        Job::Execute { code, number } => News::Executed(match session {
            Ok(session) => session.run(&code, number, None),
            Err(cause) => {
                let cause = format!("the kernel could not start: {cause:#}");
                Err(Failure::new(Kind::Error, cause, None))
            }
        }),
    }
}
