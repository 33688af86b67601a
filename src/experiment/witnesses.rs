//! Keeps the first witnesses of each site in each run.

use std::sync::Arc;

use branchstat_device::{Kernel, Witness};
use polars::prelude::IdxSize;

use crate::results::tables::rows::{Rows, intern};
use crate::results::tables::witnesses::WitnessRow;

/// The device limits each place in each launch. A site may have several places, and a run many launches.
#[derive(Default)]
pub(super) struct WitnessLimiter {
    /// For each site, the latest run that had a witness there, and how many were kept.
    kept: Vec<(IdxSize, u32)>,
}

impl WitnessLimiter {
    /// `witnesses` are those of one launch.
    pub fn add(
        &mut self,
        rows: &mut Rows,
        run: IdxSize,
        step: u32,
        kernel: &Arc<Kernel>,
        witnesses: &[Witness],
    ) {
        for witness in witnesses {
            let Some(keeper) = kernel
                .witness_probes
                .iter()
                .find(|keeper| keeper.position == witness.position)
            else {
                continue;
            };
            let site = rows
                .sites
                .get_index_of(&keeper.site)
                .expect("a keeper's site has counts");
            self.kept.resize(self.kept.len().max(site + 1), (run, 0));
            let (latest, kept) = &mut self.kept[site];
            if std::mem::replace(latest, run) != run {
                *kept = 0;
            }
            if *kept as usize >= keeper.slot.limit {
                continue;
            }
            let row = WitnessRow {
                run,
                step,
                kernel: intern(&mut rows.kernels, &kernel.name),
                site: site as IdxSize,
                hit: *kept,
                block: witness.block,
                thread: witness.thread,
                value: None,
            };
            *kept += 1;
            if witness.values.is_empty() {
                rows.witnesses.push(row);
            }
            for (index, (name, &bits)) in keeper.names.iter().zip(&witness.values).enumerate() {
                let value = Some((
                    intern(&mut rows.value_names, name),
                    keeper.slot.decode(index, bits),
                ));
                rows.witnesses.push(WitnessRow { value, ..row });
            }
        }
    }
}
