//! A simulated cloud with the habits and faults of real ones.
//!
//! The product is the `fakecloud` program and its HTTP API; `fakecloud-sdk` is the client. Everything in this
//! library is internal, and public only for this workspace's tools and for wrappers of the program.

mod cli;
mod console;
mod guests;
#[doc(hidden)]
pub mod model;
mod server;

#[doc(hidden)]
pub use cli::{command, main};
#[doc(hidden)]
pub use server::{openapi::document as openapi, wire};
