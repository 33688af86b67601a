//! What a notebook is given to show.

use super::Rich;
use crate::Result;
use crate::prelude::*;

const MARKUP: &str = "<i>$x$ & \"y\"</i>\nEVCXR_END_CONTENT";

#[test]
fn a_long_or_wide_table_is_cut_short_and_says_so() -> Result<()> {
    let long = df!("n" => Vec::from_iter(0..100_000))?;
    let shown = long.rich()?;
    assert!(shown.len() < 5000 && shown.contains(">99999<") && shown.contains("100,000 rows"));
    let shown = long.clone().lazy().rich()?;
    assert!(shown.contains(">39<") && !shown.contains(">40<") && shown.contains("first rows"));
    assert!(long.clear().rich()?.contains("0 rows"));

    let columns = (0..500).map(|n| Column::new(format!("c{n}").into(), ["x".repeat(50_000)]));
    let shown = DataFrame::new(1, columns.collect())?.rich()?;
    assert!(shown.len() < 100_000 && shown.contains("of 500 columns"));
    Ok(())
}

#[test]
fn a_value_next_to_a_whole_number_is_not_shown_as_one() -> Result<()> {
    let shown = Series::new("x".into(), [1.000_000_119, 0.123_456_789, f64::NAN]).rich()?;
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
        results.rich()?,
        results.sites().rich()?,
        results.counts()["site"].rich()?,
        results.manifest().rich()?,
        results.worst_runs(1)?.rich()?,
        results.compare(&results)?.rich()?,
        results.plot_rates()?.rich()?,
        results.plots()?.rich()?,
    ] {
        assert!(
            shown.contains("&lt;i&gt;") && !shown.contains("<i>"),
            "{shown}"
        );
    }
    assert_eq!(results.plots()?.rich()?.matches("<img ").count(), 4);
    Ok(())
}
