//! The fake cloud's SDK: its wire types, and a client for them.
//!
//! The client never retries. What is safe to repeat is for its caller to decide.

mod client;
mod error;
pub mod limits;
mod token;
mod types;

pub use client::{ACCOUNT_HEADER, Client, IDEMPOTENCY_HEADER, REQUEST_ID_HEADER};
pub use error::{ApiError, Code, Error};
pub use token::{TokenError, parse_token, read_token_file};
pub use types::*;
