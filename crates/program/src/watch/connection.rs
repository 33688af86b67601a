//! The messages of one process's watcher, and the rings of its contexts.

use std::io::{self, BufReader};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::rc::Rc;

use branchstat_base::{Error, ErrorKind, Result, invalid};

use super::ring::{LEDGER_BYTES, Ring, WITNESSES_AT, gather_ptx};
use super::runtime::RuntimeBuild;
use super::{Transcript, Watch, kernel_name};
use crate::protocol::{self, Verb, parse};

/// The numbers of the driver's errors that come from a kernel.
const KERNEL_ERRORS: std::ops::Range<i32> = 700..800;
/// What the launches of graphs are called, and those of all kernels under an old driver.
const UNNAMED: &str = "(unnamed)";

pub(super) struct Connection {
    /// `None` once the process has ended.
    socket: Option<BufReader<UnixStream>>,
    rings: Vec<Ring>,
    /// Whether the process waits in `next_run`.
    pub awaits_run: bool,
}

impl Connection {
    pub fn new(socket: UnixStream) -> Self {
        Self {
            socket: Some(BufReader::new(socket)),
            rings: Vec::new(),
            awaits_run: false,
        }
    }

    /// `poll` passes over a negative one.
    pub fn descriptor(&self) -> RawFd {
        self.socket
            .as_ref()
            .map_or(-1, |own| own.get_ref().as_raw_fd())
    }

    /// Whether all that the process has launched is accounted for.
    pub fn is_whole(&self) -> bool {
        self.rings.iter().all(Ring::is_whole)
    }

    pub fn is_done(&self) -> bool {
        self.socket.is_none() && self.is_whole()
    }

    pub fn is_counting(&self) -> bool {
        self.socket.is_some() && (self.awaits_run || !self.rings.is_empty())
    }

    /// Takes in the counts that have reached the rings.
    pub fn drain(&mut self, watch: &mut Watch, transcript: &mut Transcript) -> Result<()> {
        self.rings
            .retain(|ring| !(ring.is_closed() && ring.is_whole()));
        self.rings
            .iter_mut()
            .try_for_each(|ring| ring.drain(watch, transcript))
    }

    /// Takes in at least one message, or the end of the process.
    pub fn receive(&mut self, watch: &mut Watch, transcript: &mut Transcript) -> Result<()> {
        while let Some(socket) = &mut self.socket {
            let Ok(message) = protocol::read(socket) else {
                (self.socket, self.awaits_run) = (None, false);
                break;
            };
            let is_last = socket.buffer().is_empty();
            self.handle(&message, watch, transcript)?;
            if is_last {
                break;
            }
        }
        Ok(())
    }

    /// A process that has just died needs no reply.
    pub fn reply(&mut self, fields: &[impl AsRef<[u8]>]) {
        let fields = Vec::from_iter(fields.iter().map(AsRef::as_ref));
        _ = self
            .socket
            .as_mut()
            .map(|socket| protocol::write(socket.get_mut(), &fields));
    }

    fn handle(
        &mut self,
        message: &[Vec<u8>],
        watch: &mut Watch,
        transcript: &mut Transcript,
    ) -> Result<()> {
        let malformed = || io::Error::from(io::ErrorKind::InvalidData);
        let (verb, fields) = message.split_first().ok_or_else(malformed)?;
        let text = |field: &[u8]| String::from_utf8_lossy(field).into_owned();
        let name_of = |symbol: &[u8]| match symbol {
            [] => UNNAMED.to_owned(),
            _ => kernel_name::of_symbol(&text(symbol)),
        };
        match (Verb::try_from(&verb[..])?, fields) {
            (Verb::Kernel, [symbol, is_probed, registers]) => {
                let (name, wanted) = (name_of(symbol), watch.options.step_kernel.as_deref());
                if symbol.is_empty() && wanted.is_some() {
                    return Err(invalid!(
                        "steps can be marked by a kernel only with a driver for CUDA 12.3 or later"
                    ));
                }
                let begins_step = wanted.is_some_and(|given| kernel_name::is_meant(&name, given));
                transcript.has_step_kernel |= begins_step;
                let kernel = transcript.kernels.entry(name).or_default();
                kernel.is_probed |= parse::<bool>(is_probed)?;
                kernel.registers = kernel.registers.max(Some(parse(registers)?));
                self.reply(&[begins_step.to_string()]);
            }
            (Verb::Context, [ring, gpu, starts_early]) => {
                self.rings.push(Ring::open(&text(ring))?);
                transcript.gpus.insert(text(gpu));
                let numbers = [
                    LEDGER_BYTES,
                    WITNESSES_AT,
                    watch.options.probes.witnesses as usize,
                ];
                let [bytes, offset, witnesses] = numbers.map(|number| number.to_string());
                self.reply(&[gather_ptx(parse(starts_early)?), bytes, offset, witnesses]);
            }
            (Verb::Record, [step, name, value]) => {
                let value = f64::from_ne_bytes(value[..].try_into().map_err(|_| malformed())?);
                transcript.records.push((parse(step)?, text(name), value));
            }
            (Verb::Run, []) => self.awaits_run = true,
            (Verb::Failure, [call, number, cause]) => {
                transcript.fail(failure(&text(call), parse(number)?, &text(cause)))
            }
            (Verb::RefusedLaunch, [symbol, cause]) => {
                _ = transcript.refusals.insert((name_of(symbol), text(cause)))
            }
            (Verb::Unsupported, [sentence]) => {
                let message = format!("the program cannot be counted, because {}", text(sentence));
                transcript.fail(Error::new(ErrorKind::Unsupported, message));
            }
            (Verb::Time, [symbol, launches, milliseconds]) => {
                let kernel = transcript.kernels.entry(name_of(symbol)).or_default();
                kernel.launches += parse::<u64>(launches)?;
                kernel.milliseconds += parse::<f64>(milliseconds)?;
            }
            (Verb::Compiled, [inputs @ .., hashes]) => {
                let build = Rc::new(RuntimeBuild::new(inputs).ok_or_else(malformed)?);
                for hash in text(hashes).split_terminator('\0') {
                    watch
                        .compiled
                        .entry(hash.to_owned())
                        .or_insert(build.clone());
                }
            }
            (Verb::Load, [hash]) => {
                let build = watch.compiled.get(&text(hash));
                let ptx = build
                    .map(|build| build.probed_ptx(&watch.options))
                    .transpose()?;
                self.reply(ptx.flatten().as_slice());
            }
            _ => return Err(malformed().into()),
        }
        Ok(())
    }
}

fn failure(call: &str, number: i32, cause: &str) -> Error {
    match call {
        "cuInit" => Error::new(
            ErrorKind::Unavailable,
            format!("CUDA did not start: {cause}"),
        ),
        _ if KERNEL_ERRORS.contains(&number) => {
            Error::new(ErrorKind::Fault, format!("the GPU failed: {cause}"))
        }
        _ => Error::other(format!(
            "the counts could not be read, because {call} failed: {cause}"
        )),
    }
}
