//! The library, through its public interface. One binary, because each takes long to link.

mod counting;
mod cuda_library;
mod examples;
mod experiment_files;
mod experiments;
mod mistakes;
mod plots;
mod probe_cost;
mod random_kernels;
mod statistics;
mod storage;
mod support;
mod threads;
