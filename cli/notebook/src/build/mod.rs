//! Builds cells on evcxr's behalf.
//!
//! evcxr runs `cargo` for every cell, and reaches [`proxy`]. The proxy has the real cargo build the
//! `:dep`s ([`dependencies`]) in a [`workspace`] shaped like the library's checkout, where the crates
//! that were compiled for this command are up to date ([`reuse`]). It gives the cell straight to
//! rustc ([`compiler`]), and shows rust-analyzer only the crates that it needs ([`graph`]).
//!
//! Only [`target_layout`] relies on more of cargo than its documented interfaces.

pub mod compiler;
mod dependencies;
mod files;
pub mod folder;
mod graph;
mod library;
pub mod pool;
pub mod proxy;
mod reuse;
mod target_layout;
mod workspace;

pub use reuse::first_build_notice;
