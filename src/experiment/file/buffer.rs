//! An entry of an experiment file's `[buffers]`.

use std::path::{Path, PathBuf};

use branchstat_base::files::check_size;
use branchstat_base::invalid;
use branchstat_base::number::Number;
use branchstat_device::{Client, Contents, RawBuffer};
use branchstat_source::signature::Scalar;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rand_distr::{Normal, Uniform};
use serde::Deserialize;

use super::term::Term;
use crate::experiment::seed;
use crate::input::{InputTable, Numbers};
use crate::{Result, Sim};

const MAX_BUFFER_BYTES: u64 = 256 << 30;
const MAX_FILE_BYTES: u64 = 4 << 30;

#[derive(Debug, Deserialize)]
#[serde(try_from = "BufferToml")]
pub(super) struct BufferSpec {
    element: Scalar,
    /// The length is optional where the contents give it, and is then checked.
    len: Option<Term>,
    contents: BufferContents,
}

#[derive(Debug)]
enum BufferContents {
    Zeros,
    Uniform([Term; 2]),
    Normal([Term; 2]),
    Values(Vec<Number>),
    Column { file: PathBuf, column: String },
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct BufferToml {
    r#type: Scalar,
    len: Option<Term>,
    values: Option<Vec<Term>>,
    uniform: Option<[Term; 2]>,
    normal: Option<[Term; 2]>,
    file: Option<PathBuf>,
    column: Option<String>,
}

impl TryFrom<BufferToml> for BufferSpec {
    type Error = &'static str;

    fn try_from(toml: BufferToml) -> Result<Self, Self::Error> {
        let has_len = toml.len.is_some();
        let contents = match (
            toml.values,
            toml.uniform,
            toml.normal,
            toml.file,
            toml.column,
        ) {
            (None, None, None, None, None) if has_len => BufferContents::Zeros,
            (None, Some(range), None, None, None) if has_len => BufferContents::Uniform(range),
            (None, None, Some(moments), None, None) if has_len => BufferContents::Normal(moments),
            (None, None, None, Some(file), Some(column)) => BufferContents::Column { file, column },
            (Some(values), None, None, None, None) => {
                let numbers: Option<_> = values.iter().map(Term::literal).collect();
                BufferContents::Values(numbers.ok_or("`values` must be numbers")?)
            }
            _ => {
                return Err(
                    "a buffer needs `len`, alone or with one of `uniform` and `normal`; \
                            or `values`; or `file` and `column`",
                );
            }
        };
        Ok(Self {
            element: toml.r#type,
            len: toml.len,
            contents,
        })
    }
}

impl BufferSpec {
    pub fn file(&self) -> Option<&Path> {
        match &self.contents {
            BufferContents::Column { file, .. } => Some(file),
            _ => None,
        }
    }

    pub fn terms(&self) -> impl Iterator<Item = &Term> {
        let drawn_with = match &self.contents {
            BufferContents::Uniform(pair) | BufferContents::Normal(pair) => &pair[..],
            _ => &[],
        };
        self.len.iter().chain(drawn_with)
    }

    /// Refuses what is known to be too large before anything is compiled.
    pub fn check_size(&self, folder: &Path) -> Result<()> {
        if let Some(file) = self.file() {
            check_size(&folder.join(file), MAX_FILE_BYTES, "a buffer's file")?;
        }
        let len = self.len.as_ref().and_then(Term::literal);
        let len = len.and_then(|len| len.whole()?.try_into().ok());
        len.map_or(Ok(()), |len| self.check_len(len))
    }

    fn check_len(&self, len: u64) -> Result<()> {
        match len > MAX_BUFFER_BYTES / self.element.bytes() as u64 {
            true => Err(invalid!(
                "{len} {} are too large, over the limit of {} GiB for a buffer",
                self.element,
                MAX_BUFFER_BYTES >> 30
            )),
            false => Ok(()),
        }
    }

    /// Uploads contents that are the same in every run.
    pub fn upload_if_fixed(&self, client: &mut Client, folder: &Path) -> Result<Option<RawBuffer>> {
        let bytes = match &self.contents {
            BufferContents::Values(numbers) => self.encode(numbers.iter().copied())?,
            BufferContents::Column { file, column } => {
                self.read_column(&folder.join(file), column)?
            }
            _ => return Ok(None),
        };
        let (len, contents) = (bytes.len() / self.element.bytes(), Contents::Bytes(bytes));
        client.allocate(self.element, len, contents).map(Some)
    }

