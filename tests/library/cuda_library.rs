//! The CPU's copy of CUDA's device library. The GPU half holds the expectations to the real one.

use branchstat::prelude::*;

use crate::support::*;

on_both!(maths, intrinsics, vectors, atomics, curand);

fn check(device: &Device, file: &str) -> branchstat::Result<Module> {
    let module = kernels(device, file)?;
    let counts = device.launch(&module, "check", 1, (0,))?;
    assert_no_hits(&counts);
    assert!(!integers(&counts, "visits").contains(&0));
    Ok(module)
}

fn maths(device: &Device) -> Outcome {
    check(device, "maths").map(drop)
}

fn intrinsics(device: &Device) -> Outcome {
    check(device, "intrinsics").map(drop)
}

fn vectors(device: &Device) -> Outcome {
    check(device, "vectors").map(drop)
}

fn atomics(device: &Device) -> Outcome {
    let totals = device.zeros::<u64>(8)?;
    device.launch(&check(device, "atomics")?, "contend", (64, 96), &totals)?;
    let expected = [
        614_400,
        188_743_987_200,
        614_400,
        614_400,
        u64::MAX,
        400,
        4_294_352_896,
        1_226_178_560,
    ];
    assert_eq!(device.read(&totals)?, expected);
    Ok(())
}

/// `curand.csv` holds what cuRAND 13.0 drew on an H100.
fn curand(device: &Device) -> Outcome {
    let module = check(device, "curand")?;
    let (drawn, drawn_reals) = (device.zeros::<u32>(5)?, device.zeros::<f64>(4)?);
    for row in include_str!("../data/curand.csv").lines().skip(1) {
        let cells: Vec<_> = row.split(',').collect();
        let whole: Vec<u64> = cells[1..9]
            .iter()
            .map(|cell| cell.parse().unwrap())
            .collect();
        let real: Vec<f64> = cells[9..]
            .iter()
            .map(|cell| cell.parse().unwrap())
            .collect();
        let kernel = if cells[0] == "xorwow" {
            "xorwow"
        } else {
            "philox"
        };
        device.launch(
            &module,
            kernel,
            1,
            (whole[0], whole[1], whole[2], &drawn, &drawn_reals),
        )?;

        assert!(
            device
                .read(&drawn)?
                .into_iter()
                .map(u64::from)
                .eq(whole[3..].to_vec()),
            "{row}"
        );
        let got = device.read(&drawn_reals)?;
        assert_eq!((got[0] as f32, got[1]), (real[0] as f32, real[1]), "{row}");
        assert!(
            (2..4).all(|normal| (got[normal] - real[normal]).abs() < 2e-6),
            "{row}"
        );
    }
    Ok(())
}
