//! A user's own CUDA program: built through [`Nvcc`], and repeated as an [`Executable`].
//!
//! The build puts a recorder (`kernels/include/branchstat/program`) and a table of sites into each
//! object file. The recorder sleeps unless `exec` started the program, and then reports to it.

mod exec;
mod nvcc;
mod site_table;

pub use exec::Executable;
pub use nvcc::Nvcc;
