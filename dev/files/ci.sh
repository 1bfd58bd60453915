#!/bin/sh
# Every check of the provider's Rust code. Arguments go to the harness, which installs its own API server.
set -eux
cd "$(dirname "$0")/.."

cargo fmt --check --package cluster-api-provider-acme --package acme-dev
cargo clippy --locked --workspace --all-targets -- -D warnings
cargo test --locked --workspace
cargo dev generate --check
# --strict fails on any rule that is broken, and on a MUST rule that conformance.yaml leaves unchecked.
cargo dev conformance run --strict "$@"
