//! The pool of workers, given commands directly.

use branchstat_base::Result;

use super::WorkerPool;
use crate::api::shape::Geometry;
use crate::choice::Choice;
use crate::protocol::{Action, Command, Launch};

/// Nobody hears the first error when it is a long queue that was sent.
#[test]
fn runs_that_were_dropped_make_their_collection_fail() -> Result<()> {
    let (mut pool, _) = WorkerPool::open(&[Choice::Cpu])?;
    let mut fails = |run, action| {
        pool.execute(&mut vec![Command { run, action }], None)
            .is_err()
    };
    // There is no such module, so it cannot be read back before the first run.
    let launch = Launch {
        module: 1,
        kernel: 0,
        geometry: Geometry {
            grid: [1; 3],
            block: [1; 3],
            shared_bytes: 0,
        },
        words: Vec::new(),
        pointers: Vec::new(),
        outputs: Vec::new(),
        heap: None,
        slot: 0,
        slot_words: 0,
        order: 0,
    };
    assert!(fails(None, Action::Time(launch)));
    assert!(fails(Some(0), Action::Free(2)));
    assert!(fails(None, Action::Collect(0)));
    Ok(())
}
