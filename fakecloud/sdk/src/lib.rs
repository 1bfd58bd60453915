//! Wire types and client for the fake cloud.
