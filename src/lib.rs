//! Counts how often the rare branches of CUDA kernels are taken, over thousands of simulations.
//!
//! Put a one-line probe in a kernel, run an [`Experiment`] on a [`Device`], and get [`Results`] as
//! polars DataFrames, with intervals that hold when hits cluster by run. Without a GPU the same
//! source runs on the CPU.
//!
//! ```
//! use branchstat::prelude::*;
//!
//! let device = Device::auto()?;
//! let module = device.load(Source::code(r#"
//!     #include <branchstat.cuh>
//!     __global__ void divide(float* out, unsigned seed) {
//!         int remainder = (seed + threadIdx.x) % 1000;
//!         out[threadIdx.x] = COUNT_IF("zero", remainder == 0) ? 0 : 1.f / remainder;
//!     }"#))?;
//! let results = Experiment::new("divide").runs(400).run(&device, |sim| {
//!     let out = sim.zeros::<f32>(250)?;
//!     sim.launch(&module, "divide", 250, (&out, sim.seed()))
//! })?;
//! println!("{results}");
//! assert_eq!(results.summary()?["visits"].u64()?.get(0), Some(400 * 250));
//! # Ok::<(), Error>(())
//! ```

// A variable whose type has no name cannot outlive its notebook cell.
#![warn(unnameable_types)]

mod awake;
#[cfg(target_os = "linux")]
mod cleanup;
mod device;
mod diagnostics;
mod error;
mod experiment;
mod files;
mod number;
mod plot;
#[cfg(target_os = "linux")]
mod program;
mod results;
mod sheet;
mod source;
pub mod stats;

pub use device::{
    Arg, Args, Buffer, Device, DeviceInfo, Dim, Element, GpuSetup, Module, Shape, Struct,
};
pub use error::{Error, ErrorKind, Result};
pub use experiment::{
    Experiment, ExperimentFile, IfExists, ProbeCost, Replay, Replayed, Sim, Snapshot, Timing, Value,
};
pub use files::cache_dir;
pub use indexmap;
pub use plot::{Figure, NotebookDisplay};
pub use plotters;
pub use polars;
#[cfg(target_os = "linux")]
pub use program::{Executable, Nvcc};
pub use results::{
    Budget, Check, Comparison, Compiled, Findings, Manifest, Results, Samples, Shard, Table,
    Verdict, export, write_csv,
};
pub use serde_json;
pub use source::{Auto, Environment, Source};

/// What a notebook needs, with the everyday names of polars.
pub mod prelude {
    pub use polars::df;
    pub use polars::prelude::{
        AnyValue, ChunkAgg, ChunkCompareEq, ChunkCompareIneq, ChunkQuantile, ChunkVar, Column,
        CsvReadOptions, CsvWriter, DataFrame, DataFrameJoinOps, DataType, Expr, IntoColumn,
        IntoLazy, IntoSeries, JoinArgs, JoinType, LazyCsvReader, LazyFileListReader, LazyFrame,
        Literal, NULL, NamedFrom, ParquetReader, ParquetWriter, PlRefPath, PolarsError,
        PolarsResult, QuantileMethod, ScanArgsParquet, SerReader, SerWriter, Series,
        SortMultipleOptions, SortOptions, UnionArgs, UniqueKeepStrategy, all, col, cols, concat,
        len, lit, when,
    };

    pub use crate::stats::Precision;
    pub use crate::{
        Arg, Args, Auto, Budget, Buffer, Check, Comparison, Device, Error, Experiment,
        ExperimentFile, Figure, Findings, IfExists, Module, NotebookDisplay, Replayed, Results,
        Shape, Sim, Source, Struct, Table, Verdict,
    };
}
