//! `branchstat notebook`: runs notebooks with no browser and stores their outputs.

use std::fs;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use branchstat_base::notice::inform;
use branchstat_base::settings::{CODE, SHARD};

use super::document::Document;
use super::environment;
use super::local_paths::LocalPaths;
use super::outputs::{Event, Output, PLAIN, Stream};
use super::parameters::Parameter;
use super::session::{Session, Sink, StopButton};

/// Where a project keeps its notebooks.
pub const DEFAULT_FOLDER: &str = "notebooks";

/// Marks the name of a notebook that holds one shard's outputs.
const SHARD_MARK: &str = ".shard-";

/// Ends the name of a copy that holds the outputs up to a failed cell.
const FAILED_ENDING: &str = ".failed.ipynb";

/// The least time between two lines of progress. Each wait is twice the last, up to the longest.
const FIRST_SILENCE: Duration = Duration::from_secs(5);
const LONGEST_SILENCE: Duration = Duration::from_secs(600);

/// What `branchstat notebook` was asked to do.
pub struct RunOptions {
    /// The notebooks. If the list is empty, all in `notebooks/` are run.
    pub files: Vec<PathBuf>,
    /// The folder for the finished notebooks, if they are not to replace the originals.
    pub out: Option<PathBuf>,
    /// The name and the value of each `--param`.
    pub parameters: Vec<(String, String)>,
    /// The longest that a cell may run.
    pub cell_timeout: Option<Duration>,
    /// The index and the count of shards.
    pub shard: Option<(u32, u32)>,
}

/// A code cell as it is to be run.
struct PreparedCell {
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
    let (cells, shard) = (prepare_cells(&documents, &args.parameters)?, args.shard);
    let destinations = destinations(&documents, args.out.as_deref(), shard)?;

    let code = Vec::from_iter(cells.iter().flatten().map(|cell| &cell.source));
    let code = BuildHasherDefault::<DefaultHasher>::new().hash_one(code);
    let variables = shard.map(|(index, count)| {
        [
            (SHARD.0, format!("{index}/{count}").into()),
            (CODE.0, code.to_string().into()),
        ]
    });
    let entered = environment::enter(variables.into_iter().flatten().collect())?;
    let button = StopButton::default();
    signal_hook::flag::register(libc::SIGINT, button.is_pressed.clone())?;
    let (sink, outputs) = terminal();
    let mut session = Session::start(entered, button, sink)?;
    for ((mut document, cells), destination) in documents.into_iter().zip(cells).zip(destinations) {
        let started = Instant::now();
        session.begin_notebook(document.folder())?;
        let outcome = run_cells(
            &mut session,
            &outputs,
            &mut document,
            &cells,
            args.cell_timeout,
        );
        if let Err(failure) = outcome {
            let copy = destination.with_extension(&FAILED_ENDING[1..]);
            let outputs = match document.write(&copy) {
                Ok(()) => format!("The outputs so far are in {}", copy.display()),
                Err(error) => format!("The outputs so far could not be stored: {error:#}"),
            };
            bail!("{failure:#}\n{outputs}");
        }
        document.write(&destination)?;
        let seconds = started.elapsed().as_secs_f64();
        inform(format_args!(
            "Wrote {} after {seconds:.1} s",
            destination.display()
        ));
    }
    Ok(())
}

/// The code cells of each notebook, with the parameters in place.
fn prepare_cells(
    documents: &[Document],
    parameters: &[(String, String)],
) -> Result<Vec<Vec<PreparedCell>>> {
    let prepare = |(position, source)| PreparedCell {
        position,
        source,
        note: String::new(),
    };
    let mut all: Vec<Vec<PreparedCell>> = (documents.iter())
        .map(|document| document.code_cells.iter().cloned().map(prepare).collect())
        .collect();
    for (index, (name, value)) in parameters.iter().enumerate() {
        let parameter = Parameter { name, value };
        let is_repeated = parameters[..index].iter().any(|(other, _)| other == name);
        ensure!(!is_repeated, "--param {name} is given twice");
        let mut is_used = false;
        for cells in &mut all {
            for cell in cells {
                if let Some(value) = parameter.apply(&mut cell.source)? {
                    cell.note += &format!("Run with {name} = {value}\n");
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

/// A sink that shows progress and news on standard error, and passes on what is to be stored.
fn terminal() -> (Sink, Receiver<Output>) {
    let (sender, outputs) = mpsc::channel();
    let mut bar = None;
    let sink = move |event| match event {
        Event::Output(output) => _ = sender.send(output),
        Event::Status(text) => inform(text),
        Event::Progress(None) => bar = None,
        Event::Progress(Some(state)) => {
            let (began, next_line) = bar.get_or_insert((Instant::now(), FIRST_SILENCE));
            let elapsed = began.elapsed();
            if let Some(text) = state.get(PLAIN).filter(|_| elapsed >= *next_line) {
                *next_line = elapsed + elapsed.min(LONGEST_SILENCE);
                inform(format_args!("progress: {text}"));
            }
        }
    };
    (Box::new(sink), outputs)
}

fn run_cells(
    session: &mut Session,
    received: &Receiver<Output>,
    document: &mut Document,
    cells: &[PreparedCell],
    limit: Option<Duration>,
) -> Result<()> {
    let local_paths = LocalPaths::around(document.folder());
    let name = document.name.display().to_string();
    for (count, cell) in (1..).zip(cells) {
        let first_line = cell.source.trim().lines().next().unwrap_or_default();
        inform(format_args!(
            "{name} [{count}/{}] {first_line}",
            cells.len()
        ));
        let failure = session.run(&cell.source, count, limit).err();
        let message = failure.as_ref().map(ToString::to_string);

        let note = Output::Text(Stream::Stdout, cell.note.clone());
        let mut outputs = Vec::new();
        let all = [note].into_iter().chain(received.try_iter());
        // How the text was cut into messages is a matter of timing.
        for output in all.chain(failure.map(Output::Error)) {
            match (outputs.last_mut(), output) {
                (_, Output::Text(_, text)) if text.is_empty() => {}
                (Some(Output::Text(last, all)), Output::Text(stream, text)) if *last == stream => {
                    *all += &text;
                }
                (_, other) => outputs.push(other),
            }
        }
        let stored = outputs
            .iter()
            .map(|it| it.to_nbformat(count, |text| local_paths.hide(text)));
        document.set_outputs(cell.position, count, stored.collect());
        if let Some(message) = message {
            bail!(
                "{name} is unchanged, because code cell {count} (`{first_line}`) failed.\n{message}"
            );
        }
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
        let name = path.to_string_lossy();
        let is_output = name.contains(SHARD_MARK) || name.ends_with(FAILED_ENDING);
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
