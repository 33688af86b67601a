//! This process's connection to `exec`.

use std::io::{self, Read};
use std::os::unix::net::UnixStream;
use std::sync::Mutex;

use crate::protocol::{self, SOCKET, Verb};

/// The connection, and the process that made it. A forked child needs its own.
static CONNECTION: Mutex<Option<(u32, UnixStream)>> = Mutex::new(None);

pub type Fields<'a> = &'a [&'a dyn AsRef<[u8]>];

pub fn tell(verb: Verb, fields: Fields) {
    exchange(verb, fields, |_| Ok(()));
}

pub fn ask(verb: Verb, fields: Fields) -> Vec<Vec<u8>> {
    exchange(verb, fields, protocol::read)
}

pub fn unsupported(sentence: &str) {
    tell(Verb::Unsupported, &[&sentence]);
}

/// Ends this process when `exec` has gone, since a gather would wait for ever for room in its ring.
pub fn end_with_exec() {
    std::thread::spawn(|| {
        _ = connect().and_then(|mut socket| socket.read(&mut [0]));
        abandon()
    });
}

fn exchange<T>(verb: Verb, fields: Fields, receive: fn(&mut UnixStream) -> io::Result<T>) -> T {
    let (verb, process) = ([verb as u8], std::process::id());
    let fields = fields.iter().map(|field| field.as_ref());
    let message = Vec::from_iter([&verb[..]].into_iter().chain(fields));
    let mut connection = CONNECTION.lock().unwrap();
    connection.take_if(|(owner, _)| *owner != process);
    let open = || (process, connect().unwrap_or_else(|_| abandon()));
    let (_, socket) = connection.get_or_insert_with(open);
    let reply = protocol::write(socket, &message).and_then(|()| receive(socket));
    reply.unwrap_or_else(|_| abandon())
}

fn connect() -> io::Result<UnixStream> {
    UnixStream::connect(std::env::var_os(SOCKET).unwrap_or_default())
}

/// A process that went on would do work that nobody counts.
fn abandon() -> ! {
    eprintln!("branchstat: this process cannot reach the `branchstat exec` that started it");
    crate::hooks::_exit(1)
}
