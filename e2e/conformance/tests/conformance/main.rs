//! Tests of the `capi-conformance` program, as its users run it.

mod cases;
mod faults;
mod harness;
mod init;
mod lint;
mod lint_proofs;
mod managers;
mod reports;
mod run;
mod run_proofs;
mod support;
mod toy;
