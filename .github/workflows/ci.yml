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
    # Above the sum of the limits in .ci/run and its builds, so that a step which hangs is named.
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component rustfmt,clippy
      - uses: mamba-org/setup-micromamba@v2
      - name: Let Chromium and the libvirt host make their namespaces
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run

  go-vet:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version-file: e2e/upstream/go.mod
          cache-dependency-path: e2e/upstream/go.sum
      - run: go vet -tags=e2e ./...
        working-directory: e2e/upstream

  kind:
    # The runner's image has Docker, kind and kubectl.
    runs-on: ubuntu-24.04
    timeout-minutes: 120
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
      - uses: actions/setup-go@v6
        with:
          go-version-file: e2e/upstream/go.mod
          cache-dependency-path: e2e/upstream/go.sum
      - name: Let the runner reach the workload clusters, whose endpoints are on the cloud's Pod
        env:
          KUBECONFIG: target/acme-kind/kubeconfig
        run: |
          pod=$(kubectl get pods --namespace fakecloud --output 'jsonpath={.items[0].status.podIP}')
          node=$(kubectl get pods --namespace fakecloud --output 'jsonpath={.items[0].status.hostIP}')
          sudo ip route add "$pod" via "$node"
          echo "$pod balancers.fakecloud.svc" | sudo tee --append /etc/hosts
      - name: Run Cluster API's quick start
        run: |
          ACME_TOKEN=$(cat target/acme-kind/tokens) cargo dev upstream QuickStart --kubeconfig target/acme-kind/kubeconfig ||
            { tail --lines 200 target/upstream/*/QuickStart/spec.log; exit 1; }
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
