name: CI
on: [push, pull_request]
permissions:
  contents: read
jobs:
  test:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - run: cargo fmt --check --package cluster-api-provider-acme --package acme-dev
      - run: cargo clippy --workspace --all-targets -- -D warnings
      - run: cargo dev generate --check
      - run: cargo test --workspace
