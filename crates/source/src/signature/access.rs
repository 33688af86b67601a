//! What a kernel may do with the pointers that it is given.

use serde::{Deserialize, Serialize};

use super::Layout;

/// A kernel's effects beyond what its types say. An argument is named by its word in the launch.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Access {
    /// The arguments that the kernel may write through, `const` or not.
    pub written: Vec<usize>,
    /// The arguments whose addresses the kernel may store in memory.
    pub stored: Vec<usize>,
    /// The pointers in `__constant__` variables that the kernel may write through, as variable and offset.
    pub written_constants: Vec<(usize, usize)>,
    /// Whether the kernel may write through any other address, such as one that it has loaded.
    pub writes_through_stored: bool,
}

impl Access {
    /// The worst case, for code that cannot be analysed.
    pub fn unknown(parameters: &[Layout]) -> Self {
        let words = Vec::from_iter(0..parameters.iter().map(Layout::words).sum());
        Self {
            written: words.clone(),
            stored: words,
            written_constants: Vec::new(),
            writes_through_stored: true,
        }
    }

    /// For a back end that catches writes as they happen. A kernel may store its arguments'
    /// addresses if it can write to something whose type could hold one.
    pub fn by_types(parameters: &[Layout], has_other_memory: bool) -> Self {
        use super::Scalar::{I8, I64, U8, U64};
        let mut targets = parameters.iter().flat_map(Layout::pointers);
        let has_room = targets
            .any(|(_, to)| !to.is_const && matches!(to.scalar, None | Some(I8 | U8 | I64 | U64)));
        match has_room || has_other_memory {
            true => Self {
                stored: Self::unknown(parameters).stored,
                ..Self::default()
            },
            false => Self::default(),
        }
    }
}
