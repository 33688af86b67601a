//! Makes every copy of a kernel compute the same bits.

pub(crate) mod approximations;
pub(crate) mod rounding;
