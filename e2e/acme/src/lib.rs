//! The project's own tools. All of this is internal: the product is `cargo dev`.
#![doc(hidden)]

pub mod archive;
pub mod demo;
pub mod dist;
pub mod generate;
pub mod kind;
pub mod reference;
pub mod rig;
pub mod scaffold;
pub mod simulation;

use std::path::Path;

/// The checkout that this was built from.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("this package is two folders down")
}
