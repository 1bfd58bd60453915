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
      - uses: actions/setup-go@v6
        with:
          go-version-file: e2e/upstream/go.mod
          cache-dependency-path: e2e/upstream/go.sum
      - run: test -z "$(gofmt -l .)" && go vet ./...
        working-directory: e2e/upstream
