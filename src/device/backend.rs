//! What a back end must do. Everything that the two have in common is in the executor.

use std::ffi::c_void;

use super::command::Interface;
use super::shape::Geometry;
use crate::Result;
use crate::source::Program;

/// A range of device memory. Only a back end makes one, and only for memory that it owns.
#[derive(Clone, Copy, Debug)]
pub(super) struct Region {
    pub address: u64,
    pub bytes: usize,
}

/// A compiled and loaded module.
pub(super) struct Build<Code> {
    pub code: Code,
    pub interface: Interface,
    /// The variables that its kernels may change, by symbol.
    pub variables: Vec<(String, Region)>,
}

/// Operations take effect in the order of the calls, though they may return before they have.
pub(super) trait Backend: Send {
    type Code: Send;

    /// Readies the calling thread for the other calls.
    fn attach(&mut self) -> Result<()> {
        Ok(())
    }

    /// Whether an error has left the device unusable.
    fn is_lost(&self) -> bool {
        false
    }

    fn compile(&mut self, program: &Program, kernels: &[String]) -> Result<Build<Self::Code>>;

    fn allocate(&mut self, bytes: usize) -> Result<Region>;
    fn free(&mut self, region: Region);
    fn zero(&mut self, region: Region) -> Result<()>;
    /// `bytes` is as long as the region.
    fn write(&mut self, region: Region, bytes: &[u8]) -> Result<()>;
    fn read(&mut self, region: Region) -> Result<Vec<u8>>;
    /// The regions are of one size and do not overlap.
    fn copy(&mut self, from: Region, to: Region) -> Result<()>;

    /// `arguments` points to a value for each of the kernel's parameters.
    fn launch(
        &mut self,
        code: &Self::Code,
        kernel: usize,
        geometry: Geometry,
        arguments: &[*const c_void],
        slot: usize,
    ) -> Result<()>;

    /// The first `words` of the slots, which are then cleared.
    fn collect(&mut self, words: usize) -> Result<Vec<u64>>;
}
