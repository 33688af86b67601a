//! Parquet files as one table: a single file, or a folder of them, partitioned as in
//! `dt=0.1/part-0.parquet`.

use std::path::{Path, PathBuf};

use branchstat_base::error::AtPath;
use branchstat_base::invalid;
use indexmap::IndexMap;
use percent_encoding::percent_decode_str;
use polars::prelude::*;
use rayon::prelude::*;

use super::{ColumnFilter, FileFormat, InputColumn, InputTable, is_parquet, parquet};
use crate::Result;

/// The names that Arrow and DuckDB give the partition of a missing value.
const NULL_PARTITIONS: [&str; 2] = ["__HIVE_DEFAULT_PARTITION__", "NULL"];

/// The Parquet files in a folder and in its `name=value` folders, in the order of their paths with
/// `part-2` before `part-10`. A folder that has any other folder is no table, and gives none.
pub(crate) fn files_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let (mut files, mut pending) = (Vec::new(), vec![folder.to_owned()]);
    while let Some(folder) = pending.pop() {
        for entry in folder.read_dir().at("read", &folder)? {
            let entry = entry.at("read", &folder)?;
            let (name, path) = (
                entry.file_name().to_string_lossy().into_owned(),
                entry.path(),
            );
            match path.is_dir() {
                _ if name.starts_with('.') => {}
                true if name.contains('=') => pending.push(path),
                true => return Ok(Vec::new()),
                false if is_parquet(&path) && !name.starts_with('_') => files.push(path),
                false => {}
            }
        }
    }
    files.sort_by_cached_key(|file| natural_order(file));
    Ok(files)
}

/// A key in which a longer number comes after a shorter one.
fn natural_order(path: &Path) -> Vec<(u8, usize, Vec<u8>)> {
    let bytes = path.as_os_str().as_encoded_bytes();
    let pieces = bytes.chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit());
    let first = |piece: &[u8]| {
        if piece[0].is_ascii_digit() {
            b'0'
        } else {
            piece[0]
        }
    };
    pieces
        .map(|piece| (first(piece), piece.len(), piece.to_vec()))
        .collect()
}

pub(super) fn read(path: &Path, is_wanted: ColumnFilter) -> Result<InputTable> {
    let files = match path.is_dir() {
        true => files_in(path)?,
        false => vec![path.to_owned()],
    };
    if files.is_empty() {
        return Err(invalid!(
            "{} is a folder, but not one of Parquet files and `name=value` folders",
            path.display()
        ));
    }
    let decoded = files.par_iter().map(|file| parquet::read(file, is_wanted));

    let mut columns = IndexMap::<String, Vec<(usize, InputColumn)>>::new();
    let (mut file_starts, mut height) = (Vec::new(), 0);
    for (file, decoded) in files.iter().zip(decoded.collect::<Vec<_>>()) {
        let parquet::Decoded {
            height: rows,
            columns: mut own,
        } = decoded?;
        for partition in partitions(file.strip_prefix(path).unwrap_or(file), rows) {
            if own.iter().all(|(name, _)| *name != partition.name) {
                own.push((partition.name.clone(), vec![partition]));
            }
        }
        for (name, pieces) in own {
            let (column, mut start) = (columns.entry(name).or_default(), height);
            for piece in pieces {
                let len = piece.cells.as_ref().map_or(0, Column::len);
                column.push((start, piece));
                start += len;
            }
        }
        file_starts.push(height);
        height += rows;
    }
    let fields = columns
        .into_iter()
        .map(|(name, pieces)| stack(&name, pieces, height));
    Ok(InputTable {
        path: path.to_owned(),
        fields: fields.collect::<Result<_>>()?,
        height,
        file_starts,
        format: FileFormat::Parquet { files },
    })
}

/// A column for each `name=value` folder on the way to a file.
fn partitions(file: &Path, height: usize) -> impl Iterator<Item = InputColumn> {
    let folders = file.parent().into_iter().flat_map(Path::iter);
    folders.filter_map(move |folder| {
        let folder = folder.to_string_lossy();
        let (name, value) = folder.split_once('=')?;
        let [name, value] = [name, value].map(|it| percent_decode_str(it).decode_utf8_lossy());
        let value = match NULL_PARTITIONS.contains(&&*value) {
            true => Scalar::null(DataType::String),
            false => PlSmallStr::from(&*value).into(),
        };
        let cells = Column::new_scalar(PlSmallStr::EMPTY, value, height);
        Some(InputColumn {
            is_partition: true,
            ..InputColumn::new(&name, Ok(cells))
        })
    })
}

/// One column from pieces, each with its first row. It is null in files that lack it.
fn stack(name: &str, pieces: Vec<(usize, InputColumn)>, height: usize) -> Result<InputColumn> {
    let fields = || pieces.iter().map(|(_, piece)| piece);
    if let Some(held) = fields().find_map(InputColumn::foreign_type) {
        return Ok(InputColumn::new(name, Err(held)));
    }
    let filled = pieces.iter().filter(|(_, piece)| !piece.is_empty());
    let filled =
        Vec::from_iter(filled.flat_map(|(start, it)| Some((*start, it.cells.as_ref().ok()?))));
    let dtype = common_type(&Vec::from_iter(filled.iter().map(|&(_, cells)| cells)));
    let mut whole = Series::new_empty(name.into(), &dtype);
    let nulls = |len| Series::full_null(name.into(), len, &dtype);
    for (start, cells) in filled {
        whole.append_owned(nulls(start - whole.len()))?;
        whole.append_owned(cells.as_materialized_series().strict_cast(&dtype)?)?;
    }
    whole.append_owned(nulls(height - whole.len()))?;
    let float_digits = fields().map(|piece| piece.float_digits);
    Ok(InputColumn {
        float_digits: float_digits.fold(f64::MANTISSA_DIGITS, u32::min),
        is_partition: fields().any(|piece| piece.is_partition),
        ..InputColumn::new(name, Ok(whole.into_column()))
    })
}

/// Files differ in a column's type, as when pandas makes floats of integers beside a missing one.
fn common_type(pieces: &[&Column]) -> DataType {
    let all = |is: &dyn Fn(&Column) -> bool| pieces.iter().all(|piece| is(piece));
    let fits =
        |dtype: &DataType| all(&|it| it.dtype().is_integer() && it.strict_cast(dtype).is_ok());
    match pieces.first() {
        None => DataType::String,
        Some(first) if all(&|piece| piece.dtype() == first.dtype()) => first.dtype().clone(),
        _ if fits(&DataType::Int64) => DataType::Int64,
        _ if fits(&DataType::UInt64) => DataType::UInt64,
        _ if all(&|piece| piece.dtype().is_primitive_numeric()) => DataType::Float64,
        _ => DataType::String,
    }
}
