//! Reads the records that `gather.cu` writes to a context's ring.

use std::collections::HashMap;
use std::fs::File;
use std::path::Path;
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering};

use branchstat_base::error::AtPath;
use branchstat_base::{Error, Result};
use branchstat_ptx::abi::{LEDGER_SLOTS, WITNESS_BUFFER_WORDS};
use memmap2::MmapRaw;

use super::unit::{Gather, Taken, Unit};
use super::{Transcript, Watch};
use crate::protocol::ring::{BYTES, DATA, DATA_WORDS, IS_CLOSED, OWED};

const GATHER_PTX: &str = include_str!("gather.ptx");
/// Where the witness buffer is in a `Ledger`, and the size of that.
pub(super) const WITNESSES_AT: usize = 8 * (1 + LEDGER_SLOTS + 2);
pub(super) const LEDGER_BYTES: usize = WITNESSES_AT + 8 * (1 + WITNESS_BUFFER_WORDS);

/// The words of a ring that count what the GPU has written, and what has been read here.
const WRITTEN: usize = 0;
const READ: usize = 16;

const DESCRIPTION: u64 = 1;
const COUNTS: u64 = 2;
const WITNESSES: u64 = 3;
const END: u64 = 4;

/// The gather's code. One that `starts_early` is launched while the kernel before it is still ending.
pub(super) fn gather_ptx(starts_early: bool) -> String {
    match starts_early {
        true => GATHER_PTX
            .replace(".target sm_50", ".target sm_90")
            .replace("// await", "griddepcontrol.wait;"),
        false => GATHER_PTX.to_owned(),
    }
}

pub(super) struct Ring {
    memory: MmapRaw,
    /// What has been read of a gather that has not ended.
    words: Vec<u64>,
    gathers: u64,
    /// The context's units, by the addresses of their descriptions.
    units: HashMap<u64, Rc<Unit>>,
}

impl Ring {
    pub fn open(path: &str) -> Result<Self> {
        let file = File::options().read(true).write(true).open(path);
        let memory = file.and_then(|file| MmapRaw::map_raw(&file));
        let memory = memory.at("share memory with the program through", Path::new(path))?;
        (memory.len() == BYTES).then_some(()).ok_or_else(damaged)?;
        Ok(Self {
            memory,
            words: Vec::new(),
            gathers: 0,
            units: HashMap::new(),
        })
    }

    fn shared(&self) -> &[AtomicU64] {
        // SAFETY: the mapping has that size and starts at a page, and others change only whole words.
        unsafe { std::slice::from_raw_parts(self.memory.as_ptr().cast(), BYTES / 8) }
    }

    /// Whether every launch so far has been gathered and read.
    pub fn is_whole(&self) -> bool {
        self.gathers >= self.shared()[OWED].load(Ordering::Acquire)
    }

    pub fn is_closed(&self) -> bool {
        self.shared()[IS_CLOSED].load(Ordering::Acquire) != 0
    }

    pub fn drain(&mut self, watch: &mut Watch, transcript: &mut Transcript) -> Result<()> {
        let mut words = std::mem::take(&mut self.words);
        let shared = self.shared();
        let [read, written] = [READ, WRITTEN].map(|at| shared[at].load(Ordering::Acquire));
        (written.wrapping_sub(read) <= DATA_WORDS as u64)
            .then_some(())
            .ok_or_else(damaged)?;
        let word =
            |number: u64| shared[DATA + number as usize % DATA_WORDS].load(Ordering::Relaxed);
        words.extend((read..written).map(word));
        shared[READ].store(written, Ordering::Release);

        let mut rest = &words[..];
        while let Some(records) = next_gather(&mut rest) {
            self.enter(&records, watch, transcript)?;
            self.gathers += 1;
        }
        words.drain(..words.len() - rest.len());
        self.words = words;
        Ok(())
    }

