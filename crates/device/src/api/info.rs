//! What results record about a device.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The back end of a device. It prints as `GPU` or `CPU`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DeviceKind {
    /// An NVIDIA GPU.
    Gpu,
    /// The CPU, standing in for a GPU.
    Cpu,
}

impl fmt::Display for DeviceKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Gpu => "GPU",
            Self::Cpu => "CPU",
        })
    }
}

/// Which device ran something, and what compiled for it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// Whether the device is a GPU or the CPU.
    pub kind: DeviceKind,
    /// The card's name, or the number of cores.
    pub name: String,
    /// The compiler and its version.
    pub compiler: String,
    /// The options that the compiler was given.
    pub compiler_options: Vec<String>,
    /// A hash of the headers that branchstat gave the compiler. Older results and those of `exec` have none.
    #[serde(default)]
    pub headers_hash: Option<String>,
}

impl DeviceInfo {
    /// Stands in until a user's program has said which GPU it ran on.
    #[doc(hidden)]
    pub fn unused_gpu() -> Self {
        Self {
            kind: DeviceKind::Gpu,
            name: "none used".to_owned(),
            compiler: String::new(),
            compiler_options: Vec::new(),
            headers_hash: None,
        }
    }
}

impl fmt::Display for DeviceInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the {} ({}, {})", self.kind, self.name, self.compiler)
    }
}
