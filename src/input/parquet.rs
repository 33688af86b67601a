//! Decodes one Parquet file, which any tool may have written and anything may have damaged.

use std::cell::Cell;
use std::fs::File;
use std::io::{Cursor, Read, Seek, SeekFrom};
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::sync::Once;

use branchstat_base::error::AtPath;
use branchstat_base::invalid;
use polars::prelude::*;
use polars_parquet::parquet::page::CompressedPage;
use polars_parquet::read::{
    BasicDecompressor, PageReader, RowGroupMetadata, column_iter_to_arrays,
};
use rayon::prelude::*;

use super::{ColumnFilter, InputColumn, arrow, footer};
use crate::{Error, Result};

pub(super) struct Decoded {
    pub height: usize,
    /// Each column's name, and its pieces from top to bottom. One that was not wanted has none.
    pub columns: Vec<(String, Vec<InputColumn>)>,
}

pub(super) fn read(path: &Path, is_wanted: ColumnFilter) -> Result<Decoded> {
    let mut file = File::open(path).at("read", path)?;
    let damaged = |cause: Error| {
        invalid!(
            "{} is damaged, or is not a Parquet file: {cause}. Write or copy it again",
            path.display()
        )
    };
    let (metadata, types) = guarded(|| {
        let metadata = footer::read(&mut file)?;
        let heights = metadata.row_groups.iter().map(|it| it.num_rows() as u128);
        if heights.sum::<u128>() != metadata.num_rows as u128 {
            return Err("its row groups do not add up".into());
        }
        let types = Vec::from_iter(metadata.schema().fields().iter().map(arrow::decoded_type));
        Ok((metadata, types))
    })
    .map_err(damaged)?;

    let names = Vec::from_iter(metadata.schema().fields().iter().map(|it| it.name()));
    let columns = names.par_iter().zip(types).map(|(&name, dtype)| {
        if names.iter().filter(|&&other| other == name).count() > 1 && is_wanted(name) {
            let path = path.display();
            return Err(invalid!(
                "{path}: two columns are named `{name}`; rename one"
            ));
        }
        let pieces = match dtype {
            _ if !is_wanted(name) => Vec::new(),
            Err(held) => vec![InputColumn::new(name, Err(held))],
            Ok(dtype) => {
                let field = ArrowField::new(name.into(), dtype, true);
                let groups = metadata.row_groups.par_iter();
                let pieces = groups.map(|group| guarded(|| decode(path, group, &field)));
                let pieces = pieces.collect::<Result<Vec<_>>>();
                let pieces =
                    pieces.map_err(|cause| damaged(cause.within(format!("in `{name}`"))))?;
                pieces.into_iter().flatten().collect()
            }
        };
        Ok((name.to_owned(), pieces))
    });
    Ok(Decoded {
        height: metadata.num_rows,
        columns: columns.collect::<Result<_>>()?,
    })
}

/// One column of a row group.
fn decode(path: &Path, group: &RowGroupMetadata, field: &ArrowField) -> Result<Vec<InputColumn>> {
    if group.num_rows() == 0 {
        return Ok(Vec::new());
    }
    let chunks = group.columns_under_root_iter(&field.name);
    let chunk = chunks.and_then(|mut chunks| chunks.next());
    let chunk = chunk.ok_or("a row group lacks it")?;
    let (range, mut file, mut bytes) = (chunk.byte_range(), File::open(path)?, Vec::new());
    file.seek(SeekFrom::Start(range.start))?;
    file.take(range.end - range.start).read_to_end(&mut bytes)?;
    let (size, bytes) = (bytes.len(), Cursor::new(bytes.into()));
    let pages = || PageReader::new(bytes.clone(), chunk, Vec::new(), size.max(1 << 20));

    // The decoder allocates for the number of values that it is told, and aborts if it cannot.
    let mut values = 0;
    for page in pages() {
        if let CompressedPage::Data(page) = page.map_err(Error::other)? {
            values += page.num_values();
        }
    }
    let check =
        |values: usize| match values == group.num_rows() && values as i64 == chunk.num_values() {
            true => Ok(()),
            false => Err(invalid!(
                "{values} values stand for {} rows",
                group.num_rows()
            )),
        };
    check(values)?;

    let (arrays, _) = column_iter_to_arrays(
        vec![BasicDecompressor::new(pages(), Vec::new())],
        vec![&chunk.descriptor().descriptor.primitive_type],
        field.clone(),
        None,
    )?;
    check(arrays.iter().map(|array| array.len()).sum())?;
    let pieces = arrays.into_iter();
    pieces
        .map(|array| Ok(arrow::field(&field.name, array)?))
        .collect()
}

/// Runs the Parquet decoder, and turns its panics into errors. It panics at much damage.
pub(crate) fn guarded<T>(decode: impl FnOnce() -> Result<T>) -> Result<T> {
    catching_panics(decode).unwrap_or_else(|| Err("it cannot be decoded".into()))
}

/// `None` if the work panics, in which case nothing is printed. Other panics print as before.
pub(super) fn catching_panics<T>(work: impl FnOnce() -> T) -> Option<T> {
    thread_local! {
        static IS_CAUGHT: Cell<bool> = const { Cell::new(false) };
    }
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let print = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !IS_CAUGHT.get() {
                print(panic);
            }
        }));
    });
    let was_caught = IS_CAUGHT.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    IS_CAUGHT.set(was_caught);
    outcome.ok()
}