    fn enter(
        &mut self,
        records: &[(u64, &[u64])],
        watch: &mut Watch,
        transcript: &mut Transcript,
    ) -> Result<()> {
        let mut gather = Gather::default();
        for &record in records {
            match record {
                (DESCRIPTION, &[address, bytes, ref words @ ..]) => {
                    let description = bytemuck::cast_slice(words).get(..bytes as usize);
                    self.units
                        .insert(address, watch.unit(description.ok_or_else(damaged)?)?);
                }
                (COUNTS, &[description, number, address, threads, ref sums @ ..]) => {
                    let unit = self.units.get(&description).ok_or_else(damaged)?;
                    let taken = Taken::new(unit.clone(), number as usize, address, threads, sums);
                    gather.slots.push(taken.ok_or_else(damaged)?);
                }
                (WITNESSES, words) => gather.witnesses = words,
                (END, &[_, entered]) if entered > LEDGER_SLOTS as u64 => {
                    return Err(Error::other(format!(
                        "the program ran over {LEDGER_SLOTS} kernels with probes"
                    )));
                }
                (END, &[step, _]) => gather.step = step as u32,
                _ => return Err(damaged()),
            }
        }
        transcript.has_counted |= !gather.slots.is_empty();
        gather.add_to(&mut transcript.gathered)
    }
}

/// Takes the tags and the contents of one gather's records off the front, if all have come.
fn next_gather<'a>(words: &mut &'a [u64]) -> Option<Vec<(u64, &'a [u64])>> {
    let (mut rest, mut records) = (*words, Vec::new());
    while records.last().is_none_or(|&(tag, _)| tag != END) {
        let [tag, length] = *rest.split_off(..2)? else {
            return None;
        };
        records.push((tag, rest.split_off(..length as usize)?));
    }
    *words = rest;
    Some(records)
}

fn damaged() -> Error {
    Error::other("the counts are damaged; the program may have written out of bounds")
}

#[cfg(test)]
mod tests {
    use branchstat_base::settings::Setting;
    use branchstat_device::{Nvrtc, NvrtcInput};
    use branchstat_ptx::abi::{FEW_STRIPES, MAX_STRIPES};

    use super::*;

    const SOURCE: &str = include_str!("gather.cu");

    #[test]
    fn the_gather_agrees_on_the_sizes() {
        for size in [
            format!("max_stripes = {MAX_STRIPES},"),
            format!("few_stripes = {FEW_STRIPES},"),
            format!("ledger_slots = {LEDGER_SLOTS},"),
            format!("witness_words = {WITNESS_BUFFER_WORDS};"),
            format!("ring_words = 1 << {},", DATA_WORDS.ilog2()),
        ] {
            assert!(SOURCE.contains(&size), "{size}");
        }
    }

    #[test]
    fn a_gather_that_starts_early_waits_before_it_loads() {
        let ptx = gather_ptx(true);
        let (before, _) = ptx.split_once("griddepcontrol.wait;").unwrap();
        assert!(before.contains(".target sm_90") && !before.contains("ld.global"));
    }

    /// The oldest NVRTC makes PTX that every driver takes.
    #[test]
    fn the_stored_ptx_is_that_of_the_source() -> Result<()> {
        let nvrtc = Nvrtc::open(Path::new("libnvrtc.so.12")).ok();
        let Some(nvrtc) = nvrtc.filter(|own| own.version == (12, 0)) else {
            let note = b"SKIPPED the_stored_ptx_is_that_of_the_source: no NVRTC 12.0\n";
            return Ok(std::io::Write::write_all(&mut std::io::stderr(), note)?);
        };
        let input = NvrtcInput {
            name: "gather.cu".to_owned(),
            main: SOURCE.to_owned(),
            options: vec!["-arch=compute_50".to_owned()],
            ..NvrtcInput::default()
        };
        let ptx = nvrtc.compile(&input)?.ptx;
        let ptx = format!(
            "// Compiled from gather.cu.\n{}\n",
            ptx[ptx.find(".version").unwrap()..].trim_end()
        );
        if Setting("UPDATE_PTX").is_set() {
            std::fs::write("src/watch/gather.ptx", &ptx)?;
        }
        assert!(
            ptx == GATHER_PTX,
            "gather.ptx is out of date; run this test once with UPDATE_PTX=1"
        );
        Ok(())
    }
}
