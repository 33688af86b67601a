//! Jupyter's messaging protocol: the sockets, the queue of requests, and what ends a Run All.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::Sender;
use std::time::Duration;

use anyhow::Result;
use branchstat_base::notebook::Bundle;
use branchstat_base::notice::warn;
use jupyter_protocol::JupyterMessageContent as Content;
use jupyter_protocol::{ConnectionInfo, JupyterMessage, UnknownMessage};
use jupyter_zmq_client as zmq;
use serde_json::{Value, json};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc::Receiver;
use tokio::time::{Instant, sleep_until};

use super::{Job, News};
use crate::cell::syntax::Syntax;
use crate::failure::Failure;
use crate::outputs::{self, Event, Output, plain};
use crate::session::StopButton;

/// A cell can fail before the rest of a Run All has arrived. So its reply waits until no request has
/// come for this long. Whatever came before the reply cannot have been sent in answer to it.
const QUIET: Duration = Duration::from_millis(300);

struct Server {
    shell: zmq::KernelShellConnection,
    control: zmq::KernelControlConnection,
    iopub: zmq::KernelIoPubConnection,
    jobs: Sender<Job>,
    button: StopButton,
    waiting: VecDeque<JupyterMessage>,
    /// The request that the session is working on.
    current: Option<JupyterMessage>,
    /// The reply to it, if that is held back until the shell is [`QUIET`].
    held_reply: Option<Value>,
    last_request: Instant,
    /// Whether stop was pressed during it.
    is_stopped: bool,
    /// The latest cell, which also gets what its threads print after its end.
    cell: Option<JupyterMessage>,
    execution_count: usize,
    /// The id of the output that shows the cell's progress, once it has one.
    bar: Option<String>,
}

pub fn run(
    ports: &ConnectionInfo,
    jobs: Sender<Job>,
    news: Receiver<News>,
    button: StopButton,
) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let outcome = runtime.block_on(serve(ports, jobs, news, button.clone()));
    button.is_final.store(true, Relaxed);
    outcome
}

async fn serve(
    ports: &ConnectionInfo,
    jobs: Sender<Job>,
    mut news: Receiver<News>,
    button: StopButton,
) -> Result<()> {
    let id = &format!("branchstat-{}", std::process::id());
    let mut interrupts = signal(SignalKind::interrupt())?;
    let mut heartbeat = zmq::create_kernel_heartbeat_connection(ports).await?;
    tokio::spawn(async move { while heartbeat.single_heartbeat().await.is_ok() {} });
    let _stdin = zmq::create_kernel_stdin_connection(ports, id).await?;
    let mut server = Server {
        iopub: zmq::create_kernel_iopub_connection(ports, id).await?,
        control: zmq::create_kernel_control_connection(ports, id).await?,
        shell: zmq::create_kernel_shell_connection(ports, id).await?,
        jobs,
        button,
        waiting: VecDeque::new(),
        current: None,
        held_reply: None,
        last_request: Instant::now(),
        is_stopped: false,
        cell: None,
        execution_count: 0,
        bar: None,
    };
    loop {
        let (request, is_control) = tokio::select! {
            biased;
            request = server.shell.read() => (Some(request), false),
            request = server.control.read() => (Some(request), true),
            _ = interrupts.recv() => (server.stop().await.map(|()| None)?, false),
            Some(news) = news.recv() => (server.hear(news).await.map(|()| None)?, false),
            () = sleep_until(server.last_request + QUIET), if server.held_reply.is_some() => {
                (server.end_run_all().await.map(|()| None)?, false)
            }
        };
        match request {
            Some(Ok(request)) => {
                let is_last = matches!(request.content, Content::ShutdownRequest(_));
                server.receive(request, is_control).await?;
                if is_last {
                    // The sockets send from tasks of their own.
                    tokio::time::sleep(Duration::from_millis(50)).await;
                    return Ok(());
                }
            }
            Some(Err(error)) => warn(format_args!(
                "warning: a message from Jupyter was ignored: {error}"
            )),
            None => {}
        }
        server.start_next().await?;
    }
}

