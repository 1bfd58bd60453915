#!/bin/sh
# Every check of the provider's Rust code. The tests include the harness, which installs its own API server.
set -eux
cd "$(dirname "$0")/.."

cargo fmt --check --package cluster-api-provider-acme --package acme-dev
cargo clippy --locked --workspace --all-targets -- -D warnings
cargo dev generate --check
cargo test --locked --workspace
