//! Tables and figures as a notebook shows them. evcxr calls any method named `evcxr_display`.

mod containers;
mod output;
#[cfg(test)]
mod tests;
mod values;

use std::io::{self, Write};

use branchstat_base::invalid;
use branchstat_base::notebook::{Kernel, Message};
use branchstat_base::notice::warn;
use output::Output;

use crate::Result;

/// Shows a value as a table or a picture, when it ends a notebook cell or by [`show`](Self::show).
pub trait NotebookDisplay {
    /// Shows the value now, as an output of its own, so that a cell can have any number of them.
    /// Outside branchstat's kernel it prints a table as text, and of a figure its title.
    ///
    /// ```
    /// # use branchstat::prelude::*;
    /// # let results = ExperimentFile::read("kernels/quadratic.toml")?.run(&Device::cpu()?)?;
    /// for site in ["real_roots", "cancellation"] {
    ///     results.witnesses_at(site)?.show()?;
    ///     results.plot_rates()?.sites(&[site])?.show()?;
    /// }
    /// # Ok::<(), Error>(())
    /// ```
    fn show(&self) -> Result<()> {
        for output in self.notebook_outputs()? {
            match Kernel::of_process() {
                Some(kernel) => kernel.send(&Message::Display(output.bundle()?)),
                None => writeln!(io::stdout(), "{}", output.text())?,
            }
        }
        Ok(())
    }

    /// Shows the last value of a cell. Under branchstat's kernel, an error fails that cell.
    fn evcxr_display(&self) {
        if let Some(kernel) = Kernel::of_process() {
            if let Err(error) = self.show() {
                kernel.send(&Message::Failure(error.to_string()));
            }
            return;
        }
        let outputs = self.notebook_outputs();
        match outputs.and_then(|outputs| output::evcxr_block(&outputs)) {
            Ok(block) => _ = writeln!(io::stdout(), "{block}"),
            Err(error) => warn(error),
        }
    }

    #[doc(hidden)]
    fn notebook_outputs(&self) -> Result<Vec<Output<'_>>> {
        let name = std::any::type_name::<Self>();
        Err(invalid!(
            "a `{name}` shows only as the last value of a cell"
        ))
    }
}
