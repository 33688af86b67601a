//! Structs as arguments, and variables that the host reads and writes.

use branchstat::prelude::*;

use crate::support::*;

on_both!(
    a_struct_is_filled_by_name_and_its_buffers_belong_to_the_run,
    a_struct_that_does_not_match_is_refused,
    constants_outlast_a_rebuild_and_a_run,
    a_counter_struct_is_read_by_field,
    a_variable_may_point_to_buffers,
    a_wrong_use_of_a_variable_is_refused,
);

fn state<'a>(input: &'a Buffer<f32>, output: &'a Buffer<f32>) -> Struct<'a> {
    let grid = Struct::new().field("tag", 100).field("spacing", 0.5);
    Struct::new()
        .field("grid", grid.field("origin", [0, 0, 10]))
        .field("shifts", [1000, 2000])
        .field("input", input)
        .field("output", output)
}

fn a_struct_is_filled_by_name_and_its_buffers_belong_to_the_run(device: &Device) -> Outcome {
    let module = kernels(device, "structs")?;
    let (input, output) = (device.upload(&[2f32, 4.])?, device.zeros(2)?);
    let state = state(&input, &output).field("optional", Arg::NULL);
    let results = Experiment::new("structs").runs(6).run(device, |sim| {
        sim.launch(&module, "advance", 2, (&state,))?;
        if sim.run() == 5 {
            assert_eq!(sim.read(&output)?, [1111., 2112.]);
        }
        Ok(())
    })?;
    assert_eq!(tally(&results.summary()?, "absent"), (12, Some(12)));
    assert_eq!(device.read(&output)?, [0., 0.]);

    let cost = device.measure("tests/kernels/structs.cu", "advance", 2, (&state,))?;
    assert!(cost.outputs_identical);
    assert_eq!(device.read(&output)?, [0., 0.]);
    Ok(())
}

fn a_struct_that_does_not_match_is_refused(device: &Device) -> Outcome {
    let module = kernels(device, "structs")?;
    let (reals, out) = (device.zeros::<f32>(2)?, device.zeros::<i32>(1)?);
    let advance = |state: Struct| device.launch(&module, "advance", 2, (state,));
    let partial = state(&reals, &reals);
    assert_refused(advance(partial.clone()), &["no value", "`optional`"]);
    let with = |name, value: Arg<'static>| advance(partial.clone().field(name, value));
    assert_refused(
        with("optionl", Arg::NULL),
        &["no field `optionl`", "`grid`"],
    );
    assert_refused(with("input", Arg::NULL), &["`input` is given twice"]);
    assert_refused(
        with("optional", 3.into()),
        &["field `optional`", "buffer of i32"],
    );

    let whole = Struct::new().field("whole", 2);
    let reveal =
        |secret: Arg, either: &Struct| device.launch(&module, "reveal", 1, (secret, either, &out));
    let secret = Arg::bytes(40_i32.to_le_bytes());
    assert_refused(
        reveal(Struct::new().into(), &whole),
        &["private", "4 bytes"],
    );
    assert_refused(reveal(Arg::bytes([1]), &whole), &["expected 4 bytes"]);
    assert_refused(
        reveal(secret.clone(), &whole.clone().field("real", 1)),
        &["share memory"],
    );
    reveal(secret, &whole)?;
    assert_eq!(device.read(&out)?, [42]);
    Ok(())
}

fn constants_outlast_a_rebuild_and_a_run(device: &Device) -> Outcome {
    let module = kernels(device, "structs")?;
    let out = device.zeros::<f32>(3)?;
    device.write_variable(&module, "weights", [1, 2, 3])?;
    device.write_variable(&module, "walls[1].height", 0.5)?;
    device.launch(&module, "weigh<1>", 3, &out)?;
    assert_eq!(device.read(&out)?, [1.5, 2.5, 3.5]);

    let mut firsts = Vec::new();
    Experiment::new("gain").runs(4).run(device, |sim| {
        if sim.run() % 2 == 0 {
            sim.write_variable(&module, "tuning::gain", 7)?;
        }
        sim.launch(&module, "weigh<10>", 3, &out)?;
        firsts.push(sim.read(&out)?[0]);
        Ok(())
    })?;
    assert_eq!(firsts, [70.5, 10.5, 70.5, 10.5]);
    assert_eq!(device.read_variable::<i32>(&module, "tuning::gain")?, [1]);
    assert_eq!(device.read_variable::<i32>(&module, "primes")?, [2, 3, 5]);
    Ok(())
}

fn a_counter_struct_is_read_by_field(device: &Device) -> Outcome {
    let module = kernels(device, "structs")?;
    let start = Struct::new().field("launches", 5).field("total", 1);
    device.write_variable(&module, "tally", start)?;
    let mut seen = Vec::new();
    Experiment::new("tally").runs(2).run(device, |sim| {
        sim.launch(&module, "add_to_tally<int>", 1, (2,))?;
        let launches = sim.read_variable::<u64>(&module, "tally.launches")?[0];
        seen.push((
            launches,
            sim.read_variable::<f32>(&module, "tally.total")?[0],
        ));
        Ok(())
    })?;
    assert_eq!(seen, [(6, 3.), (6, 3.)]);
    Ok(())
}

fn a_variable_may_point_to_buffers(device: &Device) -> Outcome {
    let module = kernels(device, "structs")?;
    let (input, output) = (device.upload(&[1, 2])?, device.upload(&[10, 20])?);
    let arrays = Struct::new()
        .field("input", &input)
        .field("output", &output);
    device.write_variable(&module, "arrays", arrays)?;
    let mut seen = Vec::new();
    Experiment::new("pointers").runs(3).run(device, |sim| {
        if sim.run() == 1 {
            sim.write(&input, &[5, 5])?;
        }
        sim.launch(&module, "copy_through_constant", 2, ())?;
        seen.push(sim.read(&output)?);
        Ok(())
    })?;
    assert_eq!(seen, [[11, 22], [15, 25], [11, 22]]);
    device.launch(&module, "copy_through_constant", 2, ())?;
    assert_eq!(device.read(&output)?, [11, 22]);

    drop(input);
    let launched = device.launch(&module, "copy_through_constant", 2, ());
    assert_refused(launched, &["`arrays`", "dropped"]);
    Ok(())
}

fn a_wrong_use_of_a_variable_is_refused(device: &Device) -> Outcome {
    let module = kernels(device, "structs")?;
    let write = |name, value: Arg| device.write_variable(&module, name, value);
    assert_refused(write("wieghts", 1.into()), &["`wieghts`", "`weights`"]);
    assert_refused(write("weights", [0; 5].into()), &["4 f32", "5 numbers"]);
    assert_refused(write("primes", [7].into()), &["`const`"]);
    assert_refused(write("walls[3].side", 1.into()), &["no element [3]"]);
    assert_refused(write("walls[0].side", 0.5.into()), &["does not fit in i32"]);
    let read = device.read_variable::<f32>(&module, "tally");
    assert_refused(read, &["as f32", "`launches`"]);
    Ok(())
}
