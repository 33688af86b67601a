//! The library, through its public interface. One binary, because each takes long to link.

mod automatic;
mod budgets;
mod classic;
mod comparing;
mod counting;
mod cuda_library;
mod examples;
mod experiment_files;
mod experiments;
mod grouping;
mod importing;
mod merging;
mod mistakes;
mod plots;
mod precision;
mod probe_cost;
mod random_kernels;
mod real_files;
mod replays;
mod simulations;
mod statistics;
mod storage;
mod structs;
mod support;
mod threads;
mod witnesses;
