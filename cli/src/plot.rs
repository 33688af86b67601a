//! `branchstat plot`, and the settings of a figure.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, ensure};
use branchstat::{ErrorKind, Figure, Results};
use branchstat_base::notice::{inform, warn};

use crate::discover::{figures_under, results_under};
use crate::flags::{Out, Sites, detail};
use crate::input::{Input, load_and_warn};

pub const CANNOT_KEEP: &str = "cannot keep the settings of a figure (--reset replaces it)";
const OUT: &str = "a folder for the plots. A figure that is already there keeps its settings";

#[derive(clap::Args)]
#[command(
    mut_arg("out", |out| Out::as_folder(out, OUT).required_unless_present("redraw")),
    mut_arg("site", |site| detail(site, "draw no other. Can be repeated")),
)]
pub struct PlotArgs {
    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    out: Out,
    /// The kind of image.
    #[arg(long, default_value = "svg", value_parser = ["svg", "png"])]
    format: String,
    /// Draw only these of the usual plots, by their file names, as in rates,convergence.
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    only: Vec<String>,
    /// Draw only the rate against this key, which may be any that --by takes.
    #[arg(long, value_name = "KEY", conflicts_with = "only")]
    against: Option<String>,
    /// Draw only a heat map over these two keys.
    #[arg(long, value_name = "X,Y", value_parser = pair::<String>, conflicts_with_all = ["only", "against"])]
    heat_map: Option<(String, String)>,
    /// Draw saved figures again, in place: these files, all in these folders, or with no name all
    /// under PATH.
    #[arg(long, value_name = "FILE", num_args = 0.., conflicts_with_all = ["out", "only", "against", "heat_map", "reset"])]
    redraw: Option<Vec<PathBuf>>,
    #[command(flatten)]
    style: StyleArgs,
    #[command(flatten)]
    sites: Sites,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Settings, which a saved figure keeps")]
pub struct StyleArgs {
    /// The title.
    #[arg(long, value_name = "TEXT")]
    title: Option<String>,
    /// The name of the horizontal axis.
    #[arg(long, value_name = "TEXT")]
    x_label: Option<String>,
    /// The name of the vertical axis.
    #[arg(long, value_name = "TEXT")]
    y_label: Option<String>,
    /// The ends of the horizontal axis.
    #[arg(long, value_name = "LOW,HIGH", value_parser = pair::<f64>, allow_hyphen_values = true)]
    x_limits: Option<(f64, f64)>,
    /// The ends of the vertical axis.
    #[arg(long, value_name = "LOW,HIGH", value_parser = pair::<f64>, allow_hyphen_values = true)]
    y_limits: Option<(f64, f64)>,
    /// The scale of the rates.
    #[arg(long, value_parser = ["log", "linear"])]
    scale: Option<String>,
    /// The colours of the series, as in 0072b2,d55e00.
    #[arg(
        long,
        visible_alias = "colors",
        value_name = "HEX,...",
        value_delimiter = ','
    )]
    colours: Vec<String>,
    /// The size in pixels.
    #[arg(long, value_name = "WIDTH,HEIGHT", value_parser = pair::<u32>)]
    size: Option<(u32, u32)>,
    /// Forget the settings of figures that are already there.
    #[arg(long)]
    reset: bool,
}

pub fn plot(args: PlotArgs) -> anyhow::Result<()> {
    let root = &args.input.path;
    let load = |path: &PathBuf| args.input.grouping.apply(load_and_warn(path)?);
    let Some(out) = &args.out.path else {
        let stored = results_under(root)?.into_iter();
        let stored = stored.map(|path| load(&path).map(|results| (path, results)));
        return args.redraw(&stored.collect::<Result<Vec<_>, _>>()?);
    };
    for path in results_under(root)? {
        let folder = out.join(path.strip_prefix(root)?);
        let drawn = load(&path)
            .map_err(Into::into)
            .and_then(|results| args.draw(&results, &folder));
        match &path == root {
            true => drawn?,
            false => drawn.with_context(|| path.display().to_string())?,
        }
    }
    Ok(())
}

