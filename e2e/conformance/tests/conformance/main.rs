//! Tests of the `capi-conformance` program, as its users run it.

mod faults;
mod harness;
mod init;
mod lint;
mod lint_proofs;
mod pools;
mod reports;
mod run;
mod run_proofs;
mod support;
mod toy;
mod verdicts;
