//! Carries out commands on a back end.

use std::collections::{BTreeMap, HashMap};

use super::backend::{Backend, Build, Region};
use super::command::{Action, Collected, Command, Contents, Host, Id, Launch, Reply};
use super::pool::Pool;
use super::variables::Variables;
use crate::error::invalid;
use crate::source::Program;
use crate::{Error, Result};

pub(super) struct Executor<B: Backend> {
    modules: HashMap<Id, Loaded<B::Code>>,
    buffers: HashMap<Id, Region>,
    pool: Pool,
    failures: BTreeMap<u64, Error>,
    /// Last, so that it outlives the modules.
    backend: B,
}

struct Loaded<Code> {
    build: Build<Code>,
    variables: Variables,
    /// Earlier builds, into which a variable may still point.
    earlier: Vec<Code>,
}

impl<B: Backend> Host for Executor<B> {
    fn execute(&mut self, commands: &[Command]) -> Result<Reply> {
        self.backend.attach()?;
        let mut answer = Ok(Reply::Done);
        for Command { run, action } in commands {
            let cleans_up = matches!(action, Action::Free(_) | Action::RestoreVariables(_));
            answer = match run.and_then(|run| self.failures.get(&run)) {
                Some(failure) if !cleans_up => Err(failure.clone()),
                _ => self.perform(action),
            };
            match (&answer, run) {
                (Err(_), _) if self.backend.is_lost() => break,
                (Err(error), Some(run)) => _ = self.failures.entry(*run).or_insert(error.clone()),
                (Err(_), None) => break,
                (Ok(_), _) => {}
            }
        }
        answer
    }
}

impl<B: Backend> Executor<B> {
    pub fn new(backend: B) -> Self {
        Self {
            modules: HashMap::new(),
            buffers: HashMap::new(),
            pool: Pool::default(),
            failures: BTreeMap::new(),
            backend,
        }
    }

    fn perform(&mut self, action: &Action) -> Result<Reply> {
        match action {
            Action::Compile {
                module,
                program,
                kernels,
            } => return self.compile(*module, program, kernels),
            Action::Allocate {
                buffer,
                bytes,
                contents,
            } => {
                let region = self.pool.take(&mut self.backend, *bytes)?;
                self.buffers.insert(*buffer, region);
                match contents {
                    Contents::Zeros => self.backend.zero(region)?,
                    Contents::Bytes(bytes) => self.backend.write(region, bytes)?,
                    Contents::CopyOf(from) => {
                        self.backend.copy(*find(&self.buffers, *from)?, region)?
                    }
                }
            }
            Action::Write { buffer, bytes } => {
                self.backend.write(*find(&self.buffers, *buffer)?, bytes)?;
            }
            Action::Read(buffer) => {
                return self
                    .backend
                    .read(*find(&self.buffers, *buffer)?)
                    .map(Reply::Bytes);
            }
            Action::Free(id) => self.free(*id),
            Action::Launch(launch) => self.launch(launch)?,
            Action::SaveVariables(module) => {
                find(&self.modules, *module)?
                    .variables
                    .save(&mut self.backend)?;
            }
            Action::RestoreVariables(module) => {
                find(&self.modules, *module)?
                    .variables
                    .restore(&mut self.backend)?;
            }
            Action::Collect(words) => {
                return Ok(Reply::Collected(Collected {
                    counts: self.backend.collect(*words)?,
                    failures: std::mem::take(&mut self.failures).into_iter().collect(),
                }));
            }
        }
        Ok(Reply::Done)
    }

    fn compile(&mut self, module: Id, program: &Program, kernels: &[String]) -> Result<Reply> {
        let build = self.backend.compile(program, kernels)?;
        let variables = Variables::new(&mut self.backend, &build.variables)?;
        let mut earlier = Vec::new();
        if let Some(old) = self.modules.remove(&module) {
            variables.inherit(&mut self.backend, &old.variables)?;
            old.variables.free(&mut self.backend);
            earlier = old.earlier;
            earlier.push(old.build.code);
        }
        let interface = build.interface.clone();
        let loaded = Loaded {
            build,
            variables,
            earlier,
        };
        self.modules.insert(module, loaded);
        Ok(Reply::Compiled(interface))
    }

    fn launch(&mut self, launch: &Launch) -> Result<()> {
        let build = &find(&self.modules, launch.module)?.build;
        let mut words = launch.words.clone();
        for &(word, buffer) in &launch.pointers {
            words[word] += find(&self.buffers, buffer)?.address;
        }
        let parameters = build.interface.kernels[launch.kernel].parameters.iter();
        let arguments = parameters.scan(0, |start, parameter| {
            let argument = words[*start..].as_ptr().cast();
            *start += parameter.words();
            Some(argument)
        });
        let arguments: Vec<_> = arguments.collect();
        self.backend.launch(
            &build.code,
            launch.kernel,
            launch.geometry,
            &arguments,
            launch.slot,
        )
    }

    fn free(&mut self, id: Id) {
        if let Some(region) = self.buffers.remove(&id) {
            self.pool.put(region);
        } else if let Some(module) = self.modules.remove(&id) {
            module.variables.free(&mut self.backend);
        }
    }
}

impl<B: Backend> Drop for Executor<B> {
    fn drop(&mut self) {
        // A lost device has nothing left to free, and its errors have been reported.
        _ = self.backend.attach();
        let ids = self.buffers.keys().chain(self.modules.keys());
        for id in ids.copied().collect::<Vec<_>>() {
            self.free(id);
        }
        self.pool.empty(&mut self.backend);
    }
}

fn find<T>(table: &HashMap<Id, T>, id: Id) -> Result<&T> {
    let missing = || invalid!("a buffer or module is gone, because making it failed");
    table.get(&id).ok_or_else(missing)
}
