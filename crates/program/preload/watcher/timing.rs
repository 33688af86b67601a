//! Times each launch with a pair of events, for `measure`.

use std::collections::BTreeMap;
use std::sync::{LazyLock, Mutex};

use crate::driver::{Failure, Outcome, Status, Word, cu, get};
use crate::protocol::{TIMING, Verb};
use crate::streams::Stream;
use crate::{channel, process};

/// The events are read and destroyed when there are this many pairs.
const MAX_PENDING: usize = 4096;

pub static IS_WANTED: LazyLock<bool> = LazyLock::new(|| std::env::var_os(TIMING).is_some());
/// Each launch's kernel, and the events around it.
static PENDING: Mutex<Vec<(Vec<u8>, [Word; 2])>> = Mutex::new(Vec::new());

pub fn timed(symbol: &[u8], stream: Stream, launch: &dyn Fn() -> Status) -> Status {
    if !*IS_WANTED {
        return launch();
    }
    process::await_exit();
    if PENDING.lock().unwrap().len() >= MAX_PENDING {
        report();
    }
    let (event, mut status) = (|| get!(Word, cuEventCreate(0_u32)), None);
    let mut time = || -> Outcome {
        let events = [event()?, event()?];
        cu!(cuEventRecord(events[0], stream.handle))?;
        status = Some(launch());
        cu!(cuEventRecord(events[1], stream.handle))?;
        PENDING.lock().unwrap().push((symbol.to_vec(), events));
        Ok(())
    };
    time().unwrap_or_else(Failure::report);
    status.unwrap_or_else(launch)
}

/// Waits for the timed launches, and sends each kernel's total.
pub fn report() {
    let mut totals = BTreeMap::<_, (u64, f64)>::new();
    let pending = std::mem::take(&mut *PENDING.lock().unwrap());
    let outcome = pending.into_iter().try_for_each(|(symbol, [start, end])| {
        cu!(cuEventSynchronize(end))?;
        let (launches, milliseconds) = totals.entry(symbol).or_default();
        *milliseconds += f64::from(get!(f32, cuEventElapsedTime(start, end))?);
        *launches += 1;
        cu!(cuEventDestroy_v2(start)).and(cu!(cuEventDestroy_v2(end)))
    });
    outcome.unwrap_or_else(Failure::report);
    for (symbol, (launches, milliseconds)) in totals {
        channel::tell(
            Verb::Time,
            &[&symbol, &launches.to_string(), &milliseconds.to_string()],
        );
    }
}
