//! The commands of a generated provider's `cargo dev` that it does not copy.
//!
//! Each has `Options` for clap, and a `run` that takes the provider's root folder.

pub mod demo;
pub mod update;
