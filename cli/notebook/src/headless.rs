//! `branchstat notebook`: runs notebooks with no browser and stores their outputs.

use std::fs;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use branchstat_base::settings::{CODE, SHARD};

use super::cell::Cell;
use super::document::Document;
use super::local_paths::LocalPaths;
use super::parameters::Parameter;
use super::session::Session;
use branchstat_base::notice::inform;

/// Where a project keeps its notebooks.
pub const DEFAULT_FOLDER: &str = "notebooks";

/// Marks the name of a notebook that holds one shard's outputs.
const SHARD_MARK: &str = ".shard-";

/// What `branchstat notebook` was asked to do.
pub struct RunOptions {
    /// The notebooks. None stands for all in `notebooks/`.
    pub files: Vec<PathBuf>,
    /// The folder for the finished notebooks, if they are not to replace the originals.
    pub out: Option<PathBuf>,
    /// Each is `NAME=VALUE`.
    pub parameters: Vec<String>,
    /// The longest that a cell may run.
    pub timeout: Option<Duration>,
    /// The index and the count of shards.
    pub shard: Option<(u32, u32)>,
}

/// A code cell as it is to be run.
struct Step {
    position: usize,
    source: String,
    /// Says which values came from the command line, since the stored source keeps its own.
    note: String,
}

/// Runs the notebooks in turn, and stops at the first that fails. Call before any thread starts.
pub fn run(args: RunOptions) -> Result<()> {
    let files = if args.files.is_empty() {
        default_notebooks()?
    } else {
        args.files
    };
    let documents: Vec<Document> = (files.iter())
        .map(|file| Document::read(file))
        .collect::<Result<_>>()?;
    let parameters: Vec<Parameter> = (args.parameters.iter())
        .map(|text| text.parse())
        .collect::<Result<_>>()?;
    let (steps, shard) = (steps(&documents, &parameters)?, args.shard);
    let destinations = destinations(&documents, args.out.as_deref(), shard)?;

    let code = Vec::from_iter(steps.iter().flatten().map(|step| &step.source));
    let code = BuildHasherDefault::<DefaultHasher>::new().hash_one(code);
    let variables = shard.map(|(index, count)| {
        [
            (SHARD.0, format!("{index}/{count}")),
            (CODE.0, code.to_string()),
        ]
    });
    let mut session = Session::start(variables.into_iter().flatten())?;
    for ((mut document, steps), destination) in documents.into_iter().zip(steps).zip(destinations) {
        let started = Instant::now();
        run_cells(&mut session, &mut document, &steps, args.timeout)?;
        document.write(&destination)?;
        let seconds = started.elapsed().as_secs_f64();
        inform(format_args!(
            "Wrote {} after {seconds:.1} s",
            destination.display()
        ));
    }
    Ok(())
}

/// The steps of each notebook, with the parameters in place.
fn steps(documents: &[Document], parameters: &[Parameter]) -> Result<Vec<Vec<Step>>> {
    let step = |(position, source)| Step {
        position,
        source,
        note: String::new(),
    };
    let mut all: Vec<Vec<Step>> = (documents.iter())
        .map(|document| document.code_cells.iter().cloned().map(step).collect())
        .collect();
    for (index, parameter) in parameters.iter().enumerate() {
        let name = &parameter.name;
        let is_repeated = parameters[..index].iter().any(|other| other.name == *name);
        ensure!(!is_repeated, "--param {name} is given twice");
        let mut is_used = false;
        for steps in &mut all {
            for step in steps {
                if let Some(value) = parameter.apply(&mut step.source)? {
                    step.note += &format!("Run with {name} = {value}\n");
                    is_used = true;
                    break;
                }
            }
        }
        ensure!(
            is_used,
            "--param {name} would change nothing: no cell has `let {name} = ...` or `const {name}` \
             outside braces"
        );
    }
    Ok(all)
}

fn run_cells(
    session: &mut Session,
    document: &mut Document,
    steps: &[Step],
    limit: Option<Duration>,
) -> Result<()> {
    session.begin_notebook(document.folder())?;
    let local_paths = LocalPaths::around(document.folder());
    let name = document.name.display().to_string();
    for (
        count,
        Step {
            position,
            source,
            note,
        },
    ) in (1..).zip(steps)
    {
        let first_line = source.trim().lines().next().unwrap_or_default();
        inform(format_args!(
            "{name} [{count}/{}] {first_line}",
            steps.len()
        ));
        let mut outputs = session.run(&Cell { source }, limit).map_err(|cause| {
            anyhow!(
                "{name} is unchanged, because code cell {count} (`{first_line}`) failed: {cause:#}"
            )
        })?;
        outputs.stderr.insert_str(0, note);
        outputs.texts().for_each(|text| local_paths.hide(text));
        document.set_outputs(*position, count, &outputs);
    }
    Ok(())
}

fn default_notebooks() -> Result<Vec<PathBuf>> {
    const FIX: &str = "Name the notebooks to run, or start from the folder that holds notebooks/";
    let entries = fs::read_dir(DEFAULT_FOLDER)
        .map_err(|error| anyhow!("cannot read {DEFAULT_FOLDER}/: {error}. {FIX}"))?;
    let mut files = Vec::new();
    for entry in entries {
        let path = entry?.path();
        let is_output = path.to_string_lossy().contains(SHARD_MARK);
        if path.extension().is_some_and(|kind| kind == "ipynb") && !is_output {
            files.push(path);
        }
    }
    ensure!(
        !files.is_empty(),
        "there is no .ipynb file in {DEFAULT_FOLDER}/. {FIX}"
    );
    files.sort();
    Ok(files)
}

/// Where each notebook will go, checked now rather than after the build.
fn destinations(
    documents: &[Document],
    out: Option<&Path>,
    shard: Option<(u32, u32)>,
) -> Result<Vec<PathBuf>> {
    let create = |folder: &Path| {
        fs::create_dir_all(folder)
            .and_then(|()| folder.canonicalize())
            .with_context(|| format!("cannot create the --out folder {}", folder.display()))
    };
    let out = out.map(create).transpose()?;

    let mut destinations = Vec::new();
    for document in documents {
        let mut destination = match (&out, document.name.file_name()) {
            (Some(folder), Some(name)) => folder.join(name),
            _ => document.path.clone(),
        };
        if let Some((index, count)) = shard {
            let mut name = destination.file_stem().unwrap_or_default().to_owned();
            name.push(format!("{SHARD_MARK}{index}-of-{count}.ipynb"));
            destination.set_file_name(name);
        }
        if destinations.contains(&destination) {
            bail!(
                "two of the notebooks would be written to {}. Run them separately",
                destination.display()
            );
        }
        Document::check_writable(&destination).map_err(|cause| {
            anyhow!(
                "cannot write {}: {cause:#}. Choose another folder with --out",
                destination.display()
            )
        })?;
        destinations.push(destination);
    }
    Ok(destinations)
}
