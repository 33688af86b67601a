//! The CPU's copy of CUDA's device library. The GPU half holds the expectations to the real one.

use branchstat::prelude::*;

use crate::support::*;

on_both!(
    maths,
    intrinsics,
    vectors,
    atomics,
    curand,
    sobol,
    narrow_reals,
    wide_tiles,
    libcu,
    cub,
    tensor_cores,
    inline_ptx
);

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

fn sobol(device: &Device) -> Outcome {
    check(device, "sobol").map(drop)
}

fn narrow_reals(device: &Device) -> Outcome {
    let (module, totals) = (kernels(device, "narrow")?, device.zeros::<u16>(4)?);
    assert_no_hits(&device.launch(&module, "check", 1, (0,))?);
    assert_no_hits(&device.launch(&module, "every_value", 1 << 16, ())?);
    assert_no_hits(&device.launch(&module, "contend", (4, 64), &totals)?);
    // 256 in half precision and in bfloat16, then a pair of 256 and 512.
    assert_eq!(device.read(&totals)?, [0x5c00, 0x4380, 0x5c00, 0x6000]);
    Ok(())
}

/// For a kernel in which the threads of a block work together.
fn check_together(device: &Device, file: &str) -> Outcome {
    let counts = device.launch(&kernels(device, file)?, "check", (3, 128), ())?;
    assert_no_hits(&counts);
    assert!(!integers(&counts, "visits").contains(&0));
    Ok(())
}

fn wide_tiles(device: &Device) -> Outcome {
    check_together(device, "wide_tiles")
}

fn libcu(device: &Device) -> Outcome {
    let totals = device.zeros::<i32>(3)?;
    let module = kernels(device, "libcu")?;
    assert_no_hits(&device.launch(&module, "check", (3, 128), ())?);
    device.launch(&module, "contend", (64, 96), &totals)?;
    assert_eq!(device.read(&totals)?, [6144, 6143, 12288]);
    let numbers = device.upload(&Vec::from_iter(0..1024))?;
    assert_no_hits(&device.launch(&module, "copy", (3, 128), &numbers)?);
    Ok(())
}

fn cub(device: &Device) -> Outcome {
    check_together(device, "cub")
}

fn tensor_cores(device: &Device) -> Outcome {
    check_together(device, "tensor_cores")
}

fn inline_ptx(device: &Device) -> Outcome {
    check_together(device, "ptx")
}

#[test]
fn the_cpu_reports_a_collective_that_lacks_a_thread() -> Outcome {
    let device = Device::cpu()?;
    let module = code(
        &device,
        "#include <cub/block/block_reduce.cuh>
        __global__ void k(int valid) { cub::BlockReduce<int, 64>().Sum(1, valid); }",
    )?;
    assert_refused(
        device.launch(&module, "k", (1, 32), (64,)),
        &["never reaches it"],
    );
    device.launch(&module, "k", (1, 32), (32,)).map(drop)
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
