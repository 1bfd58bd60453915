//! The project's own tools. All of this is internal: the product is `cargo dev`.
#![doc(hidden)]

pub mod archive;
pub mod dist;
pub mod example;
pub mod excerpts;
pub mod generate;
pub mod kind;
pub mod new_provider;
pub mod notices;
pub mod reference;
pub mod upstream;
