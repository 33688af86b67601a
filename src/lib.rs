//! Count rare branches.
