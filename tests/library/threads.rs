//! Shared memory, barriers, warps, variables and arguments behave alike on both back ends.

use branchstat::prelude::*;

use crate::support::*;

on_both!(
    a_tree_reduction_in_dynamic_shared_memory,
    shared_memory_beyond_48_kib,
    shuffles_and_votes,
    a_thread_may_spin_until_a_later_one_acts,
    variables_keep_their_values_between_launches,
    arguments_are_evaluated_from_the_left,
    numbers_take_the_declared_types,
);

fn a_tree_reduction_in_dynamic_shared_memory(device: &Device) -> Outcome {
    let module = kernels(device, "threads")?;
    let values: Vec<i64> = (0..3 * 1024).collect();
    let (input, sums) = (device.upload(&values)?, device.zeros::<i64>(3)?);
    let shape = Shape::grid(3, 1024).shared_bytes(1024 * 8);
    device.launch(&module, "tree_sum<long long>", shape, (&input, &sums))?;
    let expected: Vec<i64> = values
        .chunks(1024)
        .map(|block| block.iter().sum())
        .collect();
    assert_eq!(device.read(&sums)?, expected);
    Ok(())
}

fn shared_memory_beyond_48_kib(device: &Device) -> Outcome {
    let n = 15_000;
    let values = device.upload(&Vec::from_iter(0..n))?;
    let shape = Shape::threads(100).shared_bytes(4 * n as usize);
    device.launch(&kernels(device, "threads")?, "reverse", shape, (&values, n))?;
    assert!(device.read(&values)?.into_iter().eq((0..n).rev()));
    Ok(())
}

fn shuffles_and_votes(device: &Device) -> Outcome {
    let counts = device.launch(&kernels(device, "threads")?, "warp_functions", (5, 72), ())?;
    assert_no_hits(&counts);
    assert_eq!(tally(&counts, "partial ballot").1, Some(5 * 8));
    assert_eq!(tally(&counts, "together again").1, Some(5 * 64));
    Ok(())
}

fn a_thread_may_spin_until_a_later_one_acts(device: &Device) -> Outcome {
    let baton = device.zeros::<u32>(1)?;
    device.launch(&kernels(device, "threads")?, "relay", 5, &baton)?;
    assert_eq!(device.read(&baton)?, [5]);
    Ok(())
}

fn variables_keep_their_values_between_launches(device: &Device) -> Outcome {
    let (module, twin) = (kernels(device, "threads")?, kernels(device, "threads")?);
    let out = device.zeros::<i32>(1)?;
    let total = |module, kernel| {
        device.launch(module, kernel, 1, &out)?;
        Ok::<_, Error>(device.read(&out)?[0])
    };
    assert_eq!(total(&module, "accumulate")?, 8);
    assert_eq!(total(&module, "accumulate_by<1000>")?, 1008);
    assert_eq!(total(&module, "accumulate")?, 1018);
    assert_eq!(total(&twin, "accumulate")?, 8);
    Ok(())
}

fn arguments_are_evaluated_from_the_left(device: &Device) -> Outcome {
    let out = device.zeros::<i32>(3)?;
    device.launch(&kernels(device, "threads")?, "argument_order", 1, &out)?;
    assert_eq!(device.read(&out)?, [123, 4, 560]);
    Ok(())
}

fn numbers_take_the_declared_types(device: &Device) -> Outcome {
    let (out, quads) = (
        device.zeros::<f64>(7)?,
        device.upload(&[1.0_f32, 2.0, 3.0, 4.0])?,
    );
    let args = (&out, &quads, -5.0, u64::MAX, 3, true, 1, [0.0, 0.0, 0.25]);
    device.launch(&kernels(device, "threads")?, "typed", 1, args)?;
    assert_eq!(device.read(&out)?, [4.0, -5.0, 15.0, 3.0, 1.0, 1.0, 0.25]);
    Ok(())
}
