//! Which parameters each run gets.

use std::borrow::Cow;
use std::collections::HashSet;

use branchstat_base::error::listed;
use branchstat_base::invalid;
use indexmap::IndexMap;
use polars::prelude::*;

use super::value::Value;
use super::{Experiment, seed, until};
use crate::Result;
use crate::results::{Manifest, Points, Samples, is_column_name};

/// Run ids are 32-bit, so that their seeds can differ in their low halves.
const MAX_RUNS: u64 = u32::MAX as u64;
const MAX_WITNESSES: u32 = 10_000;
const MAX_POINTS: u64 = 10_000_000;

/// A checked experiment. Its points are the grid of sweeps, times the samples.
pub(crate) struct Plan {
    parameters: IndexMap<String, Parameter>,
    /// The parameters that are swept or sampled.
    pub varying: Points,
    pub points: u32,
    /// The points of the grid alone.
    pub grid_points: u32,
    pub runs: u32,
    pub manifest: Manifest,
}

enum Parameter {
    /// Each value holds for `stride` points in a row.
    Listed { values: Vec<Value>, stride: u32 },
    /// There may be millions, and a column takes a fraction of the memory.
    Sampled(Column),
}

impl Plan {
    pub fn of(experiment: &Experiment) -> Result<Self> {
        let samples = experiment.samples.as_ref();
        let sampled = samples.map_or(&[][..], DataFrame::columns);
        let names = experiment.fixed.iter().map(|(name, _)| name.as_str());
        let names = names.chain(experiment.swept.iter().map(|(name, _)| name.as_str()));
        check_names(names.chain(sampled.iter().map(|column| column.name().as_str())))?;

        experiment.until.iter().try_for_each(until::validate)?;
        if experiment.probe_options.witnesses > MAX_WITNESSES {
            return Err(invalid!(
                "at most {MAX_WITNESSES} witnesses can be kept for a site in a run"
            ));
        }

        let sizes = experiment
            .swept
            .iter()
            .map(|(_, values)| values.len() as u64);
        let grid_points = sizes.fold(1, u64::saturating_mul);
        let points = grid_points.saturating_mul(samples.map_or(1, |table| table.height() as u64));
        let runs = points.saturating_mul(experiment.repeats);
        if points > MAX_POINTS {
            return Err(invalid!(
                "{points} sweep points are over the limit of {MAX_POINTS}"
            ));
        } else if runs > MAX_RUNS {
            return Err(invalid!(
                "{runs} runs in all are over the limit of {MAX_RUNS}"
            ));
        } else if let Some((name, _)) = experiment.swept.iter().find(|(_, v)| v.is_empty()) {
            return Err(invalid!("the sweep of `{name}` has no values"));
        } else if runs == 0 {
            return Err(invalid!(
                "there is nothing to run: `runs` is 0, or there are no samples"
            ));
        }

        let mut plan = Self {
            parameters: IndexMap::new(),
            varying: Points::default(),
            points: points as u32,
            grid_points: grid_points as u32,
            runs: runs as u32,
            manifest: Manifest {
                name: experiment.name.clone(),
                seed: experiment
                    .seed
                    .unwrap_or_else(|| seed::of_name(&experiment.name)),
                repeats: experiment.repeats,
                divergence: experiment.probe_options.divergence,
                timeout_s: experiment.timeout.map(|limit| limit.as_secs_f64()),
                until: experiment.until.clone(),
                file: experiment.file.clone(),
                file_hash: experiment.file_hash.clone(),
                notes: experiment.notes.clone(),
                ..Manifest::default()
            },
        };
        for (name, value) in &experiment.fixed {
            plan.manifest.fixed.insert(name.clone(), value.to_json());
            if value.is_text_like_number() {
                plan.manifest.fixed_as_text.push(name.clone());
            }
            let values = vec![value.clone()];
            plan.parameters
                .insert(name.clone(), Parameter::Listed { values, stride: 1 });
        }
        // The last sweep varies fastest, as in nested loops, and the samples slowest.
        let mut stride = plan.grid_points;
        for (name, values) in &experiment.swept {
            stride /= values.len() as u32;
            plan.sweep(name, values, stride)?;
        }
        if let Some(samples) = samples {
            plan.sample(samples)?;
        }
        Ok(plan)
    }

