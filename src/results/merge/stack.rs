//! Several results one after another, with the same columns and distinct run ids.

use branchstat_base::invalid;
use indexmap::{IndexMap, IndexSet};
use polars::prelude::*;
use serde_json::Value;

use crate::Result;
use crate::results::{Manifest, Results};

/// Gives all the results the same parameters. A fixed parameter that is not the same in all of them
/// becomes a swept one, and a parameter that one lacks is null there.
pub(crate) fn align(all: &mut [Results]) -> Result<()> {
    let fixed = all.iter().flat_map(|results| &results.manifest.fixed);
    let varies = |&(name, value): &(&String, &Value)| {
        all.iter()
            .any(|other| match other.manifest.fixed.get(name) {
                Some(own) => own != value,
                // Counts from elsewhere may have had it without saying so.
                None => {
                    other.manifest.says_what_was_run() || other.runs.layout().column(name).is_ok()
                }
            })
    };
    let varying: IndexSet<_> = fixed.filter(varies).map(|(name, _)| name.clone()).collect();
    for results in all.iter_mut() {
        for name in &varying {
            if let Some(value) = results.manifest.fixed.shift_remove(name) {
                results.label(name, scalar(&value))?;
                results.manifest.swept.insert(name.clone(), vec![value]);
            }
        }
    }
    let mut alike = IndexMap::<_, Vec<_>>::new();
    for (table, frame) in all.iter_mut().flat_map(Results::frames_of_runs) {
        alike.entry(table).or_default().push(frame.whole_mut()?);
    }
    alike.values_mut().try_for_each(|it| share_columns(it))
}

/// Joins aligned results. Their runs keep their ids where those are above all earlier ones.
pub(crate) fn stack(all: &[Results]) -> Result<Results> {
    let mut whole = all[0].clone();
    let mut taken = whole.runs.whole()?["run"].u64()?.max();
    for results in &all[1..] {
        let ids = results.runs.whole()?["run"].u64()?;
        let shift = match (taken, ids.min().zip(ids.max())) {
            (Some(taken), Some((least, most))) if least <= taken => {
                let fits = taken
                    .checked_add(most - least)
                    .and_then(|last| last.checked_add(1));
                fits.ok_or_else(|| {
                    invalid!("run ids this large cannot be told apart; number the runs from 0")
                })?;
                taken + 1 - least
            }
            _ => 0,
        };
        taken = ids.max().map(|most| most + shift).or(taken);
        for (table, frame) in whole.frames_of_runs() {
            let mut part = results.stored_table(table)?;
            part.with_column((part["run"].u64()? + shift).into_column())?;
            frame.whole_mut()?.vstack_mut_owned(part)?;
        }
        add_sites(&mut whole, results)?;
        add_manifest(&mut whole.manifest, &results.manifest);
    }
    Ok(whole)
}

impl Results {
    /// Adds a parameter that is the same in every run.
    pub(crate) fn label(&mut self, name: &str, value: Scalar) -> Result<()> {
        for table in [&mut self.runs, &mut self.counts] {
            let column = Column::new_scalar(name.into(), value.clone(), table.height());
            table.whole_mut()?.insert_column(1, column)?;
        }
        Ok(())
    }
}

pub(crate) fn text(text: &str) -> Scalar {
    PlSmallStr::from(text).into()
}

pub(crate) fn scalar(value: &Value) -> Scalar {
    let integer = value
        .as_i64()
        .map(Scalar::from)
        .or(value.as_u64().map(Scalar::from));
    let number = integer.or(value.as_f64().map(Scalar::from));
    let other = || text(value.as_str().unwrap_or_default());
    number
        .or(value.as_bool().map(Scalar::from))
        .unwrap_or_else(other)
}

/// Integers beside reals become reals, and any other mixture becomes text. An empty column has no say.
fn share_columns(tables: &mut [&mut DataFrame]) -> Result<()> {
    let mut types = IndexMap::<PlSmallStr, DataType>::new();
    let mut settled = PlHashSet::default();
    for column in tables.iter().flat_map(|table| table.columns()) {
        let own = column.dtype();
        let shared = types.entry(column.name().clone()).or_insert(own.clone());
        if column.is_empty() {
            continue;
        } else if settled.insert(column.name().clone()) {
            *shared = own.clone();
        } else if shared != own {
            let are_numbers = shared.is_primitive_numeric() && own.is_primitive_numeric();
            *shared = if are_numbers {
                DataType::Float64
            } else {
                DataType::String
            };
        }
    }
    for table in tables {
        let columns = types.iter().map(|(name, dtype)| match table.column(name) {
            // By way of its digits, 0.1 in 32 bits becomes the 0.1 that another file has in 64.
            Ok(column) if (column.dtype(), dtype) == (&DataType::Float32, &DataType::Float64) => {
                column.cast(&DataType::String)?.cast(dtype)
            }
            Ok(column) => column.cast(dtype),
            Err(_) => Ok(Column::full_null(name.clone(), table.height(), dtype)),
        });
        **table = DataFrame::new(table.height(), columns.collect::<PolarsResult<_>>()?)?;
    }
    Ok(())
}

fn add_sites(whole: &mut Results, more: &Results) -> Result<()> {
    let known = whole
        .site_names()?
        .into_iter()
        .map(|site| (site.name, site.is_event));
    let known: PlHashMap<_, _> = known.collect();
    let sites = more.site_names()?;
    if let Some(site) = sites
        .iter()
        .find(|site| known.get(&site.name) == Some(&!site.is_event))
    {
        return Err(invalid!(
            "`{}` is an event in one of the results and has visits in another",
            site.name
        ));
    }
    let is_new = sites.iter().map(|site| !known.contains_key(&site.name));
    whole
        .sites
        .vstack_mut_owned(more.sites.filter(&is_new.collect())?)?;
    Ok(())
}

fn add_manifest(whole: &mut Manifest, more: &Manifest) {
    for (name, values) in &more.swept {
        let known = whole.swept.entry(name.clone()).or_default();
        let all: IndexSet<_> = known.drain(..).chain(values.iter().cloned()).collect();
        known.extend(all);
    }
    for source in &more.sources {
        source.clone().add_to(&mut whole.sources);
    }
    // After aligning, only counts from elsewhere lack a fixed parameter that others have.
    whole.fixed.extend(more.fixed.clone());
    whole.ignores_seed &= more.ignores_seed;
    whole
        .inputs
        .retain(|name, hash| more.inputs.get(name) == Some(hash));
    whole
        .samples
        .take_if(|samples| more.samples.as_ref() != Some(samples));
    whole
        .device
        .take_if(|device| more.device.as_ref() != Some(device));
}
