name: Cluster API conformance
description: Checks a Cluster API infrastructure provider with capi-conformance, from a release. It needs no Rust.

inputs:
  arguments:
    description: The command line, split at blanks and line ends. It is not given to a shell, so quotes have no meaning.
    default: run conformance.yaml
  working-directory:
    description: Where to run it.
    default: .
  version:
    description: The release's tag. By default the tag at which this action is used, or else the latest release.
    default: ""
  repository:
    description: Where the release is, as OWNER/NAME. By default this action's own repository.
    default: ""
  token:
    description: A token that can read the release.
    default: ${{ github.token }}

runs:
  using: composite
  steps:
    - name: Install capi-conformance
      shell: bash
      env:
        GH_TOKEN: ${{ inputs.token }}
        REPOSITORY: ${{ inputs.repository || github.action_repository }}
        VERSION: ${{ inputs.version }}
        ACTION_REF: ${{ github.action_ref }}
      run: |
        case "$RUNNER_OS-$RUNNER_ARCH" in
          Linux-X64) platform=linux-x86_64 ;;
          Linux-ARM64) platform=linux-aarch64 ;;
          macOS-X64) platform=macos-x86_64 ;;
          macOS-ARM64) platform=macos-aarch64 ;;
          *) echo "::error::There is no release for $RUNNER_OS on $RUNNER_ARCH. Use a Linux or macOS runner."; exit 2 ;;
        esac
        if [[ -z "$VERSION" && "$ACTION_REF" == v*.*.* ]]; then VERSION=$ACTION_REF; fi
        folder=$(mktemp -d "$RUNNER_TEMP/capi-conformance.XXXXXX")
        cd "$folder"
        gh release download ${VERSION:+"$VERSION"} --repo "$REPOSITORY" --pattern "acme-*-$platform.tar.gz*"
        shasum -a 256 -c acme-*.sha256
        tar -xzf acme-*.tar.gz --strip-components 1
        echo "$folder" >> "$GITHUB_PATH"
    - name: Run capi-conformance
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        ARGUMENTS: ${{ inputs.arguments }}
      run: |
        read -r -a words <<< "${ARGUMENTS//$'\n'/ }"
        if [[ "${words[0]}" == lint || "${words[0]}" == run ]]; then words+=(--report "markdown=$GITHUB_STEP_SUMMARY"); fi
        capi-conformance "${words[@]}"
