//! Where in the source a running thread is, through all its calls, for `cpu/call_path.h`.
//!
//! Return addresses alone would not do, since the compiler copies code and inlines calls. Its
//! debugging information leads from each copy back to the one position in the source.

use std::collections::{HashMap, HashSet};
use std::sync::Mutex;

use addr2line::{Context, gimli};
use object::{Object, ObjectSection};

use super::preprocessed::{PIECE, Preprocessed};

/// Whether the code names anything of the back end's headers that leads to `call_path()`.
pub(super) fn is_needed_by(code: &Preprocessed) -> bool {
    let mut tokens = code.tokens.iter();
    tokens.any(|token| matches!(token.text, "__activemask" | "WarpCounter"))
}

/// The options that make the compiler keep every frame, and merge no two calls.
pub(super) fn options(is_clang: bool) -> impl Iterator<Item = &'static str> {
    let common = "-g1 -fno-omit-frame-pointer -fno-optimize-sibling-calls";
    let own = match is_clang {
        true => {
            "-mllvm -enable-tail-merge=false -mllvm -simplifycfg-sink-common=false \
             -mllvm -simplifycfg-hoist-common=false"
        }
        false => "-fno-crossjumping -fno-tree-tail-merge -fno-ipa-icf -fno-partial-inlining",
    };
    common.split(' ').chain(own.split(' '))
}

/// The header whose loops call a kernel. Threads that it began in different ways still meet.
const LAUNCHER: &str = "branchstat_launcher";

/// What a frame pointer points to.
#[repr(C)]
pub(super) struct Frame {
    caller: *const Frame,
    return_address: u64,
}

/// A position in the source, or `None` for one in the launcher.
type Position = Option<u64>;

pub(super) struct CallPaths {
    /// The library's file, and the address at which it is loaded.
    bytes: Vec<u8>,
    base: u64,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    /// The calls that are under way at each return address, innermost first.
    positions: HashMap<u64, Vec<Position>>,
    paths: HashSet<Box<[u64]>>,
}

impl CallPaths {
    pub fn new(bytes: &[u8], base: u64) -> Self {
        let (bytes, known) = (bytes.to_vec(), Mutex::default());
        Self { bytes, base, known }
    }

    /// Gives a `CallPath` of `cpu/scheduler.h`, which lives as long as `self`.
    ///
    /// # Safety
    ///
    /// `innermost` must begin a chain of frames that ends at a null pointer.
    pub unsafe extern "C" fn find(&self, innermost: &Frame) -> *const u64 {
        // SAFETY: left to the caller.
        let frames = std::iter::successors(Some(innermost), |f| unsafe { f.caller.as_ref() });
        let known = &mut *self.known.lock().expect("no holder panics");
        let mut positions = Vec::new();
        for frame in frames.filter(|frame| !frame.caller.is_null()) {
            let call = frame.return_address.wrapping_sub(self.base + 1);
            let found = known.positions.entry(call);
            // With no source, the address itself tells calls apart.
            positions.extend_from_slice(
                found.or_insert_with(|| self.positions_at(call).unwrap_or(vec![Some(call)])),
            );
        }
        let mut path: Vec<_> = positions.into_iter().map_while(|at| at).collect();
        path.reverse();
        path.push(0);
        if !known.paths.contains(&path[..]) {
            known.paths.insert(path.as_slice().into());
        }
        known.paths.get(&path[..]).expect("it is there").as_ptr()
    }

    fn positions_at(&self, address: u64) -> Option<Vec<Position>> {
        let file = object::File::parse(&*self.bytes).ok()?;
        let section = |id: gimli::SectionId| {
            let data = file.section_by_name(id.name()).map(|found| found.data());
            let data = data.transpose()?.unwrap_or_default();
            object::Result::Ok(gimli::EndianSlice::new(data, gimli::NativeEndian))
        };
        let context = Context::from_dwarf(gimli::Dwarf::load(section).ok()?).ok()?;
        let mut frames = context.find_frames(address).skip_all_loads().ok()?;
        let mut positions = Vec::new();
        while let Some(frame) = frames.next().ok()? {
            let location = frame.location?;
            let (line, piece) = (location.line? % PIECE, location.line? / PIECE);
            let column = location.column.unwrap_or(0);
            let position = u64::from(line) << 32 | u64::from(piece) << 24 | u64::from(column);
            let is_launcher = location.file.is_some_and(|file| file.ends_with(LAUNCHER));
            positions.push(Some(position).filter(|_| !is_launcher));
        }
        Some(positions).filter(|positions| !positions.is_empty())
    }
}
