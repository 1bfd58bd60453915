name: CI
on: [push, pull_request]
permissions:
  contents: read
env:
  # A newer Rust brings new lints, so take it when you choose.
  RUSTUP_TOOLCHAIN: "1.95"
jobs:
  test:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component rustfmt,clippy
      - run: .ci/run
      - uses: actions/setup-go@v6
        with:
          go-version-file: e2e/upstream/go.mod
          cache-dependency-path: e2e/upstream/go.sum
      - run: test -z "$(gofmt -l .)" && go vet -tags=e2e ./...
        working-directory: e2e/upstream
