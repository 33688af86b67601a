//! Buffers that a kernel cannot run off unnoticed.
//!
//! Each ends at a page that cannot be touched, and lies far from the others, so that a wild index
//! finds nothing either. The few bytes that alignment leaves before that page are checked instead.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use branchstat_base::{Result, unavailable};

use super::watch::WriteWatch;
use crate::backend::{Region, address_taken};
use crate::protocol::Placement;

/// This is enough for any vector type. A buffer of wider elements is aligned by its size.
const ALIGNMENT: usize = 16;
/// As a float the padding is NaN, so a read of it shows too.
const PADDING: u8 = 0xff;
/// Stretches of addresses that systems leave empty. Shared buffers have their own, so that no run's
/// buffer is in the way when a worker is to put one where another worker has it. All the devices of
/// a process draw on them, since a hint that is taken would put a buffer among other memory.
static FOR_RUNS: Mutex<Hints> = Mutex::new(Hints::new(1 << 44..1 << 45));
static FOR_SHARED: Mutex<Hints> = Mutex::new(Hints::new(1 << 45..1 << 46));
/// The distance between buffers. It is not a power of two, as a bad offset often is.
const GAP: usize = (1 << 30) + (37 << 20);

pub(super) struct Memory {
    pub watch: WriteWatch,
    page: usize,
    total_bytes: usize,
    /// Every buffer, by its address.
    buffers: BTreeMap<u64, Region>,
    /// How many of the buffers have padding.
    padded: usize,
}

/// Suggests addresses that lie far apart.
struct Hints {
    within: Range<usize>,
    next: usize,
}

impl Hints {
    const fn new(within: Range<usize>) -> Self {
        Self {
            next: within.start,
            within,
        }
    }

    fn take(&mut self, bytes: usize) -> usize {
        let next = self
            .next
            .saturating_add(bytes.saturating_mul(2))
            .saturating_add(GAP);
        let next = Some(next / (1 << 20) * (1 << 20)).filter(|next| self.within.contains(next));
        std::mem::replace(&mut self.next, next.unwrap_or(self.within.start + GAP / 2))
    }
}

impl Memory {
    pub fn new() -> Self {
        // SAFETY: `sysconf` only reads settings.
        let setting = |name| unsafe { libc::sysconf(name) } as usize;
        Self {
            watch: WriteWatch::default(),
            page: setting(libc::_SC_PAGESIZE),
            total_bytes: setting(libc::_SC_PAGESIZE) * setting(libc::_SC_PHYS_PAGES),
            buffers: BTreeMap::new(),
            padded: 0,
        }
    }

    pub fn allocate(&mut self, bytes: usize) -> Result<Region> {
        let hint = FOR_RUNS
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .take(bytes);
        self.map(bytes, hint)
    }

    /// A buffer that is watched, and its placement for a new worker.
    pub fn allocate_shared(
        &mut self,
        bytes: usize,
        placement: Placement,
    ) -> Result<(Region, Placement)> {
        let mut hints = FOR_SHARED.lock().unwrap_or_else(PoisonError::into_inner);
        if let Placement::At(address) = placement {
            hints.next = address as usize / self.page * self.page;
        }
        let hint = hints.take(bytes);
        let region = self.map(bytes, hint)?;
        let pages = self.pages_of(region);
        let placement = match placement {
            _ if pages.start == hint => Placement::At(region.address),
            Placement::At(_) => {
                self.free(region);
                return Err(address_taken());
            }
            _ => Placement::Anywhere,
        };
        self.watch.add(region.address, pages);
        Ok((region, placement))
    }

    fn pages_of(&self, region: Region) -> Range<usize> {
        let start = region.address as usize / self.page * self.page;
        start..start + region.bytes.next_multiple_of(self.page)
    }

    fn map(&mut self, bytes: usize, hint: usize) -> Result<Region> {
        let refused = || unavailable!("there is not enough memory for a buffer of {bytes} bytes");
        if bytes > self.total_bytes {
            return Err(refused());
        }
        let usable = bytes.next_multiple_of(self.page);
        let (access, kind) = (
            libc::PROT_READ | libc::PROT_WRITE,
            libc::MAP_PRIVATE | libc::MAP_ANONYMOUS,
        );
        // SAFETY: a hint replaces no mapping, and the last page is part of the new one.
        let end = unsafe {
            let start = libc::mmap(hint as _, usable + self.page, access, kind, -1, 0);
            if start == libc::MAP_FAILED {
                return Err(refused());
            }
            libc::mprotect(start.add(usable), self.page, libc::PROT_NONE);
            start.addr() + usable
        };
        let address = (end - bytes.next_multiple_of(ALIGNMENT)) as u64;
        let region = Region { address, bytes };
        self.buffers.insert(address, region);
        self.padded += usize::from(!bytes.is_multiple_of(ALIGNMENT));
        Ok(region)
    }

    pub fn free(&mut self, region: Region) {
        let region = self
            .buffers
            .remove(&region.address)
            .expect("a buffer is freed once");
        self.padded -= usize::from(!region.bytes.is_multiple_of(ALIGNMENT));
        let pages = self.pages_of(region);
        self.watch.remove(pages.clone());
        // SAFETY: `map` mapped these pages, and the executor no longer uses them.
        unsafe { libc::munmap(pages.start as _, pages.len() + self.page) };
    }

    /// The buffer that starts at this address, or else the nearest before it.
    pub fn before(&self, address: u64) -> Option<Region> {
        self.buffers.range(..=address).next_back().map(|(_, &r)| r)
    }

    /// If this word points into a buffer whose padding has been written, mends that and says so.
    pub fn mend_padding(&self, word: u64) -> Option<String> {
        let region = (self.padded > 0).then(|| self.before(word))??;
        let end = region.address + region.bytes as u64;
        let bytes = region.bytes.next_multiple_of(ALIGNMENT) - region.bytes;
        // SAFETY: the padding is part of the buffer's mapping, and no kernel is running.
        let padding = unsafe { std::slice::from_raw_parts_mut(end as *mut u8, bytes) };
        if word > end || padding.iter().all(|&byte| byte == PADDING) {
            return None;
        }
        padding.fill(PADDING);
        Some(format!(
            "it wrote past the end of a buffer of {} bytes",
            region.bytes
        ))
    }

    /// Where an address that could not be touched lies.
    pub fn describe(&self, address: u64) -> String {
        let near = |region: &Region| (GAP / 2 + region.bytes) as u64;
        let after = self.buffers.range(address..).next().map(|(_, &r)| r);
        match (self.before(address), after) {
            (Some(region), _) if address - region.address < near(&region) => format!(
                "it reached byte {} of a buffer of {} bytes",
                address - region.address,
                region.bytes
            ),
            (_, Some(region)) if region.address - address < near(&region) => format!(
                "it reached {} bytes before a buffer of {} bytes",
                region.address - address,
                region.bytes
            ),
            _ if address < self.page as u64 => "it used a null or misaligned pointer".to_owned(),
            _ => "it reached an address that is in no buffer, or ran out of stack (`stack_bytes`)"
                .to_owned(),
        }
    }
}
