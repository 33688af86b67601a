//! Counts from elsewhere.

use branchstat::prelude::*;
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::{IndexedRandom, SliceRandom};

use crate::storage::assert_same_tables;
use crate::support::*;

pub fn from_csv(text: &str) -> branchstat::Result<Results> {
    Results::load(Scratch::new().write("counts.csv", text))
}

#[test]
fn counts_as_people_save_them() -> Outcome {
    let scratch = Scratch::new();
    let load = |text: &[u8]| Results::load(scratch.write("counts.csv", text));
    let clean = load(b"run,site,hits,visits\n0,a,3,1200\n1,a,5,2500\n")?;
    let text = "\u{feff}run\tsite\thits\tvisits\n0\ta\t3\t1200\n1\ta\t5\t2500";
    let utf16: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in [
        "\u{feff}Run;Site;HITS;Visits\r\n1;a;5;2.500\r\n;;;\r\n0;a;3;1.200\r\n".as_bytes(),
        b"Counts, March\n\n run , site , hits , visits ,\n0, a ,3.0,\"1,200\",\n\n1,a,5,2500,\n",
        &utf16,
    ] {
        assert_same_tables(&load(saved)?, &clean)?;
    }
    let rows = |rows: &str| load(format!("run,site,hits,visits\n\n{rows}").as_bytes());
    assert_refused(
        rows("0,a,1,2\n\n1,a,3,2"),
        &["line 5", "3 hits are more than 2"],
    );
    assert_refused(rows("0,a,-1,2"), &["line 3", "-1"]);
    assert_refused(rows("0,a,1,1.23E+12"), &["line 3", "rounded"]);
    assert_refused(rows("0,a,1,1,200"), &["line 3", "5 cells"]);
    assert_refused(
        load(b"run,site,count\n0,a,1"),
        &["no column `hits`", "`count`"],
    );
    Ok(())
}

#[test]
fn further_columns_are_typed_and_can_group() -> Outcome {
    let results = from_csv(
        "Run;Site;Hits;Visits;dt;Region;clamp\n\
         0;a;1;10;0,5;wall;TRUE\n0;a;2;20;0,5;core;TRUE\n\
         1;a;4;40;0,25;wall;false\n1;a;8;80;0,25;core;false",
    )?;
    assert_eq!(tally(&results.summary()?, "a"), (15, Some(150)));
    assert!(
        results
            .overview()?
            .contains("pooled over `dt`, `clamp`, `Region`")
    );

    let by_dt = results.summary_by(&["dt"])?;
    assert_eq!(
        (reals(&by_dt, "dt"), integers(&by_dt, "hits")),
        (vec![0.25, 0.5], vec![12, 3])
    );
    let by_region = results.summary_by(&["Region"])?;
    assert_eq!(texts(&by_region, "Region"), ["wall", "core"]);
    assert_eq!(
        (integers(&by_region, "hits"), integers(&by_region, "runs")),
        (vec![5, 10], vec![2, 2])
    );
    assert_eq!(results.runs()["clamp"].dtype(), &DataType::Boolean);

    let scratch = Scratch::new();
    results.save(scratch.path("out"))?;
    assert!(
        Results::load(scratch.path("out"))?
            .summary_by(&["Region"])?
            .equals_missing(&by_region)
    );
    Ok(())
}

#[test]
fn a_key_of_32_bits_matches_the_same_digits_in_another_file() -> Outcome {
    let scratch = Scratch::new();
    let counts = df!(
        "run" => [0u64, 1, 2],
        "dt" => [1e-7f32, 0.1, 0.3],
        "site" => ["a"; 3],
        "hits" => [1u64, 2, 3],
        "visits" => [10u64; 3],
    )?;
    branchstat::export(&counts, scratch.path("counts.parquet"))?;
    let narrow = Results::load(scratch.path("counts.parquet"))?.by(&["dt"])?;
    let wide = from_csv("run,dt,site,hits,visits\n0,1e-7,a,4,10\n1,0.1,a,5,10\n2,0.3,a,6,10")?;
    let table = narrow.compare(&wide)?.table();
    assert_eq!(reals(&table, "dt"), [1e-7, 0.1, 0.3]);
    Ok(())
}