    fn sweep(&mut self, name: &str, values: &[Value], stride: u32) -> Result<()> {
        let column = Value::column(name, values);
        let column =
            column.ok_or_else(|| invalid!("the values of `{name}` are not all of one type"))?;
        if column.n_unique()? < values.len() {
            return Err(invalid!(
                "the sweep of `{name}` repeats a value; use `runs` for repeats"
            ));
        }
        self.manifest
            .swept
            .insert(name.to_owned(), values.iter().map(Value::to_json).collect());
        let values = values.to_vec();
        self.parameters
            .insert(name.to_owned(), Parameter::Listed { values, stride });
        self.varying.parameters.push((column, stride));
        Ok(())
    }

    fn sample(&mut self, samples: &DataFrame) -> Result<()> {
        let mut hash = blake3::Hasher::new();
        for column in samples.columns() {
            let (name, cells) = (column.name(), column.as_materialized_series().rechunk());
            for (row, cell) in cells.iter().enumerate() {
                let refused =
                    || invalid!("sample {row} of `{name}` is {cell}, not a number, a bool or text");
                let value = Value::of_cell(&cell).ok_or_else(refused)?;
                hash.update(format!("{},", value.to_json()).as_bytes());
            }
            let typed = Value::typed(cells);
            self.parameters
                .insert(name.to_string(), Parameter::Sampled(typed.clone()));
            self.varying.parameters.push((typed, self.grid_points));
        }
        self.manifest.samples = Some(Samples {
            columns: samples
                .get_column_names()
                .iter()
                .map(|name| name.to_string())
                .collect(),
            rows: samples.height(),
            hash: hash.finalize().to_hex().to_string(),
        });
        Ok(())
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.parameters.keys().map(String::as_str)
    }

    pub fn has(&self, name: &str) -> bool {
        self.parameters.contains_key(name)
    }

    pub fn value(&self, name: &str, point: u32) -> Result<Cow<'_, Value>> {
        Ok(match self.parameter(name)? {
            Parameter::Listed { values, stride } => {
                Cow::Borrowed(&values[(point / stride) as usize % values.len()])
            }
            Parameter::Sampled(column) => {
                let cell = column.get((point / self.grid_points) as usize)?;
                Cow::Owned(Value::of_cell(&cell).expect("every sample was checked"))
            }
        })
    }

    /// The value, if it is text.
    pub fn text(&self, name: &str, point: u32) -> Result<Option<&str>> {
        Ok(match (self.parameter(name)?, self.value(name, point)?) {
            (_, Cow::Borrowed(value)) => value.text(),
            (Parameter::Sampled(column), _) => {
                let texts = column.str().ok();
                texts.and_then(|texts| texts.get((point / self.grid_points) as usize))
            }
            _ => None,
        })
    }

    fn parameter(&self, name: &str) -> Result<&Parameter> {
        self.parameters.get(name).ok_or_else(|| {
            invalid!(
                "there is no parameter `{name}`. The parameters: {}",
                listed(self.parameters.keys())
            )
        })
    }
}

fn check_names<'a>(names: impl Iterator<Item = &'a str>) -> Result<()> {
    let mut seen = HashSet::new();
    for name in names {
        if is_column_name(name) {
            return Err(invalid!(
                "the parameter `{name}` is named like a column of the results; rename it, say to `{name}_value`"
            ));
        } else if name.trim().is_empty() {
            return Err(invalid!("a parameter has no name"));
        } else if !seen.insert(name) {
            return Err(invalid!("the parameter `{name}` is given twice"));
        }
    }
    Ok(())
}
