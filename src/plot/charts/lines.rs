//! Columns of the user's own table as lines, in the look of the other plots.

use std::sync::Arc;

use branchstat_base::error::listed;
use branchstat_base::invalid;
use branchstat_stats::Interval;
use polars::prelude::{DataFrame, DataType};

use super::{Chart, Content};
use crate::Result;
use crate::plot::figure::{Figure, Origin};
use crate::plot::layout::axis::Axis;
use crate::plot::layout::canvas::{Canvas, Rect};
use crate::plot::layout::heading::Legend;
use crate::plot::layout::mark::Mark;
use crate::plot::layout::panel::{Labels, Panel};
use crate::plot::layout::trace::{Curve, MAX_DOTS, join, mark};
use crate::plot::style::Style;

/// More would not be told apart, or would make too large a file.
const MAX_LINES: usize = 7;
const MAX_ROWS: usize = 2000;

struct Lines {
    along: String,
    names: Vec<String>,
    curves: Vec<Curve>,
}

impl Figure {
    /// Plots up to 7 columns of any table against another, such as timings, or a rate beside its
    /// formula. A column `y` gets intervals from `y_low` and `y_high` if the table has them.
    ///
    /// ```
    /// # use branchstat::prelude::*;
    /// let table = df!("n" => [1, 10, 100], "ours" => [1.0, 1.1, 1.2], "theirs" => [1.0, 2.0, 9.0])?;
    /// let figure = Figure::lines(&table, "n", &["ours", "theirs"])?.y_label("seconds");
    /// assert!(figure.to_svg()?.contains("theirs"));
    /// # Ok::<(), Error>(())
    /// ```
    pub fn lines(table: &DataFrame, x: &str, ys: &[&str]) -> Result<Self> {
        if !(1..=MAX_LINES).contains(&ys.len()) || table.height() > MAX_ROWS {
            return Err(invalid!(
                "a figure takes 1 to {MAX_LINES} lines of at most {MAX_ROWS} points"
            ));
        }
        let positions = numbers(table, x)?;
        let curves = ys.iter().map(|y| curve(table, &positions, y));
        let lines = Lines {
            along: x.to_owned(),
            names: ys.iter().map(|&name| name.to_owned()).collect(),
            curves: curves.collect::<Result<_>>()?,
        };
        let title = format!("{} against {x}", ys.join(", "));
        let content = Content {
            chart: Arc::new(lines),
            subtitle: String::new(),
            wanted: 1,
        };
        Self::new(Origin::Table(title, content), Style::default())
    }
}

/// Whatever is missing or not finite is `None`.
fn numbers(table: &DataFrame, name: &str) -> Result<Vec<Option<f64>>> {
    let unknown = |_| {
        invalid!(
            "the table has no column `{name}`. Its columns: {}",
            listed(table.get_column_names())
        )
    };
    let column = table
        .column(name)
        .map_err(unknown)?
        .strict_cast(&DataType::Float64)?;
    Ok(column
        .f64()?
        .iter()
        .map(|value| value.filter(|value| value.is_finite()))
        .collect())
}

fn curve(table: &DataFrame, positions: &[Option<f64>], name: &str) -> Result<Curve> {
    let values = numbers(table, name)?;
    let [low, high] =
        ["low", "high"].map(|end| numbers(table, &format!("{name}_{end}")).unwrap_or_default());
    let point = |row: usize| {
        let interval = || {
            Some(Interval {
                low: (*low.get(row)?)?,
                high: (*high.get(row)?)?,
            })
        };
        Some((
            positions[row]?,
            Mark::Value {
                value: values[row]?,
                interval: interval(),
                is_solid: true,
            },
        ))
    };
    let mut curve: Curve = (0..table.height()).filter_map(point).collect();
    curve.sort_by(|a, b| a.0.total_cmp(&b.0));
    Ok(curve)
}

impl Chart for Lines {
    fn len(&self) -> usize {
        1
    }

    fn legend(&self, _: usize, style: &Style) -> Legend {
        Legend::of_series(&self.names, style)
    }

    fn draw(&self, canvas: &mut Canvas, area: Rect, _: usize, style: &Style) {
        let points = || self.curves.iter().flatten();
        let x = Axis::of_positions(points().map(|&(x, _)| x).collect(), style.x_limits);
        let y = Axis::of_values(
            points().flat_map(|&(_, mark)| mark.extent()),
            style.y_limits,
            style.log,
        );
        let labels = Labels {
            title: "",
            x: style.x_label(&self.along),
            y: style.y_label(""),
        };
        let panel = Panel::frame(
            canvas,
            self.layout(1, area.width()).cell(area, 0),
            labels,
            x,
            y.signed(),
        );
        for (series, curve) in self.curves.iter().enumerate() {
            let visible: Curve = curve
                .iter()
                .copied()
                .filter(|&(x, _)| panel.x.holds(x))
                .collect();
            let (colour, is_dense) = (style.colour(series), visible.len() > MAX_DOTS);
            join(canvas, &panel, &visible, colour, is_dense);
            mark(canvas, &panel, &visible, colour, is_dense);
        }
    }
}