impl PlotArgs {
    fn draw(&self, results: &Results, folder: &Path) -> anyhow::Result<()> {
        let grouping = &self.input.grouping;
        // If the flags say what to show, a saved figure keeps only its style.
        let is_specified =
            self.against.is_some() || self.heat_map.is_some() || grouping.is_chosen();
        let prefix = if grouping.divergence.is_set {
            "warps_"
        } else {
            ""
        };
        for (name, figure) in self.figures(results)? {
            let file = folder.join(format!("{prefix}{name}.{}", self.format));
            let figure = match self.style.keeps(&file) {
                true if is_specified => figure.styled_like(&file).context(CANNOT_KEEP)?,
                true => figure.drawn_like(&file).context(CANNOT_KEEP)?,
                false => figure,
            };
            self.style.save(figure, &self.sites.names, &file)?;
        }
        Ok(())
    }

    /// A figure that the user names must be drawn. One that is found in a folder is skipped with a
    /// warning if its results are not among the `stored`.
    fn redraw(&self, stored: &[(PathBuf, Results)]) -> anyhow::Result<()> {
        let root = &self.input.path;
        let named = self.redraw.as_deref().filter(|named| !named.is_empty());
        let only = stored.iter().find(|(path, _)| path == root);
        for path in named.unwrap_or(std::slice::from_ref(root)) {
            if named.is_some() && !path.is_dir() {
                let figure = match only {
                    Some((_, results)) => results.redraw(path)?,
                    None => Figure::redraw(path, stored)?,
                };
                self.style.save(figure, &self.sites.names, path)?;
                continue;
            }
            let mut has_drawn = false;
            for file in figures_under(path)? {
                match Figure::redraw(&file, stored) {
                    Ok(figure) => {
                        let saved = self.style.save(figure, &self.sites.names, &file);
                        saved.with_context(|| file.display().to_string())?;
                        has_drawn = true;
                    }
                    Err(why) if why.kind() == ErrorKind::Invalid => {
                        warn(format_args!("Left as it was: {why}"));
                    }
                    Err(error) => return Err(error.into()),
                }
            }
            ensure!(
                has_drawn,
                "no figure in {} shows these results. `--out DIR` draws the usual plots",
                path.display()
            );
        }
        Ok(())
    }

    fn figures(&self, results: &Results) -> anyhow::Result<Vec<(String, Figure)>> {
        let named = |name: String| name.replace(|c: char| !c.is_alphanumeric(), "_");
        if let Some(key) = &self.against {
            return Ok(vec![(
                named(format!("rate_by_{key}")),
                results.plot_against(key)?,
            )]);
        } else if let Some((x, y)) = &self.heat_map {
            return Ok(vec![(
                named(format!("heat_map_{x}_{y}")),
                results.plot_heat_map(x, y)?,
            )]);
        }
        let mut plots = results.plots()?;
        let names: Vec<_> = plots.iter().map(|(name, _)| name.as_str()).collect();
        for name in &self.only {
            ensure!(
                names.contains(&name.as_str()),
                "there is no plot `{name}`. The plots: {}",
                names.join(", ")
            );
        }
        plots.retain(|(name, _)| self.only.is_empty() || self.only.contains(name));
        Ok(plots)
    }
}

impl StyleArgs {
    /// Whether there is a figure in this file whose settings should stay.
    pub fn keeps(&self, file: &Path) -> bool {
        !self.reset && file.exists()
    }

    /// Saves the figure with these settings on top of its own.
    pub fn save(&self, mut figure: Figure, sites: &[String], file: &Path) -> anyhow::Result<()> {
        if !sites.is_empty() {
            figure = figure.sites(sites)?;
        }
        if !self.colours.is_empty() {
            figure = figure.colours(&self.colours)?;
        }
        figure = self.title.iter().fold(figure, Figure::title);
        figure = self.x_label.iter().fold(figure, Figure::x_label);
        figure = self.y_label.iter().fold(figure, Figure::y_label);
        if let Some((low, high)) = self.x_limits {
            figure = figure.x_limits(low, high)?;
        }
        if let Some((low, high)) = self.y_limits {
            figure = figure.y_limits(low, high)?;
        }
        if let Some(scale) = &self.scale {
            figure = figure.log(scale == "log");
        }
        if let Some((width, height)) = self.size {
            figure = figure.size(width, height);
        }
        figure.save(file)?;
        inform(format_args!("Drew {}", file.display()));
        Ok(())
    }
}

fn pair<T: FromStr>(text: &str) -> Result<(T, T), &'static str> {
    let parts = text.split_once(',');
    let pair =
        parts.and_then(|(first, second)| first.trim().parse().ok().zip(second.trim().parse().ok()));
    pair.ok_or("write two values with a comma between them")
}
