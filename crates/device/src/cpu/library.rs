//! A compiled module, loaded into this process.

use std::fs;
use std::sync::Arc;

use branchstat_base::error::AtPath;
use branchstat_base::settings::temp_dir;
use branchstat_base::{Error, Result};
use branchstat_source::signature::{Access, Layout, VariableType};
use branchstat_source::{Environment, TranslationUnit};

use super::LIMITS;
use super::call_path::CallPaths;
use super::scheduler::{Enter, SharedSpan};
use super::symbols::Symbols;
use crate::backend::{Build, Region};
use crate::protocol::{Interface, Prototype};

const LIST_PROBES: &str = "branchstat_probes";

/// Mirrors `Probe` in `cpu/counters.h`.
#[repr(C)]
struct Probe {
    next: *const Probe,
    words: *const u64,
    word_count: usize,
    drain: Drain,
}

type Drain = unsafe extern "C" fn(totals: *mut u64);

pub(crate) struct Library {
    pub(super) kernels: Vec<(String, Enter)>,
    drains: Vec<Drain>,
    pub(super) shared: Vec<SharedSpan>,
    pub(super) call_paths: CallPaths,
    /// Whether a size of stack was asked for.
    pub(super) has_deep_stack: bool,
    /// All of its code and data.
    pub image: Region,
    _loaded: libloading::Library,
}

impl Library {
    pub fn load(
        bytes: &[u8],
        environment: Environment,
        unit: &TranslationUnit,
        names: &[String],
    ) -> Result<Build<Arc<Self>>> {
        // The loader shares a file that it has seen before, and each module needs its own variables.
        let file = tempfile::Builder::new()
            .prefix("branchstat-")
            .suffix(".so")
            .tempfile_in(temp_dir());
        let file = file.at("create a file in", &temp_dir())?;
        fs::write(file.path(), bytes).at("write", file.path())?;
        // SAFETY: the library is the user's own code, which they asked to run.
        let loaded = unsafe { libloading::Library::new(file.path()) };
        let loaded = loaded.map_err(anyhow::Error::new);
        let loaded = loaded.map_err(Error::other).at("load", file.path())?;

        // SAFETY: `cpu/counters.h` defines the function with this type.
        let list: unsafe extern "C" fn() -> *const Probe = unsafe { symbol(&loaded, LIST_PROBES)? };
        let (mut probe_ids, mut drains) = (Vec::new(), Vec::new());
        // SAFETY: the list and its words are static data, complete once the library has loaded.
        unsafe {
            for probe in std::iter::successors(list().as_ref(), |probe| probe.next.as_ref()) {
                probe_ids.push(std::slice::from_raw_parts(probe.words, probe.word_count).to_vec());
                drains.push(probe.drain);
            }
        }

        let symbols = Symbols::of(bytes, LIST_PROBES, list as usize as u64);
        let symbols = symbols.map_err(Error::other)?;
        let (declared, named): (_, Vec<_>) = named_variables(&loaded, unit)?.into_iter().unzip();
        // The host compiler has no constant memory, so only the source tells what is in it.
        let declarations = unit.declarations();
        let is_constant = |address| {
            let mut named = unit.variables.iter().zip(&named);
            named.any(|(name, region)| {
                region.address == address && declarations.is_constant_memory(name)
            })
        };
        let has_variables = !symbols
            .variables
            .iter()
            .all(|(_, at)| is_constant(at.address));
        let heap_bytes = symbols.heap.map(|_| unit.heap_bytes()).transpose()?;

        let (mut kernels, mut prototypes) = (Vec::new(), Vec::new());
        for (number, name) in names.iter().enumerate() {
            // SAFETY: `BRANCHSTAT_EXPORT` defines an `Enter` and a description.
            let (enter, words) = unsafe {
                (
                    symbol(&loaded, &format!("branchstat_enter_{number}"))?,
                    description(&loaded, &format!("branchstat_signature_{number}"))?,
                )
            };
            kernels.push((name.clone(), enter));
            let parameters = Layout::decode_all(words);
            prototypes.push(Prototype {
                access: Access::by_types(&parameters, has_variables || heap_bytes.is_some()),
                heap_bytes,
                parameters,
                limits: LIMITS,
                registers: None,
                declines: Default::default(),
            });
        }

        let library = Self {
            kernels,
            drains,
            shared: symbols.shared,
            image: symbols.image,
            call_paths: CallPaths::new(bytes, symbols.base),
            has_deep_stack: unit.stack_bytes().is_some(),
            _loaded: loaded,
        };
        // Static initialisers may have passed through a probe.
        library.drain_counts(&mut vec![0; 2 * probe_ids.len()]);
        Ok(Build {
            code: Arc::new(library),
            interface: Interface {
                warnings: Vec::new(),
                environment,
                kernels: prototypes,
                probe_ids,
                variables: declared,
                has_variables,
            },
            variables: symbols.variables,
            named,
            memory: vec![symbols.image],
            heap: symbols.heap,
        })
    }

    pub fn probe_count(&self) -> usize {
        self.drains.len()
    }

    /// Moves the calling thread's counts into `totals`, which has two words for each probe.
    pub fn drain_counts(&self, totals: &mut [u64]) {
        for (drain, pair) in self.drains.iter().zip(totals.chunks_exact_mut(2)) {
            // SAFETY: it writes two words, and the library is still loaded.
            unsafe { drain(pair.as_mut_ptr()) };
        }
    }
}

/// # Safety
///
/// `T` must be the type of the symbol's address, and must not outlive the library.
unsafe fn symbol<T: Copy>(library: &libloading::Library, name: &str) -> Result<T> {
    // SAFETY: left to the caller.
    let symbol = unsafe { library.get::<T>(name) };
    symbol.map(|symbol| *symbol).map_err(Error::other)
}

/// # Safety
///
/// The symbol must be a `Description` from `branchstat/signature.h`.
unsafe fn description<'a>(library: &'a libloading::Library, name: &str) -> Result<&'a [u64]> {
    // SAFETY: it is a count followed by as many words.
    unsafe {
        let count: *const u64 = symbol(library, name)?;
        Ok(std::slice::from_raw_parts(count.add(1), *count as usize))
    }
}

fn named_variables(
    library: &libloading::Library,
    unit: &TranslationUnit,
) -> Result<Vec<(VariableType, Region)>> {
    let variables = (0..unit.variables.len()).map(|number| {
        // SAFETY: the main file defines a description and an address for each variable.
        let (words, address) = unsafe {
            (
                description(library, &format!("branchstat_type_{number}"))?,
                *symbol::<*const u64>(library, &format!("branchstat_variable_{number}"))?,
            )
        };
        let declared = VariableType::decode(words).ok_or("a variable has no description")?;
        let bytes = declared.layout.size;
        Ok((declared, Region { address, bytes }))
    });
    variables.collect()
}