    /// Makes the run's own buffer, or checks the length of the shared one.
    pub fn make_for_run(
        &self,
        sim: &Sim,
        name: &str,
        shared: Option<&RawBuffer>,
    ) -> Result<Option<RawBuffer>> {
        let Some(len) = &self.len else {
            return Ok(None);
        };
        let len = len.size(sim, "len")?;
        self.check_len(len as u64)?;
        if let Some(shared) = shared {
            return match shared.len == len {
                true => Ok(None),
                false => Err(invalid!("it has {} values, but `len` is {len}", shared.len)),
            };
        }
        // Each buffer has its own generator, so adding one leaves the others as they were.
        let random = || Xoshiro256PlusPlus::seed_from_u64(sim.seed() ^ seed::of_name(name));
        let contents = match &self.contents {
            BufferContents::Uniform([low, high]) => {
                Contents::Bytes(self.uniform(low.number(sim)?, high.number(sim)?, len, random())?)
            }
            BufferContents::Normal([mean, deviation]) => {
                let (mean, deviation) = (mean.number(sim)?.real(), deviation.number(sim)?.real());
                let is_valid = deviation >= 0.0 && self.element.is_real();
                let Some(normal) = Normal::new(mean, deviation).ok().filter(|_| is_valid) else {
                    return Err(invalid!(
                        "`normal` needs f32 or f64, a mean, and a standard deviation from 0 up"
                    ));
                };
                let numbers = random().sample_iter(normal).take(len);
                Contents::Bytes(self.encode(numbers.map(Number::Real))?)
            }
            _ => Contents::Zeros,
        };
        let mut client = sim.client.borrow_mut();
        client.allocate(self.element, len, contents).map(Some)
    }

    /// Draws numbers from `low` up to but not including `high`.
    fn uniform(
        &self,
        low: Number,
        high: Number,
        len: usize,
        random: Xoshiro256PlusPlus,
    ) -> Result<Vec<u8>> {
        let element = self.element;
        let refused = || invalid!("`uniform = [{low}, {high}]` is not a range of {element}");
        match element {
            Scalar::F64 => {
                let range = Uniform::new(low.real(), high.real()).map_err(|_| refused())?;
                self.encode(random.sample_iter(range).take(len).map(Number::Real))
            }
            Scalar::F32 => {
                let range = Uniform::new(low.real() as f32, high.real() as f32);
                let floats = random.sample_iter(range.map_err(|_| refused())?).take(len);
                self.encode(floats.map(|x| Number::Real(x.into())))
            }
            _ => {
                let (low, high) = low.whole().zip(high.whole()).ok_or_else(refused)?;
                let range = Uniform::new(low, high).map_err(|_| refused())?;
                self.encode(random.sample_iter(range).take(len).map(Number::Integer))
            }
        }
    }

    fn read_column(&self, path: &Path, column: &str) -> Result<Vec<u8>> {
        let input = InputTable::read_column(path, column)?;
        let kind = if self.element.is_real() {
            Numbers::Real
        } else {
            Numbers::Whole
        };
        let mut bytes = Vec::new();
        for (row, cell) in input.numbers(column, kind)?.into_iter().enumerate() {
            let number =
                cell.ok_or_else(|| input.error(row, format_args!("`{column}` is empty")))?;
            self.append(number, &mut bytes)
                .map_err(|cause| input.error(row, cause))?;
        }
        input.refuse_gap(column)?;
        Ok(bytes)
    }

    fn encode(&self, mut numbers: impl Iterator<Item = Number>) -> Result<Vec<u8>> {
        let (len, mut bytes) = (numbers.size_hint().0, Vec::new());
        let reserved = bytes.try_reserve(len.saturating_mul(self.element.bytes()));
        reserved.map_err(|_| invalid!("there is not enough memory for {len} {}", self.element))?;
        numbers.try_for_each(|number| self.append(number, &mut bytes))?;
        Ok(bytes)
    }

    fn append(&self, number: Number, bytes: &mut Vec<u8>) -> Result<()> {
        let bits = self.element.encode(number);
        let bits = bits.ok_or_else(|| invalid!("{number} does not fit in {}", self.element))?;
        bytes.extend_from_slice(&bits.to_le_bytes()[..self.element.bytes()]);
        Ok(())
    }
}
