//! Builds cells on evcxr's behalf.
//!
//! evcxr believes that it runs cargo for every cell, but reaches [`proxy`]. That has cargo build the
//! `:dep`s in a [`workspace`] shaped like the library's checkout, where what was compiled for this
//! command is up to date ([`seed`]). It gives the cell itself straight to rustc ([`compiler`]), and
//! tells rust-analyzer of only the crates that it needs ([`graph`]).

mod compiler;
mod files;
pub mod folder;
mod graph;
mod library;
pub mod pool;
pub mod proxy;
mod seed;
mod workspace;

pub use library::LIBRARY;
pub use seed::{FIRST_BUILD_NOTICE, first_build_is_due};
