//! The notebooks' kernels, against values that were found by other means.

use branchstat::prelude::*;
use statrs::distribution::{ContinuousCDF, Normal};

use crate::support::*;

on_both!(
    the_best_fit_is_the_certified_one,
    heston_with_constant_variance_is_black_scholes,
    heston_matches_a_published_price,
    negative_variance_grows_with_vol_of_vol,
);

/// The numbers at one position of the lines that start with a label.
fn column(text: &str, label: &str, position: usize) -> Vec<f64> {
    let lines = text.lines().filter(|line| line.starts_with(label));
    lines
        .filter_map(|line| line.split_whitespace().nth(position)?.parse().ok())
        .collect()
}

fn the_best_fit_is_the_certified_one(device: &Device) -> Outcome {
    let module = device.load("kernels/nist_fit.cu")?;
    let n = 500;
    for (name, size) in [("BoxBOD", 2), ("Eckerle4", 3), ("Rat43", 4)] {
        let text = std::fs::read_to_string(format!("data/nist/{name}.dat"))?;
        let (header, data) = text.rsplit_once("Data:").unwrap();
        let y = device.upload(&column(data, "", 0))?;
        let x = device.upload(&column(data, "", 1))?;
        let guess = device.upload(&column(header, "  b", 3))?;
        let (fitted, rss) = (device.zeros::<f64>(n * size)?, device.zeros::<f64>(n)?);
        let args = (&fitted, &rss, n, &x, &y, x.len(), &guess, 4.0, 100, 1);
        let counts = device.launch(&module, &format!("fit<{name}>"), n, args)?;
        assert_eq!(tally(&counts, "iteration_cap").1, Some(n as u64));

        let (fitted, rss) = (device.read(&fitted)?, device.read(&rss)?);
        let fits = rss.into_iter().zip(fitted.chunks(size));
        let finite = fits.filter(|(rss, _)| rss.is_finite());
        let (least, best) = finite.min_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
        let certified_rss = column(header, "Residual Sum of Squares:", 4)[0];
        assert!(
            (least / certified_rss - 1.0).abs() < 1e-9,
            "{name}: {least}"
        );

        let certified = column(header, "  b", 4);
        assert_eq!(certified.len(), size);
        for (found, certified) in best.iter().zip(certified) {
            // Magnitudes, because negating b1 and b2 gives Eckerle4 the same curve.
            let error = (found.abs() / certified - 1.0).abs();
            assert!(error < 1e-6, "{name}: {found} for {certified}");
        }
    }
    Ok(())
}

/// `model` has the parameters of the kernel `paths`, from `initial_variance` to `correlation`.
fn call_prices(
    device: &Device,
    model: [f64; 5],
    time_steps: u32,
    strikes: &[f32],
) -> branchstat::Result<Vec<f64>> {
    let module = device.load("kernels/heston.cu")?;
    let n = 1 << 18;
    let prices = device.zeros::<f32>(n)?;
    let mut args: Vec<Arg> = vec![(&prices).into(), n.into(), time_steps.into()];
    args.extend(model.map(Arg::from));
    args.push(1.into());
    device.launch(&module, "paths", n, args)?;

    let (values, strikes) = (device.zeros::<f64>(strikes.len())?, device.upload(strikes)?);
    let args = (&values, &strikes, &prices, n);
    device.launch(&module, "calls", (strikes.len(), 256), args)?;
    device.read(&values)
}

fn heston_with_constant_variance_is_black_scholes(device: &Device) -> Outcome {
    let (volatility, strikes) = (0.2, [80.0, 100.0, 120.0]);
    let variance = volatility * volatility;
    let prices = call_prices(device, [variance, variance, 2.0, 0.0, -0.7], 4, &strikes)?;
    for (price, strike) in prices.into_iter().zip(strikes.map(f64::from)) {
        let d = (100.0 / strike).ln() / volatility + volatility / 2.0;
        let normal = Normal::standard();
        let exact = 100.0 * normal.cdf(d) - strike * normal.cdf(d - volatility);
        // Four standard errors at the noisiest strike.
        assert!((price - exact).abs() < 0.15, "{price} for {exact}");
    }
    Ok(())
}

/// Equation 53 and table 4 of Fang and Oosterlee's 2008 paper on the COS method. The variance
/// reaches zero in this case, so it tests the truncation too.
fn heston_matches_a_published_price(device: &Device) -> Outcome {
    let model = [0.0175, 0.0398, 1.5768, 0.5751, -0.5711];
    let price = call_prices(device, model, 128, &[100.0])?[0];
    // Four standard errors, and a little for the bias of Euler's method.
    assert!((price - 5.785_155_450).abs() < 0.08, "{price}");
    Ok(())
}

fn negative_variance_grows_with_vol_of_vol(device: &Device) -> Outcome {
    let results = ExperimentFile::read("kernels/heston.toml")?.run(device)?;
    let summary = results.summary()?;
    assert_eq!(integers(&summary, "visits"), [30 * 4096 * 32; 6]);
    let rates = reals(&summary, "rate");
    assert!(rates.is_sorted_by(|a, b| a < b), "{rates:?}");
    assert!(rates[0] < 1e-4 && rates[5] > 0.4, "{rates:?}");
    Ok(())
}
