//! The distinct values of a column, or its bins.

use std::str::FromStr;

use branchstat_base::format::significant;
use branchstat_base::invalid;
use polars::prelude::*;

use crate::{Error, Result};

/// The values of a key. Numbers are in rising order, with NaN and null last.
/// Text is in order of first appearance.
#[derive(Clone)]
pub(crate) struct Levels {
    /// For a bin, its median.
    pub values: Column,
    /// The least and the greatest value in each bin.
    pub ranges: Option<[Column; 2]>,
}

pub(crate) enum Bins {
    Unbinned,
    /// Up to this many bins, of about equal size. Equal values share a bin.
    Equal(usize),
    /// A new bin starts at each of these.
    Edges(Vec<f64>),
}

impl FromStr for Bins {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let edges: Result<Vec<f64>, _> = text.split(':').map(str::parse).collect();
        match (text.parse::<u16>(), edges) {
            _ if text == "all" => Ok(Self::Unbinned),
            (Ok(bins @ 1..), _) => Ok(Self::Equal(bins.into())),
            (_, Ok(edges))
                if edges.is_sorted_by(|a, b| a < b) && text.contains([':', '.', 'e']) =>
            {
                Ok(Self::Edges(edges))
            }
            _ => Err(invalid!(
                "cannot make bins of `{text}`. Give their number, as in `x:5`, rising edges, as in \
                 `x:0.1:0.5`, or `x:all` for none"
            )),
        }
    }
}

impl Levels {
    /// The levels of a column, and the level of each of its rows.
    pub fn of(column: &Column) -> Result<(Self, Vec<u32>)> {
        let mut values = column.as_materialized_series().clone();
        let groups = values.group_tuples(true, true)?;
        let firsts = groups.iter().map(|group| group.first()).collect();
        values = values.take(&IdxCa::from_vec("".into(), firsts))?;
        let order = match values.dtype().is_string() {
            true => IdxCa::from_vec("".into(), (0..values.len() as IdxSize).collect()),
            false => values.arg_sort(SortOptions::default().with_nulls_last(true)),
        };
        let mut codes = vec![0; column.len()];
        for (level, group) in (0..).zip(order.into_no_null_iter()) {
            let assign = |row: IdxSize| codes[row as usize] = level;
            match groups.get(group as usize) {
                GroupsIndicator::Idx((_, rows)) => rows.iter().copied().for_each(assign),
                GroupsIndicator::Slice([start, len]) => (start..start + len).for_each(assign),
            }
        }
        let values = values.take(&order)?.into_column();
        Ok((
            Self {
                values,
                ranges: None,
            },
            codes,
        ))
    }

    /// Joins neighbouring levels, and changes `codes` to match. NaN, infinity and null stay apart.
    pub fn binned(&self, bins: &Bins, codes: &mut [u32]) -> Result<Self> {
        if !self.is_numeric() {
            return Err(invalid!(
                "`{}` is not a number, so it has no bins",
                self.name()
            ));
        }
        let positions = self.positions()?;
        let mut sizes = vec![0; self.len()];
        codes.iter().for_each(|&code| sizes[code as usize] += 1);
        let finite = || positions.iter().zip(&sizes).filter(|(x, _)| x.is_some());
        let total: usize = finite().map(|(_, size)| size).sum();

        let mut below = 0;
        let bin_of_level = positions.iter().enumerate().map(|(level, &position)| {
            let position = position?;
            below += sizes[level];
            Some(match bins {
                Bins::Unbinned => level,
                Bins::Equal(bins) => (below - sizes[level]) * bins / total,
                Bins::Edges(edges) => edges.partition_point(|&edge| edge <= position),
            })
        });
        let bin_of_level: Vec<_> = bin_of_level.collect();

        let (mut new_codes, mut picks) = (Vec::new(), [const { Vec::new() }; 3]);
        for bin in bin_of_level.chunk_by(|a, b| a.is_some() && a == b) {
            let (first, end) = (new_codes.len(), new_codes.len() + bin.len());
            let (size, mut seen) = (sizes[first..end].iter().sum::<usize>(), 0);
            let median = (first..end).find(|&level| {
                seen += sizes[level];
                2 * seen >= size
            });
            new_codes.resize(end, picks[0].len() as u32);
            for (picks, level) in picks
                .iter_mut()
                .zip([median.unwrap_or(first), first, end - 1])
            {
                picks.push(level as IdxSize);
            }
        }
        codes
            .iter_mut()
            .for_each(|code| *code = new_codes[*code as usize]);

        let [medians, least, greatest] = picks.map(|picks| self.values.take_slice(&picks));
        let named = |column: Column, end| column.with_name(format!("{}_{end}", self.name()).into());
        Ok(Self {
            values: medians?,
            ranges: Some([named(least?, "min"), named(greatest?, "max")]),
        })
    }

    pub fn name(&self) -> &str {
        self.values.name()
    }

    pub fn len(&self) -> usize {
        self.values.len()
    }

    pub fn is_numeric(&self) -> bool {
        self.values.dtype().is_primitive_numeric()
    }

    /// Each level as a finite number, if it is one.
    pub fn positions(&self) -> Result<Vec<Option<f64>>> {
        if self.values.dtype().is_string() {
            return Ok(vec![None; self.len()]);
        }
        let floats = self.values.cast(&DataType::Float64)?;
        Ok(floats
            .f64()?
            .iter()
            .map(|float| float.filter(|float| float.is_finite()))
            .collect())
    }

    pub fn label(&self, level: usize) -> String {
        let end = |ends: &Column| match ends.get(level) {
            Ok(AnyValue::Float64(float)) => significant(float, 4),
            _ => label(ends, level),
        };
        match self.ranges.as_ref().map(|ends| ends.each_ref().map(end)) {
            Some([least, greatest]) if least != greatest => format!("{least} to {greatest}"),
            _ => label(&self.values, level),
        }
    }
}

/// The text of a parameter's value.
pub(crate) fn label(column: &Column, row: usize) -> String {
    match column.get(row) {
        Ok(AnyValue::Float64(float)) => significant(float, 12),
        Ok(AnyValue::Float32(float)) => significant(float.into(), 7),
        Ok(AnyValue::Null) => "(none)".to_owned(),
        Ok(value) => value.str_value().into_owned(),
        Err(_) => String::new(),
    }
}