impl Server {
    async fn receive(&mut self, request: JupyterMessage, is_control: bool) -> Result<()> {
        let answer = match &request.content {
            Content::ExecuteRequest(_)
            | Content::CompleteRequest(_)
            | Content::InspectRequest(_) => {
                self.last_request = Instant::now();
                self.waiting.push_back(request);
                return Ok(());
            }
            Content::InterruptRequest(_) => {
                self.stop().await.map(|()| Some(json!({"status": "ok"})))?
            }
            Content::KernelInfoRequest(_) => Some(kernel_info()),
            Content::ShutdownRequest(it) => Some(json!({"status": "ok", "restart": it.restart})),
            Content::CommInfoRequest(_) => Some(json!({"status": "ok", "comms": {}})),
            Content::HistoryRequest(_) => Some(json!({"status": "ok", "history": []})),
            Content::IsCompleteRequest(it) => {
                let open = Syntax::parse(&it.code).open_brackets(it.code.len());
                let is_open = open.is_ok_and(|open| !open.is_empty());
                Some(
                    json!({"status": if is_open { "incomplete" } else { "complete" }, "indent": ""}),
                )
            }
            _ => None,
        };
        self.set_state(&request, "busy").await?;
        if let Some(answer) = answer {
            self.reply(&request, answer, is_control).await?;
        }
        self.set_state(&request, "idle").await?;
        // JupyterLab shows the latest state, whichever request it was for.
        match self.current.clone() {
            Some(current) => self.set_state(&current, "busy").await,
            None => Ok(()),
        }
    }

    async fn start_next(&mut self) -> Result<()> {
        let Some(request) = self.waiting.pop_front_if(|_| self.current.is_none()) else {
            return Ok(());
        };
        self.set_state(&request, "busy").await?;
        let job = match request.content.clone() {
            Content::CompleteRequest(it) => Job::Complete {
                code: it.code,
                cursor: it.cursor_pos,
            },
            Content::InspectRequest(it) => Job::Inspect {
                code: it.code,
                cursor: it.cursor_pos,
            },
            Content::ExecuteRequest(it) => {
                self.cell = (!it.silent).then(|| request.clone());
                self.execution_count += usize::from(it.store_history && !it.silent);
                let (code, number) = (it.code, self.execution_count);
                self.publish(
                    "execute_input",
                    json!({"code": code, "execution_count": number}),
                )
                .await?;
                Job::Execute { code, number }
            }
            _ => unreachable!("no other request waits"),
        };
        self.button.is_pressed.store(false, Relaxed);
        (self.current, self.is_stopped) = (Some(request), false);
        Ok(self.jobs.send(job)?)
    }

    async fn stop(&mut self) -> Result<()> {
        if !self.current.as_ref().is_some_and(is_cell) {
            return self.abort_waiting().await;
        }
        self.is_stopped = true;
        self.button.is_pressed.store(true, Relaxed);
        Ok(())
    }

    async fn hear(&mut self, news: News) -> Result<()> {
        match news {
            News::Event(Event::Output(output)) => self.show(&output).await,
            News::Event(Event::Progress(state)) => self.show_progress(state).await,
            News::Event(Event::Status(text)) => self.show_progress(Some(plain(text))).await,
            News::Answered(answer) => self.finish(answer).await,
            News::Executed(outcome) => self.end_cell(outcome).await,
        }
    }

    async fn end_cell(&mut self, outcome: Result<(), Failure>) -> Result<()> {
        self.show_progress(None).await?;
        self.bar = None;
        let Err(failure) = outcome else {
            let count = self.execution_count;
            let reply = json!({"status": "ok", "execution_count": count, "payload": [], "user_expressions": {}});
            // A stop may have come too late for this cell, and still holds for the next.
            return self.conclude(reply, self.is_stopped).await;
        };
        let mut reply = failure.to_json();
        (reply["status"], reply["execution_count"]) = ("error".into(), self.execution_count.into());
        self.show(&Output::Error(failure)).await?;
        let request = self.current.as_ref().map(|request| &request.content);
        let is_fatal = matches!(request, Some(Content::ExecuteRequest(it)) if it.stop_on_error);
        self.conclude(reply, is_fatal || self.is_stopped).await
    }

