//! The shape of a launch.

use serde::{Deserialize, Serialize};

const DEFAULT_BLOCK: u64 = 256;
const MAX_GRID: [u64; 3] = [(1 << 31) - 1, 65_535, 65_535];
const MAX_BLOCK: [u64; 3] = [1024, 1024, 64];

/// A size in one to three dimensions: an integer, or an array of two or three.
#[derive(Clone, Copy, Debug)]
pub struct Dim([i128; 3]);

/// A bare number converts to [`Shape::threads`], and a pair to [`Shape::grid`].
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    extent: Extent,
    block: Option<Dim>,
    shared_bytes: usize,
}

#[derive(Clone, Copy, Debug)]
enum Extent {
    Threads(Dim),
    Blocks(Dim),
}

/// A shape that has been checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Geometry {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
}

/// What one kernel allows on one device.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Limits {
    pub block_threads: u32,
    pub shared_bytes: u32,
}

impl Shape {
    /// At least this many threads. They are rounded up to whole blocks, of 256 unless
    /// [`block`](Self::block) says otherwise, so the kernel should guard its index. Fewer than 256
    /// make one block of just that size.
    pub fn threads(threads: impl Into<Dim>) -> Self {
        Self {
            extent: Extent::Threads(threads.into()),
            block: None,
            shared_bytes: 0,
        }
    }

    /// The shape of `kernel<<<grid, block>>>`.
    pub fn grid(grid: impl Into<Dim>, block: impl Into<Dim>) -> Self {
        Self {
            extent: Extent::Blocks(grid.into()),
            block: Some(block.into()),
            shared_bytes: 0,
        }
    }

    /// Sets the threads of each block.
    pub fn block(mut self, block: impl Into<Dim>) -> Self {
        self.block = Some(block.into());
        self
    }

    /// Sets the size of each block's `extern __shared__` memory.
    pub fn shared_bytes(mut self, bytes: usize) -> Self {
        self.shared_bytes = bytes;
        self
    }

    pub(crate) fn check(&self, limits: Limits) -> Result<Geometry, String> {
        let (grid, block) = match self.extent {
            Extent::Blocks(grid) => (grid, self.block.unwrap_or(Dim([1; 3]))),
            Extent::Threads(threads) => {
                let threads = threads.within([u64::MAX; 3], "the number of threads")?;
                let widest = threads[0].min(DEFAULT_BLOCK).into();
                let block = self.block.unwrap_or(Dim([widest, 1, 1]));
                let sizes = block.within(MAX_BLOCK, "the block")?;
                let grid = [0, 1, 2].map(|axis| threads[axis].div_ceil(sizes[axis]).into());
                (Dim(grid), block)
            }
        };
        let block = block.within(MAX_BLOCK, "the block")?;
        let grid = grid.within(MAX_GRID, "the grid")?;

        let (threads, most) = (block.iter().product::<u64>(), limits.block_threads);
        if threads > u64::from(most) {
            return Err(format!(
                "a block of {threads} threads is over its limit of {most}; use smaller blocks"
            ));
        }
        let (bytes, most) = (self.shared_bytes, limits.shared_bytes);
        if bytes > most as usize {
            return Err(format!(
                "{bytes} bytes of shared memory are over its limit of {most}"
            ));
        }
        Ok(Geometry {
            grid: grid.map(|size| size as u32),
            block: block.map(|size| size as u32),
            shared_bytes: bytes as u32,
        })
    }
}

impl Dim {
    fn within(self, limits: [u64; 3], what: &str) -> Result<[u64; 3], String> {
        for ((size, limit), axis) in self.0.into_iter().zip(limits).zip(['x', 'y', 'z']) {
            if size < 1 {
                return Err(format!(
                    "{what} is {size} along {axis}, and must be at least 1"
                ));
            }
            if size > i128::from(limit) {
                return Err(format!(
                    "{what} is {size} along {axis}, over the limit of {limit}"
                ));
            }
        }
        Ok(self.0.map(|size| size as u64))
    }
}

impl Geometry {
    pub fn block_threads(&self) -> u32 {
        self.block.iter().product()
    }

    pub fn threads(&self) -> u64 {
        self.blocks().saturating_mul(self.block_threads().into())
    }

    pub fn blocks(&self) -> u64 {
        self.grid.iter().map(|&size| u64::from(size)).product()
    }
}

macro_rules! sizes {
    ($($integer:ty),*) => {$(
        impl From<$integer> for Dim {
            fn from(x: $integer) -> Self {
                [x, 1, 1].into()
            }
        }

        impl From<[$integer; 2]> for Dim {
            fn from([x, y]: [$integer; 2]) -> Self {
                [x, y, 1].into()
            }
        }

        impl From<[$integer; 3]> for Dim {
            fn from(sizes: [$integer; 3]) -> Self {
                Self(sizes.map(|size| size as i128))
            }
        }

        impl From<$integer> for Shape {
            fn from(threads: $integer) -> Self {
                Self::threads(threads)
            }
        }
    )*};
}
sizes!(i32, i64, u32, u64, usize);

impl<Grid: Into<Dim>, Block: Into<Dim>> From<(Grid, Block)> for Shape {
    fn from((grid, block): (Grid, Block)) -> Self {
        Self::grid(grid, block)
    }
}
