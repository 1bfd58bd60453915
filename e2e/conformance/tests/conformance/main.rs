//! Tests of the `capi-conformance` program, as its users run it.

mod harness;
mod lint;
mod lint_proofs;
mod reports;
mod run;
mod run_proofs;
mod support;
mod toy;
