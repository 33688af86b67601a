//! What a probed module carries, so that it can be counted without its sources.

use branchstat_base::{Error, Result, invalid};
use branchstat_ptx::resident::Layout;
use branchstat_source::TranslationUnit;
use miniz_oxide::{deflate, inflate};
use serde::{Deserialize, Serialize};

/// The options that change arithmetic, other than `-fmad`, which the unit records itself.
const NUMERICAL: [&str; 4] = ["-use_fast_math", "-ftz", "-prec-div", "-prec-sqrt"];

#[derive(Serialize, Deserialize)]
pub(crate) struct Description {
    pub made: Making,
    pub unit: TranslationUnit,
    pub layout: Layout,
}

/// How a module was made.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Making {
    pub compiler: String,
    /// The compiler's options that can change a count.
    pub options: Vec<String>,
    /// Whether its probes count divergent warps, and keep witnesses at every site.
    pub is_detailed: bool,
}

impl Description {
    pub fn encode(&self) -> Result<Vec<u8>> {
        let json = serde_json::to_vec(self).map_err(Error::other)?;
        Ok(deflate::compress_to_vec(&json, 3))
    }

    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let json = inflate::decompress_to_vec(bytes).unwrap_or_default();
        let mut description: Self = serde_json::from_slice(&json).map_err(|_| {
            invalid!(
                "the program's table of sites is unreadable; build it again with this \
                 `branchstat nvcc`, after removing its old object files"
            )
        })?;
        let is_numerical = |option: &&String| NUMERICAL.iter().any(|it| option.starts_with(it));
        let numerical = description.made.options.iter().filter(is_numerical);
        description.unit.compiled_with.options = numerical.cloned().collect();
        Ok(description)
    }
}
