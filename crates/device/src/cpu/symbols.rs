//! A module's variables, found in its library's symbol table so that static ones are among them.

use std::sync::LazyLock;

use object::{Object, ObjectSection, ObjectSegment, ObjectSymbol};
use regex::Regex;

use super::scheduler::SharedSpan;
use crate::backend::Region;

/// `shared_origin` in `cpu/shared.h`.
const SHARED_ORIGIN: &str = "_ZN10branchstat3cpu13shared_originE";
/// `branchstat_heap` in `branchstat/heap.cuh`.
const HEAP: &str = "_ZN10branchstat3cpu15branchstat_heapE";

pub(super) struct Symbols {
    /// Where the library is loaded.
    pub base: u64,
    /// The user's writable variables.
    pub variables: Vec<(String, Region)>,
    pub shared: Vec<SharedSpan>,
    /// All of its code and data.
    pub image: Region,
    /// The allocator's variable, if the library uses the heap.
    pub heap: Option<Region>,
}

impl Symbols {
    /// The library is loaded, with its symbol `anchor` at this address.
    pub fn of(bytes: &[u8], anchor: &str, address: u64) -> object::Result<Self> {
        let file = object::File::parse(bytes)?;
        let offset_of = |name| {
            let symbol = file.symbol_by_name(name);
            symbol.expect("the back end's headers define it").address()
        };
        let (base, origin) = (address - offset_of(anchor), offset_of(SHARED_ORIGIN));

        let (mut variables, mut shared) = (Vec::new(), Vec::new());
        for symbol in file.symbols().filter(|symbol| symbol.size() > 0) {
            let name = symbol.name()?;
            let Some(section) = symbol.section_index().filter(|_| !is_of_runtime(name)) else {
                continue;
            };
            match file.section_by_index(section)?.name()? {
                ".data" | ".bss" | ".ldata" | ".lbss" => {
                    let (address, bytes) = (base + symbol.address(), symbol.size() as usize);
                    variables.push((name.to_owned(), Region { address, bytes }));
                }
                ".tdata" | ".tbss" => shared.push(SharedSpan {
                    offset: symbol.address() as i64 - origin as i64,
                    bytes: symbol.size(),
                }),
                _ => {}
            }
        }
        let ends = file.segments().map(|own| own.address() + own.size());
        let region = |offset, bytes: u64| Region {
            address: base + offset,
            bytes: bytes as usize,
        };
        Ok(Self {
            image: region(0, ends.max().unwrap_or(0)),
            heap: file
                .symbol_by_name(HEAP)
                .map(|own| region(own.address(), own.size())),
            base,
            variables,
            shared,
        })
    }
}

/// Whether a variable belongs to the C++ runtime, or to the namespace `branchstat::cpu`. That
/// includes a static one in a function there, and the guard of either.
fn is_of_runtime(name: &str) -> bool {
    static RUNTIME: LazyLock<Regex> = LazyLock::new(|| {
        let ours = r"_Z(?:GV)?Z*N[VK]*10branchstat3cpu";
        let toolchain = r"completed\.\d+$|DW\.ref\.|_ZStL8__ioinit$|__dso_handle$";
        Regex::new(&format!("^(?:{ours}|{toolchain})")).expect("a valid pattern")
    });
    RUNTIME.is_match(name)
}
