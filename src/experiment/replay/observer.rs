//! Looks at a replay's buffers around each launch.

use std::fmt;
use std::path::Path;

use branchstat_base::error::listed;
use branchstat_base::invalid;
use branchstat_source::signature::Scalar;
use indexmap::IndexMap;
use polars::prelude::{Column, DataFrame};

use crate::{Arg, Module, Result, Shape, Sim};

pub(crate) struct Observer {
    /// For each kernel and buffer, a hash of what every launch left in it, if that is wanted.
    pub(super) written: Option<IndexMap<(String, String), blake3::Hasher>>,
    /// Whether a snapshot is still wanted, and at which site if not any.
    snapshot_at: Option<Option<String>>,
    pub(super) snapshot: Option<Snapshot>,
    launches: u64,
}

/// The buffers that one launch was given, as they were before it.
#[derive(Clone)]
#[non_exhaustive]
pub struct Snapshot {
    /// The kernel's name.
    pub kernel: String,
    /// How many launches the run had made before this one.
    pub launch: u64,
    /// The step that it belonged to.
    pub step: u32,
    /// A column for each buffer, named as the kernel's parameter is.
    pub buffers: Vec<Column>,
}

impl Observer {
    pub(super) fn new(compares_buffers: bool, snapshot_at: Option<Option<String>>) -> Self {
        Self {
            written: compares_buffers.then(IndexMap::new),
            snapshot_at,
            snapshot: None,
            launches: 0,
        }
    }

    pub fn launch(
        &mut self,
        sim: &Sim,
        module: &Module,
        name: &str,
        shape: Shape,
        args: &[Arg],
    ) -> Result<()> {
        let kernel = sim.client.borrow_mut().kernel(module, name)?;
        let buffers = kernel.buffers(args, Some(sim.seed));
        let read = |buffer| sim.client.borrow_mut().read_bytes(buffer);
        let launch = self.launches;
        self.launches += 1;

        if let Some(site) = &self.snapshot_at {
            let columns = buffers.iter().map(|given| {
                read(given.buffer).map(|bytes| column(given.buffer.element, &given.name, &bytes))
            });
            let before = Snapshot {
                kernel: kernel.name.clone(),
                launch,
                step: sim.step(),
                buffers: columns.collect::<Result<_>>()?,
            };
            let hits = || sim.collector.borrow().hits_of(sim.run, site.as_deref());
            sim.wait()?;
            let earlier_hits = hits();
            sim.queue(module, name, shape, args)?;
            let outcome = sim.wait();
            if outcome.is_err() || hits() > earlier_hits {
                (self.snapshot, self.snapshot_at) = (Some(before), None);
            }
            outcome?;
        } else {
            sim.queue(module, name, shape, args)?;
        }

        if let Some(written) = &mut self.written {
            for given in buffers.iter().filter(|given| given.may_write) {
                let hash = written.entry((kernel.name.clone(), given.name.clone()));
                hash.or_default().update(&read(given.buffer)?);
            }
        }
        Ok(())
    }
}

impl Snapshot {
    /// One buffer, as a table with one column.
    pub fn buffer(&self, name: &str) -> Result<DataFrame> {
        let column = self.buffers.iter().find(|column| column.name() == name);
        let (kernel, known) = (&self.kernel, self.names());
        let unknown = || invalid!("`{kernel}` was given no buffer `{name}`. Its buffers: {known}");
        Ok(column.ok_or_else(unknown)?.clone().into_frame())
    }

    /// Writes each buffer to `NAME.parquet` in a folder, from where an experiment file can read it.
    pub fn save(&self, folder: impl AsRef<Path>) -> Result<()> {
        self.buffers.iter().try_for_each(|column| {
            let file = folder.as_ref().join(format!("{}.parquet", column.name()));
            crate::export(&column.clone().into_frame(), file)
        })
    }

    fn names(&self) -> String {
        listed(self.buffers.iter().map(Column::name))
    }
}

impl fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (launch, kernel, step) = (self.launch, &self.kernel, self.step);
        write!(
            f,
            "the buffers before launch {launch} (`{kernel}`, step {step}): {}",
            self.names()
        )
    }
}

/// The values in these bytes. Narrow integers are widened to 32 bits.
fn column(scalar: Scalar, name: &str, bytes: &[u8]) -> Column {
    fn values<T: bytemuck::Pod, Wide: From<T>>(bytes: &[u8]) -> Vec<Wide> {
        bytemuck::pod_collect_to_vec::<u8, T>(bytes)
            .into_iter()
            .map(Wide::from)
            .collect()
    }
    let name = name.into();
    match scalar {
        Scalar::I8 => Column::new(name, values::<i8, i32>(bytes)),
        Scalar::I16 => Column::new(name, values::<i16, i32>(bytes)),
        Scalar::I32 => Column::new(name, values::<i32, i32>(bytes)),
        Scalar::I64 => Column::new(name, values::<i64, i64>(bytes)),
        Scalar::Bool | Scalar::U8 => Column::new(name, values::<u8, u32>(bytes)),
        Scalar::U16 => Column::new(name, values::<u16, u32>(bytes)),
        Scalar::U32 => Column::new(name, values::<u32, u32>(bytes)),
        Scalar::U64 => Column::new(name, values::<u64, u64>(bytes)),
        Scalar::F32 => Column::new(name, values::<f32, f32>(bytes)),
        Scalar::F64 => Column::new(name, values::<f64, f64>(bytes)),
    }
}
