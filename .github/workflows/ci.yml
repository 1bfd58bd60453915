name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

env:
  # The oldest Rust that the project supports: a newer one brings new lints.
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component rustfmt,clippy
      - uses: mamba-org/setup-micromamba@v2
      - name: Let Chromium make its sandbox
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run

  kind:
    # The runner's image has Docker, kind and kubectl.
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - name: Install clusterctl
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          gh release download v1.14.0 --repo kubernetes-sigs/cluster-api --pattern clusterctl-linux-amd64 --dir "$RUNNER_TEMP"
          sudo install "$RUNNER_TEMP/clusterctl-linux-amd64" /usr/local/bin/clusterctl
      - run: cargo dev kind
        env:
          # clusterctl reads Cluster API's release from GitHub, which allows few anonymous calls.
          GITHUB_TOKEN: ${{ github.token }}
      - name: Delete the cluster, and find the cloud empty
        env:
          KUBECONFIG: target/acme-kind/kubeconfig
        run: |
          kubectl delete cluster demo --timeout 10m
          kubectl exec --namespace fakecloud deployment/fakecloud -- fakecloud instances list -o json |
            jq --exit-status 'length == 3 and all(.state == "terminated")'
      - name: Show what went wrong
        if: failure()
        env:
          KUBECONFIG: target/acme-kind/kubeconfig
        run: |
          set +e
          kubectl get pods,clusters,machines,acmemachines --all-namespaces
          kubectl logs --namespace acme-system deployment/acme-manager
          kubectl logs --namespace fakecloud deployment/fakecloud
      - run: cargo dev kind --delete
