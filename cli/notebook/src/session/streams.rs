//! Gathers what the cells' process prints and reports, and passes it on in order.

use std::io::{self, PipeReader, PipeWriter, Read};
use std::mem::take;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

use branchstat_base::notebook::{Bundle, Inbox, Message};

use super::printed::{Decoder, Printed};
use super::trace::{Ending, Trace};
use crate::outputs::{Event, Output, PLAIN, Stream, plain};

/// Text waits this long for more, so that a loop of prints makes few messages.
const GATHER: Duration = Duration::from_millis(50);
/// All that a pipe holds, so one read empties it.
const PIPE_BYTES: usize = 1 << 16;

pub type Sink = Box<dyn FnMut(Event) + Send>;

/// The kernel's end of the cells' streams. A thread reads them for as long as this lives.
pub struct Streams {
    pub inbox: Arc<Inbox>,
    /// The cells' standard output and error.
    pub writers: [PipeWriter; 2],
    gatherer: Arc<Mutex<Gatherer>>,
}

pub struct Gatherer {
    pub trace: Trace,
    pipes: [(Stream, PipeReader, Decoder); 2],
    sink: Sink,
    /// The latest output, to which more may be added, and when it began.
    pending: Option<(Output, Instant)>,
    /// Whether the next content is the cell's last value.
    awaits_value: bool,
}

impl Streams {
    pub fn open(inbox: Inbox, sink: Sink) -> io::Result<Self> {
        let ((stdout, stdout_end), (stderr, stderr_end)) = (io::pipe()?, io::pipe()?);
        let watched = [
            inbox.listener.as_raw_fd(),
            stdout.as_raw_fd(),
            stderr.as_raw_fd(),
        ];
        let pipes = [(Stream::Stdout, stdout), (Stream::Stderr, stderr)];
        let gatherer = Arc::new(Mutex::new(Gatherer {
            trace: Trace::default(),
            pipes: pipes.map(|(stream, pipe)| (stream, pipe, Decoder::default())),
            sink,
            pending: None,
            awaits_value: false,
        }));
        let inbox = Arc::new(inbox);
        let shared = (Arc::downgrade(&inbox), Arc::downgrade(&gatherer));
        std::thread::spawn(move || while follow(watched, &shared.0, &shared.1).is_some() {});
        Ok(Self {
            inbox,
            writers: [stdout_end, stderr_end],
            gatherer,
        })
    }

    pub fn gatherer(&self) -> MutexGuard<'_, Gatherer> {
        self.gatherer.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Waits a moment for news, and passes it on. Gives `None` once the streams are closed.
fn follow(
    watched: [RawFd; 3],
    inbox: &Weak<Inbox>,
    gatherer: &Weak<Mutex<Gatherer>>,
) -> Option<()> {
    let [has_message, ..] = readable(watched, GATHER);
    let (inbox, gatherer) = (inbox.upgrade()?, gatherer.upgrade()?);
    let received = has_message.then(|| inbox.receive().ok()).flatten();
    let mut gatherer = gatherer.lock().ok()?;
    gatherer.read_pipes();
    if let Some((message, _sender_waits)) = received {
        gatherer.receive(message);
    }
    let is_due = |(output, since): &(Output, Instant)| {
        !matches!(output, Output::Value(_)) && since.elapsed() >= GATHER
    };
    if gatherer.pending.as_ref().is_some_and(is_due) {
        gatherer.release();
    }
    Some(())
}

fn readable<const N: usize>(descriptors: [RawFd; N], wait: Duration) -> [bool; N] {
    let mut watched = descriptors.map(|fd| libc::pollfd {
        fd,
        events: libc::POLLIN,
        revents: 0,
    });
    // SAFETY: the count is that of the records.
    unsafe { libc::poll(watched.as_mut_ptr(), N as _, wait.as_millis() as _) };
    watched.map(|it| it.revents & libc::POLLIN != 0)
}

impl Gatherer {
    /// Passes on all that is left of a cell, and gives its trace.
    pub fn end_cell(&mut self) -> Trace {
        self.read_pipes();
        self.flush_decoders();
        self.release();
        self.awaits_value = false;
        take(&mut self.trace)
    }

    /// Passes on an event, after all that came before it.
    pub fn send(&mut self, event: Event) {
        self.read_pipes();
        self.release();
        (self.sink)(event);
    }

    pub fn print(&mut self, stream: Stream, text: String) {
        match &mut self.pending {
            Some((Output::Text(earlier, all), _)) if *earlier == stream => *all += &text,
            _ => self.hold(Output::Text(stream, text)),
        }
    }

    fn read_pipes(&mut self) {
        let descriptors = self.pipes.each_ref().map(|(_, pipe, _)| pipe.as_raw_fd());
        let ready = readable(descriptors, Duration::ZERO);
        for index in (0..ready.len()).filter(|&index| ready[index]) {
            let (stream, pipe, decoder) = &mut self.pipes[index];
            let (stream, mut bytes) = (*stream, vec![0; PIPE_BYTES]);
            let length = pipe.read(&mut bytes).unwrap_or(0);
            for printed in decoder.feed(&bytes[..length]) {
                self.add(stream, printed);
            }
        }
    }

    fn flush_decoders(&mut self) {
        let pipes = self.pipes.each_mut();
        for (stream, rest) in pipes.map(|(stream, _, decoder)| (*stream, decoder.flush())) {
            rest.into_iter().for_each(|rest| self.add(stream, rest));
        }
    }

    fn add(&mut self, stream: Stream, printed: Printed) {
        let (mime_type, content) = match printed {
            Printed::Text(text) => return self.print(stream, text),
            Printed::Block { mime_type, content } => (mime_type, content),
        };
        // The blocks of one `evcxr_display` are forms of one output. Any other block may be an output
        // of its own, unless it is the plain form of the one before.
        let forms = match &mut self.pending {
            Some((Output::Value(forms), _)) => Some(forms),
            Some((Output::Display(forms), _)) if mime_type == PLAIN => Some(forms),
            _ => None,
        };
        match forms.filter(|forms| !forms.contains_key(&mime_type)) {
            Some(forms) => _ = forms.insert(mime_type, content),
            None => self.show(Bundle::from([(mime_type, content)])),
        }
    }

    fn receive(&mut self, message: Message) {
        if !matches!(message, Message::Progress(_)) {
            self.flush_decoders();
        }
        match message {
            Message::Display(bundle) => self.show(bundle),
            Message::Notice(text) if self.trace.has_taken => {
                self.print(Stream::Stdout, text + "\n")
            }
            Message::Notice(text) => self.send(Event::Status(text)),
            Message::Progress(state) => self.send(Event::Progress(state)),
            Message::Failure(cause) => {
                _ = self.trace.ending.get_or_insert(Ending::Error(cause, None))
            }
            Message::Report(words) => match Vec::from_iter(words.iter().map(String::as_str))[..] {
                ["stderr", text] => self.print(Stream::Stderr, text.to_owned()),
                ["value"] => self.awaits_value = true,
                ["plain", text] => self.show(plain(text)),
                ref other => self.trace.note(other),
            },
        }
    }

    fn show(&mut self, bundle: Bundle) {
        let output = match take(&mut self.awaits_value) {
            true => Output::Value(bundle),
            false => Output::Display(bundle),
        };
        self.hold(output);
    }

    fn hold(&mut self, output: Output) {
        self.release();
        self.pending = Some((output, Instant::now()));
    }

    fn release(&mut self) {
        if let Some((output, _)) = self.pending.take() {
            (self.sink)(Event::Output(output));
        }
    }
}
