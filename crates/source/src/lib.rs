//! Reads a `.cu` file, and prepares what a compiler is given in its place.
//!
//! 1. `read` follows a [`Source`]'s includes into a [`TranslationUnit`].
//! 2. [`syntax`] makes tokens of its files, and `declarations` a [`DeclarationIndex`] of those.
//! 3. `automatic` chooses the edits that add automatic probes.
//! 4. `device_code` blanks the host code, which leaves [`DeviceCode`].
//! 5. After the compile, `site` decodes each [`ProbeId`] into a [`Site`], and [`signature`] decodes
//!    the types of parameters and variables.
//!
//! ```
//! use branchstat_source::{Auto, DeviceCode, Source, TranslationUnit};
//!
//! let text = "__global__ void roots(float* x) { *x = sqrtf(*x); }\nint main() {}";
//! let unit = TranslationUnit::read(&Source::code(text).auto(Auto::all()))?;
//! assert_eq!(unit.declarations().plain_kernels(), ["roots"]);
//! let (_, compiled) = &DeviceCode::of(&unit, &[])?.files[0];
//! assert!(compiled.contains("BRANCHSTAT_NONFINITE") && !compiled.contains("main"));
//! # Ok::<(), branchstat_base::Error>(())
//! ```

mod automatic;
mod declarations;
mod device_code;
mod mistakes;
mod read;
pub mod signature;
mod site;
pub mod syntax;
mod unit;

pub use automatic::{Auto, Candidate, Context, compile_withdrawing_probes};
pub use declarations::{DeclarationIndex, Effects};
pub use device_code::DeviceCode;
pub use read::{Source, former_hashes, is_known, relative_name, source_hash};
pub use site::{ProbeId, Role, Site, SiteKind, WitnessSlot, fnv1a, probe_id_of_symbol};
pub use syntax::tokens::lex;
pub use unit::{Edit, Environment, TranslationUnit, edited};
