//! The fake cloud: its model in virtual time, and its program as users run it.

mod cli;
mod faults;
mod fixtures;
mod groups;
mod guests;
mod hypervisor;
mod model;
mod networks;
mod openapi;
mod sdk;
mod search;
mod server;
mod staying_up;