#[test]
fn what_was_probably_not_meant_is_pointed_out() -> Outcome {
    let results = from_csv(
        "run,DT,site,hits,visits\n0,0.5,singular,1,9\n1,about 2,Singular.,1,9\n1,about 2,event,1,NA",
    )?;
    let words = results.by(&["dt"])?.overview()?;
    assert!(
        words.contains("`DT` is read as text") && words.contains("line 3: `about 2`"),
        "{words}"
    );
    assert!(
        words.contains(r#""singular" and "Singular." look alike"#),
        "{words}"
    );
    assert_eq!(tally(&results.summary()?, "event"), (1, None));
    Ok(())
}

#[test]
fn a_file_with_no_visits_holds_events() -> Outcome {
    let summary = from_csv("run,site,hits\n0,gave_up,3\n1,gave_up,0\n")?.summary()?;
    assert_eq!(
        (tally(&summary, "gave_up"), texts(&summary, "status")),
        ((3, None), vec!["event"])
    );
    assert_eq!(reals(&summary, "hits_per_run"), [1.5]);
    Ok(())
}

#[test]
fn what_a_file_says_of_its_runs_is_heeded() -> Outcome {
    let summary =
        from_csv("run,site,hits,visits,status\n0,a,1,9,ok\n1,a,5,9,Timeout\n")?.summary()?;
    assert_eq!(
        (tally(&summary, "a"), integers(&summary, "failed_runs")),
        ((1, Some(9)), vec![1])
    );
    assert_refused(
        from_csv("run,site,hits,seed\n0,a,1,7\n0,a,1,8"),
        &["several seeds"],
    );
    assert_refused(
        from_csv("run,site,hits,visits\n0,a,1,2\n1,a,1,"),
        &["line 3", "only some rows"],
    );

    let file = Scratch::new();
    let floats = df!("run" => [0], "site" => ["a"], "hits" => [1f32], "visits" => [3e9f32])?;
    branchstat::export(&floats, file.path("floats.parquet"))?;
    assert_refused(
        Results::load(file.path("floats.parquet")),
        &["row 1", "as integers"],
    );
    Ok(())
}

#[test]
fn a_long_file_is_read_whole_and_its_lines_are_named() -> Outcome {
    let rows = (0..500_000).map(|run| format!("{run},singular,1,1000\r\n"));
    let text = String::from_iter(
        ["run,site,hits,visits\r\n".to_owned()]
            .into_iter()
            .chain(rows),
    );
    assert_eq!(
        tally(&from_csv(&text)?.summary()?, "singular"),
        (500_000, Some(500_000_000))
    );
    assert_refused(
        from_csv(&(text + "7,\"two\nlines\",1,2\n8,a,3,2")),
        &["line 500004"],
    );
    Ok(())
}

fn mixed_rows() -> Vec<String> {
    let rows = (0..240u64).map(|row| {
        let (run, step, site) = (row / 6, row / 2 % 3, ["a", "b"][row as usize % 2]);
        format!(
            "{run},{},{step},{site},{},{}\n",
            run % 4,
            row * row % 37,
            100 + row
        )
    });
    rows.collect()
}

#[test]
fn the_order_of_rows_does_not_matter() -> Outcome {
    let answers = |rows: &[String]| -> branchstat::Result<Vec<DataFrame>> {
        let results = from_csv(&format!("run,x,step,site,hits,visits\n{}", rows.concat()))?;
        let tables = [
            results.summary_by(&["x", "step"])?,
            results.trend("x")?.table(),
            results.trend("step")?.table(),
            results.worst_runs(3)?.table(),
        ];
        let by_site = SortMultipleOptions::default().with_maintain_order(true);
        tables
            .iter()
            .map(|table| Ok(table.sort(["site"], by_site.clone())?))
            .collect()
    };
    let (mut rows, mut random) = (mixed_rows(), Xoshiro256PlusPlus::seed_from_u64(5));
    let expected = answers(&rows)?;
    for _ in 0..5 {
        rows.shuffle(&mut random);
        for (found, expected) in answers(&rows)?.iter().zip(&expected) {
            assert!(found.equals_missing(expected), "{found} {expected}");
        }
    }
    Ok(())
}

#[test]
fn a_damaged_file_is_refused_or_reported_but_never_panics() {
    const CELLS: [&str; 12] = [
        "",
        "-1",
        "0",
        "1e308",
        "-1e308",
        "NaN",
        "inf",
        "\"",
        "é\u{0}",
        "18446744073709551615",
        "1,5",
        "4294967295",
    ];
    let mut random = Xoshiro256PlusPlus::seed_from_u64(6);
    let text = format!(
        "run,x,step,site,hits,visits\n{}",
        mixed_rows()[..18].concat()
    );
    let (mut refused, mut reported) = (0, 0);
    for _ in 0..250 {
        let mut cells: Vec<_> = text
            .split_inclusive([',', '\n'])
            .map(str::to_owned)
            .collect();
        for _ in 0..2 {
            let damage = CELLS.choose(&mut random).unwrap();
            let cell =
                rand::seq::IndexedMutRandom::choose_mut(&mut cells[..], &mut random).unwrap();
            cell.replace_range(..cell.len() - 1, damage);
        }
        match from_csv(&cells.concat()).and_then(|results| results.report()) {
            Ok(_) => reported += 1,
            Err(_) => refused += 1,
        }
    }
    assert!(
        refused > 20 && reported > 20,
        "{refused} refused, {reported} reported"
    );
}
