// What the manual's fragments of Rust take for granted.

pub use std::time::Duration;

pub use branchstat::prelude::*;
pub use branchstat::*;

pub type Outcome = std::result::Result<(), Box<dyn std::error::Error>>;

pub struct Given {
    pub device: Device,
    pub module: Module,
    pub results: Results,
    pub experiment: Experiment,
    pub simulate: Box<dyn Fn(&Sim) -> Result<()>>,
}

pub fn given() -> Result<Given> {
    let device = Device::auto()?;
    let module = device.load("example.cu")?;
    let kernels = device.load("example.cu")?;
    Ok(Given {
        results: Results::load(".stock")?,
        experiment: experiment(),
        simulate: Box::new(move |sim| {
            let matrix = sim.zeros::<f32>(64)?;
            sim.launch(&kernels, "paths", 64, (&matrix, 64, 0.2, sim.seed()))
        }),
        device,
        module,
    })
}

fn experiment() -> Experiment {
    Experiment::new("example").param("viscosity", 0.1)
}

/// For a fragment that speaks of `sim`.
pub fn in_a_run(device: &Device, run: impl Fn(&Sim) -> Result<()>) -> Result<()> {
    let runs = experiment().run(device, |sim| run(sim))?.runs();
    assert_eq!(runs["status"].str()?.get(0), Some("ok"), "{runs}");
    Ok(())
}
