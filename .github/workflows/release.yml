name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  build:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel]
    runs-on: ${{ matrix.runner }}
    # The Dockerfile's image, so that the programs ask for an old glibc however new the runner is.
    container: ${{ startsWith(matrix.runner, 'ubuntu') && 'rust:1.95-bookworm' || '' }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: cargo dev dist
      - name: Check that the tag is the version, and that the packed harness runs
        run: |
          if [ ! -d "dist/infrastructure-acme/$GITHUB_REF_NAME" ]; then
            echo "::error::The tag $GITHUB_REF_NAME is not the version in Cargo.toml."
            exit 1
          fi
          tar -xzf dist/acme-*.tar.gz -C "$RUNNER_TEMP" --strip-components 1
          "$RUNNER_TEMP/capi-conformance" lint "dist/infrastructure-acme/$GITHUB_REF_NAME"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: |
            dist/acme-*
            dist/infrastructure-acme
          if-no-files-found: error

  publish:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          path: built
      # Every runner writes the same manifests.
      - run: >-
          gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes
          built/*/acme-* built/ubuntu-24.04/infrastructure-acme/*/*
        env:
          GH_TOKEN: ${{ github.token }}

  action:
    name: Try the action on the release
    needs: publish
    strategy:
      matrix:
        runner: [ubuntu-24.04, macos-15]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: ./
        with:
          version: ${{ github.ref_name }}
          repository: ${{ github.repository }}
          arguments: lint deploy
