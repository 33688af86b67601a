//! Which device to open.

use branchstat_base::{Error, Result, invalid, settings};
use serde::{Deserialize, Serialize};

use crate::backend::Backend;
use crate::executor::Executor;
use crate::protocol::CommandSink;
use crate::{DeviceInfo, DeviceKind, gpu};

pub(crate) type Opened = (Box<dyn CommandSink>, DeviceInfo);

impl DeviceKind {
    /// The kind that `Device::auto` would open: the one that `BRANCHSTAT_DEVICE` names, or else a
    /// GPU if there is one. It is an error if the variable names no device.
    pub fn auto() -> Result<Self> {
        Ok(match Choice::parse("auto")?[0] {
            Choice::Auto if gpu::is_present() => Self::Gpu,
            Choice::Gpu(_) => Self::Gpu,
            Choice::Auto | Choice::Cpu => Self::Cpu,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Choice {
    Auto,
    Cpu,
    /// Numbered among those that `CUDA_VISIBLE_DEVICES` allows.
    Gpu(usize),
}

impl Choice {
    /// Reads `auto`, `cpu`, `gpu` or a list such as `gpu:0,1`. The environment may settle `auto`.
    pub fn parse(text: &str) -> Result<Vec<Self>> {
        let overriding = settings::DEVICE.text().filter(|_| text == "auto");
        let text = overriding.as_deref().unwrap_or(text);
        let choices = match text {
            "auto" => Some(vec![Self::Auto]),
            "cpu" => Some(vec![Self::Cpu]),
            "gpu" => Some(vec![Self::Gpu(0)]),
            _ => text.strip_prefix("gpu:").and_then(|numbers| {
                let numbers = numbers.split(',').map(|number| number.trim().parse().ok());
                numbers.map(|number| number.map(Self::Gpu)).collect()
            }),
        };
        choices.ok_or_else(|| {
            invalid!("`{text}` is not a device; choose auto, cpu, gpu, or several as in gpu:0,1")
        })
    }

    /// Opens the device in this process.
    pub(crate) fn open(self) -> Result<Opened> {
        fn over((backend, info): (impl Backend + 'static, DeviceInfo)) -> Opened {
            (Box::new(Executor::new(backend)), info)
        }
        match self {
            Self::Auto if gpu::is_present() => Self::Gpu(0).open().map_err(|error| {
                let cause = format!("{error}. To do without the GPU, set BRANCHSTAT_DEVICE=cpu");
                Error::new(error.kind(), cause)
            }),
            Self::Gpu(number) => gpu::Gpu::open(number).map(over),
            Self::Auto | Self::Cpu => crate::cpu::Cpu::open().map(over),
        }
    }

    /// What `Auto` turned out to be, so that a new worker never moves to another kind of device.
    pub(crate) fn settled(self, info: &DeviceInfo) -> Self {
        match (self, info.kind) {
            (Self::Auto, DeviceKind::Gpu) => Self::Gpu(0),
            (Self::Auto, _) => Self::Cpu,
            _ => self,
        }
    }
}
