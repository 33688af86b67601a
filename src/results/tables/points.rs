//! The parameters of each sweep point.

use polars::prelude::*;

use crate::Result;

/// The parameters that vary, at each point. A grid takes no more memory than its sweeps.
#[derive(Clone, Default)]
pub(crate) struct Points {
    /// Each parameter's values, and for how many points in a row each holds.
    pub parameters: Vec<(Column, u32)>,
}

impl Points {
    /// A point for each row.
    pub fn of_table(table: DataFrame) -> Self {
        let columns = table.into_columns().into_iter();
        Self {
            parameters: columns.map(|column| (column, 1)).collect(),
        }
    }

    pub(crate) fn at(&self, points: &[IdxSize]) -> impl Iterator<Item = Result<Column>> {
        self.parameters.iter().map(|(values, stride)| {
            let len = values.len() as IdxSize;
            let positions = points.iter().map(|point| point / stride % len);
            Ok(values.take(&IdxCa::from_vec("".into(), positions.collect()))?)
        })
    }
}
