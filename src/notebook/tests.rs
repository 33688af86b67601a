//! What a notebook is given to show.

use super::output::evcxr_block;
use crate::Result;
use crate::prelude::*;

const MARKUP: &str = "<i>$x$ & \"y\"</i>\nEVCXR_END_CONTENT";

/// What stock evcxr is given.
fn block(value: impl NotebookDisplay) -> Result<String> {
    evcxr_block(&value.notebook_outputs()?)
}

#[test]
fn a_long_or_wide_table_is_cut_short_and_says_so() -> Result<()> {
    let long = df!("n" => Vec::from_iter(0..100_000))?;
    let shown = block(&long)?;
    assert!(shown.len() < 5000 && shown.contains(">99999<") && shown.contains("100,000 rows"));
    let shown = block(long.clone().lazy())?;
    assert!(shown.contains(">39<") && !shown.contains(">40<") && shown.contains("first rows"));
    assert!(block(long.clear())?.contains("0 rows"));

    let columns = (0..500).map(|n| Column::new(format!("c{n}").into(), ["x".repeat(50_000)]));
    let shown = block(DataFrame::new(1, columns.collect())?)?;
    assert!(shown.len() < 100_000 && shown.contains("of 500 columns"));
    Ok(())
}

#[test]
fn a_value_next_to_a_whole_number_is_not_shown_as_one() -> Result<()> {
    let shown = block(Series::new(
        "x".into(),
        [1.000_000_119, 0.123_456_789, f64::NAN],
    ))?;
    for cell in [">1.000000119<", ">0.123457<", ">NaN<"] {
        assert!(shown.contains(cell), "{shown}");
    }
    Ok(())
}

#[test]
fn names_stay_text_in_everything_that_is_shown() -> Result<()> {
    let experiment = Experiment::new(MARKUP).runs(9).sweep("<i>", [MARKUP, "b"]);
    let results = experiment.run(&Device::cpu()?, |sim| {
        sim.add_counts("<i>site", sim.seed() % 9, 100)
    })?;
    for shown in [
        block(&results)?,
        block(results.sites())?,
        block(&results.counts()["site"])?,
        block(results.manifest())?,
        block(results.worst_runs(1)?)?,
        block(results.compare(&results)?)?,
        block(results.plot_rates()?)?,
        block(results.plots()?)?,
    ] {
        assert!(
            shown.contains("&lt;i&gt;") && !shown.contains("<i>"),
            "{shown}"
        );
        assert_eq!(shown.lines().count(), 3);
    }
    assert_eq!(block(results.plots()?)?.matches("<img ").count(), 4);
    Ok(())
}

#[test]
fn a_cell_may_wrap_anywhere_but_within_a_number() -> Result<()> {
    let shown = block(df!("rate" => [1.5e-7], "hash" => ["f".repeat(64)])?)?;
    assert!(
        shown.contains(r#"<span style="white-space:nowrap">1.5e-7</span>"#),
        "{shown}"
    );
    assert_eq!(shown.matches("nowrap").count(), 1);
    assert_eq!(shown.matches("break-all").count(), 1);
    Ok(())
}
