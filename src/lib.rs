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
#![warn(missing_docs)]

mod analysis;
mod device;
mod experiment;
mod input;
mod notebook;
mod phrases;
mod plot;
mod program;
mod report;
mod results;

pub use analysis::budget::{Budget, Verdict};
pub use analysis::compare::Comparison;
pub use branchstat_base::error::{Error, ErrorKind, Result};
pub use branchstat_base::settings::cache_dir;
/// How many threads a launch has, and how they are arranged.
///
/// ```
/// # use branchstat::prelude::*;
/// let tiles = Shape::grid([64, 64], [16, 16]);
/// let reduction = Shape::threads(1_000_000).block(128).shared_bytes(128 * 4);
/// ```
///
pub use branchstat_device::Shape;
/// A C++ struct, given field by field.
///
/// ```
/// # use branchstat::prelude::*;
/// let device = Device::cpu()?;
/// let module = device.load(Source::code("
///     struct Scaling { float* values; double factor; };
///     __global__ void scale(Scaling s) { s.values[threadIdx.x] *= s.factor; }"))?;
/// let values = device.upload(&[1f32, 2.])?;
/// let scaling = Struct::new().field("values", &values).field("factor", 3);
/// device.launch(&module, "scale", 2, (scaling,))?;
/// assert_eq!(device.read(&values)?, [3., 6.]);
/// # Ok::<(), Error>(())
/// ```
///
pub use branchstat_device::Struct;
pub use branchstat_device::{
    Arg, Args, Buffer, Declined, DeviceInfo, DeviceKind, Dim, Fallback, FallbackKind, GpuSetup,
    Module,
};
pub use branchstat_source::Environment;
pub use branchstat_source::signature::Element;
pub use device::Device;
pub use experiment::{
    Experiment, ExperimentFile, FinishedRuns, ProbeCost, Replay, Replayed, Sim, Snapshot, Timing,
    Value,
};
pub use indexmap;
pub use notebook::NotebookDisplay;
pub use plot::Figure;
pub use plotters;
pub use polars;
pub use program::{Executable, KernelCost, ProgramCost};
pub use report::text::check::Check;
pub use report::text::printout::Findings;
#[doc(hidden)]
pub use results::write_csv;
pub use results::{Compiled, IfExists, Manifest, Results, Samples, Shard, Table, export};
pub use serde_json;

/// CUDA source, and how to compile it. [`Device::load`] also takes a path.
///
/// ```
/// # use branchstat::prelude::*;
/// let source = Source::code("#include <branchstat.cuh>
///     __global__ void small() { COUNT_IF(\"small\", threadIdx.x < LIMIT); }")
///     .define("LIMIT", 3);
/// let device = Device::cpu()?;
/// let counts = device.launch(&device.load(source)?, "small", 32, ())?;
/// assert_eq!(counts["hits"].u64()?.get(0), Some(3));
/// # Ok::<(), Error>(())
/// ```
pub use branchstat_source::Source;

/// Runs nvcc so that what it builds can be counted as an [`Executable`].
///
/// ```no_run
/// # use branchstat::Nvcc;
/// let status = Nvcc::find()?.run(["-O3", "solver.cu", "-o", "solver"])?;
/// # Ok::<(), branchstat::Error>(())
/// ```
///
pub use branchstat_program::Nvcc;

/// Where to place automatic probes, for [`Source::auto`].
///
/// ```
/// # use branchstat::prelude::*;
/// let source = Source::code("__global__ void roots(float* x) { x[0] = sqrtf(x[0] - 1); }");
/// let device = Device::cpu()?;
/// let module = device.load(source.auto(Auto::all().kinds(["nonfinite"])))?;
/// let counts = device.launch(&module, "roots", 1, &device.zeros::<f32>(1)?)?;
/// assert_eq!(counts["site"].str()?.get(0), Some("code.cu:roots: sqrtf(x[0] - 1)"));
/// assert_eq!(counts["hits"].u64()?.get(0), Some(1));
/// # Ok::<(), Error>(())
/// ```
pub use branchstat_source::Auto;

/// What a notebook needs, with the everyday names of polars.
pub mod prelude {
    pub use polars::df;
    pub use polars::prelude::{
        AnyValue, ChunkAgg, ChunkCompareEq, ChunkCompareIneq, ChunkQuantile, ChunkVar, Column,
        CsvReadOptions, CsvWriter, DataFrame, DataType, IntoColumn, IntoSeries, NamedFrom,
        ParquetReader, ParquetWriter, PolarsError, PolarsResult, QuantileMethod, SerReader,
        SerWriter, Series, SortMultipleOptions, SortOptions, UniqueKeepStrategy,
    };
    #[cfg(feature = "lazy")]
    pub use polars::prelude::{
        DataFrameJoinOps, Expr, IntoLazy, JoinArgs, JoinType, LazyFrame, Literal, NULL, UnionArgs,
        all, col, cols, concat, len, lit, when,
    };

    pub use crate::stats::Precision;
    pub use crate::{
        Arg, Args, Auto, Budget, Buffer, Check, Comparison, Device, DeviceKind, Error, Experiment,
        ExperimentFile, Figure, Findings, FinishedRuns, IfExists, Module, NotebookDisplay,
        Replayed, Results, Shape, Sim, Source, Struct, Table, Verdict,
    };
}

/// Statistics, as pure functions of numbers. `docs/statistics.md` gives the methods.
///
/// The unit is the independent draw, not the visit: the threads of a run share their input, so hits
/// cluster by run. Where runs repeat a sample, add up their counts and pass each sample as one run.
pub mod stats {
    pub use branchstat_stats::{
        ALPHA, Estimate, Interval, MIN_P_VALUE, Precision, RAREST_RUN, RateRatio, RatioStatus,
        Status, Tally, Trend, clopper_pearson, holm, runs_to_meet,
    };
}
