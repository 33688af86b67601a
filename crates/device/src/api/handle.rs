//! The user's handles to what lives on a device: buffers and modules.

use std::fmt;
use std::marker::PhantomData;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, PoisonError};

use branchstat_source::signature::Scalar;

/// Names a buffer or a module. The client chooses it, so that making one needs no answer.
pub(crate) type Id = u64;

/// The ids of dropped handles, which the device frees at its next request. Dropping therefore
/// never needs the device, which an experiment may be holding.
#[derive(Debug, Default)]
pub(crate) struct Released {
    ids: Mutex<Vec<(Id, bool)>>,
    /// Spares the lock, which each run would otherwise take several times for nothing.
    has_any: AtomicBool,
}

impl Released {
    /// An id, and whether it was local to a run.
    pub fn pop(&self) -> Option<(Id, bool)> {
        self.has_any.load(Relaxed).then(|| self.change(Vec::pop))?
    }

    fn change<T>(&self, change: impl FnOnce(&mut Vec<(Id, bool)>) -> T) -> T {
        let mut ids = self.ids.lock().unwrap_or_else(PoisonError::into_inner);
        let outcome = change(&mut ids);
        self.has_any.store(!ids.is_empty(), Relaxed);
        outcome
    }
}

#[derive(Debug)]
pub(crate) struct Handle {
    pub id: Id,
    /// Whether a run made the handle, which is then gone when that run ends.
    pub is_local: bool,
    /// This also tells which device the handle belongs to.
    pub released: Arc<Released>,
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.released
            .change(|ids| ids.push((self.id, self.is_local)));
    }
}

/// A buffer whose element type is known only at run time.
#[derive(Debug)]
pub struct RawBuffer {
    pub(crate) handle: Handle,
    pub element: Scalar,
    pub len: usize,
}

impl RawBuffer {
    pub(crate) fn bytes(&self) -> usize {
        self.len * self.element.bytes()
    }
}

/// An array in device memory, freed when dropped.
///
/// One made by a `Device` is shared by all runs, each of which sees it as it was
/// when the experiment began. One made by a `Sim` lasts for that run.
pub struct Buffer<T> {
    pub(crate) raw: RawBuffer,
    element: PhantomData<T>,
}

impl<T> Buffer<T> {
    pub(crate) fn new(raw: RawBuffer) -> Self {
        Self {
            raw,
            element: PhantomData,
        }
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.raw.len
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.raw.len == 0
    }
}

impl<T> fmt::Debug for Buffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a buffer of {} {}", self.raw.len, self.raw.element)
    }
}

/// A compiled `.cu` file, with its own `__device__` variables.
pub struct Module {
    pub(crate) handle: Handle,
    pub(crate) name: String,
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the module {}", self.name)
    }
}
