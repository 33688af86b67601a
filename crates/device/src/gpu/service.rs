//! The back end's own kernels, from `branchstat/service.cu`.

use branchstat_base::Result;
use bytemuck::{Pod, Zeroable};

use super::compiler::{Compiler, ImageKind};
use super::driver::{CudaFunction, CudaModule, Driver, Scratch};
use crate::api::shape::Geometry;
use crate::backend::{Fill, MAX_OVERLAP, Region};

const SOURCE: &str = include_str!("../../include/branchstat/service.cu");
const BLOCK: u32 = 256;

/// Counters in stripes, and where their sums go. Mirrors `Stripes` in `service.cu`.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub(super) struct Stripes {
    pub words: u64,
    pub sums: u64,
    pub count: u32,
    /// The words from one stripe to the next, and how many of them are counters.
    pub stride: u32,
    pub used: u32,
    pub padding: u32,
}

/// Mirrors an item of `Transfers` in `service.cu`: to, from, and the bytes.
type Transfer = [u64; 3];

pub(super) struct Service {
    gather: CudaFunction,
    transfer: CudaFunction,
    /// What a kernel is to read, on its way from the host.
    staging: Scratch,
    _module: CudaModule,
}

impl Service {
    pub fn load(driver: &Driver, compiler: &Compiler) -> Result<Self> {
        let image = compiler.compile_own(SOURCE, ImageKind::MachineCode(None))?;
        let module = driver.load(&image.code)?;
        Ok(Self {
            gather: driver.function(&module, "gather", vec![0])?,
            transfer: driver.function(&module, "transfer", vec![0])?,
            staging: Scratch::new(driver),
            _module: module,
        })
    }

    /// Adds each set of stripes to its sums, and clears it.
    pub fn gather(&mut self, driver: &Driver, sets: &[Stripes]) -> Result<()> {
        if sets.is_empty() {
            return Ok(());
        }
        let staged = self.stage(driver, bytemuck::cast_slice(sets))?;
        // SAFETY: the kernel takes the address of one set for each block.
        unsafe { driver.launch(&self.gather, blocks(sets.len(), 1), &[staged]) }
    }

    /// One launch and one upload serve however many fills there are.
    pub fn fill(&mut self, driver: &Driver, fills: &[(Region, Fill)]) -> Result<()> {
        match *fills {
            [] => return Ok(()),
            [(region, fill)] => return driver.fill(region, fill),
            _ => {}
        }
        let mut uploads = Vec::new();
        for (_, fill) in fills {
            if let Fill::Bytes(bytes) = fill {
                uploads.extend_from_slice(bytes);
                uploads.resize(uploads.len().next_multiple_of(16), 0);
            }
        }
        let mut staged = self.stage(driver, &uploads)?;
        let mut transfers = [Transfer::default(); MAX_OVERLAP];
        for (transfer, &(to, fill)) in transfers.iter_mut().zip(fills) {
            let bytes = to.bytes as u64;
            let from = match fill {
                Fill::Zeros => 0,
                Fill::CopyOf(from) => from.address,
                Fill::Bytes(_) => {
                    let next = staged + bytes.next_multiple_of(16);
                    std::mem::replace(&mut staged, next)
                }
            };
            *transfer = [to.address, from, bytes];
        }
        let largest = fills.iter().map(|(to, _)| to.bytes).max().unwrap_or(0);
        let geometry = blocks(largest.div_ceil(32 << 10).max(1), fills.len());
        // SAFETY: the kernel takes this table, with a transfer for each row of blocks.
        unsafe { driver.launch(&self.transfer, geometry, transfers.as_flattened()) }
    }

    fn stage(&mut self, driver: &Driver, bytes: &[u8]) -> Result<u64> {
        let region = self.staging.first(driver, bytes.len())?;
        driver.fill(region, Fill::Bytes(bytes))?;
        Ok(region.address)
    }
}

fn blocks(columns: usize, rows: usize) -> Geometry {
    Geometry {
        grid: [columns as u32, rows as u32, 1],
        block: [BLOCK, 1, 1],
        shared_bytes: 0,
    }
}
