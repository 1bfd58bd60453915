//! The fake cloud's SDK: its wire types, and a client for them.
//!
//! The client never retries. What is safe to repeat is for its caller to decide.

mod client;
mod error;
mod faults;
mod groups;
mod inspect;
mod journal;
pub mod limits;
mod networks;
mod operations;
mod pages;
mod reply;
mod token;
mod types;

pub use client::{ACCOUNT_HEADER, Client, IDEMPOTENCY_HEADER, OPERATOR_HEADER, REQUEST_ID_HEADER};
pub use error::{ApiError, Code, Error};
pub use faults::{ActiveFault, Effect, Fault};
pub use groups::{CreateGroup, Group, LaunchTemplate, Member, ResizeGroup, TemplateVersion};
pub use inspect::{NodeReport, NodeState, UserDataDigest};
pub use journal::{Actor, Counter, Entry, Journal, Operation, Outcome};
pub use networks::{CreateNetwork, Network, REGION_HEADER, Subnet};
pub use operations::{Created, LongOperation, Progress};
pub use token::{TokenError, parse_token, read_token_file};
pub use types::*;
