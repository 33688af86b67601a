//! A compiled program, loaded into this process.

use std::fs;

use branchstat_base::error::AtPath;
use branchstat_base::settings::temp_dir;
use branchstat_base::{Error, Result};
use branchstat_source::TranslationUnit;
use branchstat_source::signature::Access;
use branchstat_source::signature::{Layout, VariableType};

use super::LIMITS;
use super::call_path::CallPaths;
use super::compiler::Built;
use super::scheduler::{Enter, Kernel, SharedSpan};
use super::symbols::Symbols;
use crate::backend::{Build, Region};
use crate::protocol::{Interface, Prototype};

const LIST_PLACES: &str = "branchstat_places";

/// Mirrors `Place` in `cpu/counters.h`.
#[repr(C)]
struct Place {
    next: *const Place,
    words: *const u64,
    word_count: usize,
    drain: Drain,
}

type Drain = unsafe extern "C" fn(totals: *mut u64);

pub(crate) struct Library {
    kernels: Vec<(String, Enter)>,
    drains: Vec<Drain>,
    shared: Vec<SharedSpan>,
    call_paths: CallPaths,
    has_deep_stack: bool,
    _loaded: libloading::Library,
}

impl Library {
    pub fn load(built: &Built, unit: &TranslationUnit, names: &[String]) -> Result<Build<Self>> {
        let Built { bytes, environment } = built;
        // The loader shares a file that it has seen before, and each module needs its own variables.
        let file = tempfile::Builder::new()
            .prefix("branchstat-")
            .suffix(".so")
            .tempfile_in(temp_dir());
        let file = file.at("create a file in", &temp_dir())?;
        fs::write(file.path(), bytes).at("write", file.path())?;
        // SAFETY: the library is the user's own program, which they asked to run.
        let loaded = unsafe { libloading::Library::new(file.path()) };
        let loaded = loaded
            .map_err(anyhow::Error::new)
            .map_err(Error::other)
            .at("load", file.path())?;

        // SAFETY: `cpu/counters.h` defines the function with this type.
        let list: unsafe extern "C" fn() -> *const Place = unsafe { symbol(&loaded, LIST_PLACES)? };
        let (mut places, mut drains) = (Vec::new(), Vec::new());
        // SAFETY: the list and its words are static data, complete once the library has loaded.
        unsafe {
            for place in std::iter::successors(list().as_ref(), |place| place.next.as_ref()) {
                places.push(std::slice::from_raw_parts(place.words, place.word_count).to_vec());
                drains.push(place.drain);
            }
        }

        let symbols = Symbols::of(bytes, LIST_PLACES, list as usize as u64);
        let Symbols {
            base,
            variables,
            shared,
            image,
            heap,
        } = symbols.map_err(Error::other)?;
        let (declared, named): (_, Vec<_>) = named_variables(&loaded, unit)?.into_iter().unzip();
        // The host compiler has no constant memory, so only the source tells what is in it.
        let declarations = unit.declarations();
        let is_constant = |address| {
            let mut named = unit.variables.iter().zip(&named);
            named.any(|(name, region)| {
                region.address == address && declarations.is_constant_memory(name)
            })
        };
        let has_variables = variables
            .iter()
            .any(|(_, region)| !is_constant(region.address));
        let heap_bytes = heap.map(|_| unit.heap_bytes()).transpose()?;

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
                access: Access::by_types(&parameters, has_variables || heap.is_some()),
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
            shared,
            call_paths: CallPaths::new(bytes, base),
            has_deep_stack: unit.stack_bytes().is_some(),
            _loaded: loaded,
        };
        // Static initialisers may have passed through a probe.
        library.drain_counts(&mut vec![0; 2 * places.len()]);
        Ok(Build {
            code: library,
            interface: Interface {
                declined: None,
                environment: environment.clone(),
                kernels: prototypes,
                probe_ids: places,
                variables: declared,
                has_variables,
            },
            variables,
            named,
            memory: vec![image],
            heap,
        })
    }

    pub(super) fn kernel(&self, number: usize) -> (&str, Kernel<'_>) {
        let (name, enter) = &self.kernels[number];
        let kernel = Kernel {
            enter: *enter,
            shared: &self.shared,
            call_paths: &self.call_paths,
            has_deep_stack: self.has_deep_stack,
        };
        (name, kernel)
    }

    pub fn place_count(&self) -> usize {
        self.drains.len()
    }

    /// Moves the calling thread's counts into `totals`, which has two words for each place.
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