    async fn conclude(&mut self, reply: Value, ends_run_all: bool) -> Result<()> {
        if !ends_run_all {
            return self.finish(reply).await;
        }
        self.held_reply = Some(reply);
        Ok(())
    }

    async fn end_run_all(&mut self) -> Result<()> {
        let reply = self.held_reply.take().expect("it was held");
        self.finish(reply).await?;
        self.abort_waiting().await
    }

    async fn abort_waiting(&mut self) -> Result<()> {
        let (cells, others): (VecDeque<_>, _) = self.waiting.drain(..).partition(is_cell);
        self.waiting = others;
        for request in cells {
            self.set_state(&request, "busy").await?;
            self.reply(&request, json!({"status": "aborted"}), false)
                .await?;
            self.set_state(&request, "idle").await?;
        }
        Ok(())
    }

    async fn finish(&mut self, reply: Value) -> Result<()> {
        let request = self.current.take().expect("the session had a job");
        self.reply(&request, reply, false).await?;
        self.set_state(&request, "idle").await
    }

    async fn show(&mut self, output: &Output) -> Result<()> {
        let (kind, content) = output.to_message(self.execution_count);
        self.publish(kind, content).await
    }

    /// The protocol cannot take one output away, so a finished bar is left empty, for the next to use.
    async fn show_progress(&mut self, state: Option<Bundle>) -> Result<()> {
        let (kind, id) = match (&self.bar, &self.cell) {
            (Some(id), _) => ("update_display_data", id.clone()),
            (None, Some(cell)) if state.is_some() => ("display_data", cell.header.msg_id.clone()),
            _ => return Ok(()),
        };
        let mut content = outputs::content(&state.unwrap_or_else(|| plain("")));
        content["transient"] = json!({"display_id": self.bar.insert(id)});
        self.publish(kind, content).await
    }

    /// Sends a message under the latest cell.
    async fn publish(&mut self, kind: &str, content: Value) -> Result<()> {
        match &self.cell {
            Some(cell) => Ok(self.iopub.send(child_of(cell, kind, content)).await?),
            None => Ok(()),
        }
    }

    async fn set_state(&mut self, request: &JupyterMessage, state: &str) -> Result<()> {
        let status = child_of(request, "status", json!({"execution_state": state}));
        Ok(self.iopub.send(status).await?)
    }

    async fn reply(
        &mut self,
        request: &JupyterMessage,
        content: Value,
        is_control: bool,
    ) -> Result<()> {
        let kind = request.message_type().replace("_request", "_reply");
        let socket = if is_control {
            &mut self.control
        } else {
            &mut self.shell
        };
        // The client that asked may have gone, and the kernel outlives it.
        _ = socket.send(child_of(request, &kind, content)).await;
        Ok(())
    }
}

fn is_cell(request: &JupyterMessage) -> bool {
    matches!(request.content, Content::ExecuteRequest(_))
}

fn child_of(parent: &JupyterMessage, kind: &str, content: Value) -> JupyterMessage {
    let msg_type = kind.to_owned();
    JupyterMessage::new(
        Content::UnknownMessage(UnknownMessage { msg_type, content }),
        Some(parent),
    )
}

fn kernel_info() -> Value {
    json!({
        "status": "ok",
        "protocol_version": "5.3",
        "implementation": "branchstat",
        "implementation_version": env!("CARGO_PKG_VERSION"),
        "banner": "Rust, on evcxr, for branchstat",
        "help_links": [],
        "language_info": {
            "name": "rust",
            "version": "",
            "mimetype": "text/rust",
            "file_extension": ".rs",
            "pygments_lexer": "rust",
            "codemirror_mode": "rust",
        },
    })
}
