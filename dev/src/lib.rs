//! The project's own tools. All of this is internal: the product is `cargo dev`.
#![doc(hidden)]

pub mod archive;
pub mod demo;
pub mod dist;
pub mod example;
pub mod generate;
pub mod kind;
pub mod notices;
pub mod reference;
pub mod scaffold;
pub mod upstream;
