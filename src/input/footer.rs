//! The footer of a Parquet file, made safe for polars to parse.
//!
//! polars allocates for the length that a list claims, and aborts if it cannot. It also refuses a
//! whole file for one column of a type that is newer than it is, such as `VARIANT`. One walk over
//! the footer's Thrift structs deals with both.

use std::fs::File;
use std::io::{Cursor, Read, Seek, SeekFrom};

use polars_parquet::parquet::read::deserialize_metadata;
use polars_parquet::read::FileMetadata;
use polars_parquet_format::thrift::Result as Thrift;
use polars_parquet_format::thrift::protocol::{
    TCompactInputProtocol, TFieldIdentifier, TInputProtocol, TType,
};

use crate::{Error, Result};

// These are the ids of fields in parquet.thrift.
const SCHEMA: i16 = 2;
const LOGICAL_TYPE: i16 = 10;
const LAST_KNOWN_TYPE: i16 = 15;

/// How deep structs and lists may nest.
const MAX_DEPTH: i8 = 16;

type Protocol<'a> = TCompactInputProtocol<Cursor<&'a [u8]>>;

pub(super) fn read(file: &mut File) -> Result<FileMetadata> {
    let (size, mut end) = (file.metadata()?.len(), [[0; 4]; 2]);
    file.seek(SeekFrom::Start(size.saturating_sub(8)))?;
    let is_parquet = file.read_exact(end.as_flattened_mut()).is_ok() && &end[1] == b"PAR1";
    let len = u32::from_le_bytes(end[0]);
    let start = size.checked_sub(u64::from(len) + 8).filter(|_| is_parquet);
    file.seek(SeekFrom::Start(start.ok_or("it does not end in a footer")?))?;
    let mut footer = vec![0; len as usize];
    file.read_exact(&mut footer)?;

    let newer = newer_types(&footer).map_err(|_| "its footer is malformed")?;
    for header in newer {
        // The high half of a field's header is the step from the id before. With one more it is a
        // field that polars skips, and the column is the plain bytes or struct that it is stored as.
        footer[header] += 0x10;
    }
    deserialize_metadata(footer.into()).map_err(Error::other)
}

/// Where each logical type starts that polars does not know.
fn newer_types(footer: &[u8]) -> Thrift<Vec<usize>> {
    let mut protocol = Protocol::new(Cursor::new(footer), usize::MAX);
    let mut headers = Vec::new();
    each_field(&mut protocol, |protocol, field, _| {
        if field.id != Some(SCHEMA) {
            return skip(protocol, field.field_type, MAX_DEPTH);
        }
        for _ in 0..protocol.read_list_begin()?.size {
            each_field(protocol, |protocol, field, header| match field.id {
                Some(LOGICAL_TYPE) => each_field(protocol, |protocol, variant, _| {
                    headers.extend((variant.id > Some(LAST_KNOWN_TYPE)).then_some(header));
                    skip(protocol, variant.field_type, MAX_DEPTH)
                }),
                _ => skip(protocol, field.field_type, MAX_DEPTH),
            })?;
        }
        Ok(())
    })?;
    Ok(headers)
}

/// Reads a struct. `read_value` is also given the position of the field's header.
fn each_field<'a>(
    protocol: &mut Protocol<'a>,
    mut read_value: impl FnMut(&mut Protocol<'a>, TFieldIdentifier, usize) -> Thrift<()>,
) -> Thrift<()> {
    protocol.read_struct_begin()?;
    loop {
        let header = protocol.stream_position()? as usize;
        match protocol.read_field_begin()? {
            field if field.field_type == TType::Stop => return protocol.read_struct_end(),
            field => read_value(protocol, field, header)?,
        }
    }
}

/// Thrift's own way to skip takes all bytes for UTF-8, which those of statistics are not.
fn skip(protocol: &mut Protocol, value: TType, depth: i8) -> Thrift<()> {
    match value {
        TType::String => protocol.read_bytes().map(drop),
        TType::Struct if depth > 0 => each_field(protocol, |protocol, field, _| {
            skip(protocol, field.field_type, depth - 1)
        }),
        TType::List if depth > 0 => {
            let list = protocol.read_list_begin()?;
            (0..list.size).try_for_each(|_| skip(protocol, list.element_type, depth - 1))
        }
        _ => protocol.skip_till_depth(value, depth),
    }
}
