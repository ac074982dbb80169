# Publishes a tag vVERSION: the image for amd64 and arm64, the chart, the programs and the crates.
# It needs the variable REGISTRY (a host and a path, for the image and the chart), and the secrets
# REGISTRY_USER, REGISTRY_PASSWORD and CARGO_REGISTRY_TOKEN.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

env:
  REGISTRY: ${{ vars.REGISTRY }}

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    outputs:
      version: ${{ steps.version.outputs.version }}
    steps:
      - uses: actions/checkout@v4
      - name: The tag is the version of the crates and of the chart
        id: version
        run: |
          version=${GITHUB_REF_NAME#v}
          grep -Fx "version = \"$version\"" Cargo.toml
          grep -Fx "version: $version" deploy/chart/Chart.yaml
          test -n "$REGISTRY"
          echo "version=$version" >>"$GITHUB_OUTPUT"
      - run: rustup toolchain install 1.95 --component clippy,rustfmt && rustup default 1.95
      - run: .ci/run
      - run: scripts/package

  build:
    needs: check
    strategy:
      matrix:
        include:
          - {architecture: amd64, runner: ubuntu-24.04}
          - {architecture: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    env:
      TAG: ${{ needs.check.outputs.version }}-${{ matrix.architecture }}
    steps:
      - uses: actions/checkout@v4
      - name: Build the image, and run both of its programs
        run: |
          docker build --tag "$REGISTRY/gpujob:$TAG" .
          docker run --rm --read-only "$REGISTRY/gpujob:$TAG" --version
          docker run --rm --read-only --entrypoint gpuctl "$REGISTRY/gpujob:$TAG" --version
      - name: Push it
        env:
          REGISTRY_USER: ${{ secrets.REGISTRY_USER }}
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          docker login "${REGISTRY%%/*}" --username "$REGISTRY_USER" --password-stdin <<<"$REGISTRY_PASSWORD"
          docker push "$REGISTRY/gpujob:$TAG"

  programs:
    needs: check
    strategy:
      matrix:
        # The oldest Linux runners, so that the programs need no newer glibc than users have.
        include:
          - {platform: linux-amd64, runner: ubuntu-22.04}
          - {platform: linux-arm64, runner: ubuntu-22.04-arm}
    runs-on: ${{ matrix.runner }}
    env:
      ARCHIVE: gpujob-${{ needs.check.outputs.version }}-${{ matrix.platform }}.tar.gz
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: |
          cargo build --locked --release --package gpujob-operator --package gpuctl
          tar -czf "$ARCHIVE" LICENSE-APACHE LICENSE-MIT -C target/release gpuctl kubectl-gpujob gpujob-operator
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.platform }}
          path: ${{ env.ARCHIVE }}

  publish:
    needs: [check, build, programs]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    env:
      VERSION: ${{ needs.check.outputs.version }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          path: ${{ runner.temp }}/files
          merge-multiple: true
      - name: One image for both architectures, and a chart that names it
        env:
          REGISTRY_USER: ${{ secrets.REGISTRY_USER }}
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          docker login "${REGISTRY%%/*}" --username "$REGISTRY_USER" --password-stdin <<<"$REGISTRY_PASSWORD"
          helm registry login "${REGISTRY%%/*}" --username "$REGISTRY_USER" --password-stdin <<<"$REGISTRY_PASSWORD"
          docker buildx imagetools create --tag "$REGISTRY/gpujob:$VERSION" "$REGISTRY/gpujob:$VERSION"-{amd64,arm64}
          cp -r deploy/chart "$RUNNER_TEMP/chart"
          sed -i "s|^  repository: \"\"|  repository: $REGISTRY/gpujob|" "$RUNNER_TEMP/chart/values.yaml"
          helm package "$RUNNER_TEMP/chart" --destination "$RUNNER_TEMP/files"
          helm push "$RUNNER_TEMP/files/gpujob-$VERSION.tgz" "oci://$REGISTRY/charts"
      - name: The release, with its files
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          cp deploy/chart/files/crds.yaml "$RUNNER_TEMP/files"
          (cd "$RUNNER_TEMP/files" && sha256sum -- * >"$RUNNER_TEMP/SHA256SUMS")
          awk '/^## / { sections++; next } sections == 1' CHANGELOG.md |
            sed "s|](docs/|]($GITHUB_SERVER_URL/$GITHUB_REPOSITORY/blob/$GITHUB_REF_NAME/docs/|g" >"$RUNNER_TEMP/notes.md"
          gh release create "$GITHUB_REF_NAME" --verify-tag --notes-file "$RUNNER_TEMP/notes.md" \
            "$RUNNER_TEMP"/files/* "$RUNNER_TEMP/SHA256SUMS"

  # Last, since a crate cannot be taken back.
  crates:
    needs: publish
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      # One at a time, in the order of their dependencies. The registry takes only a few new crates at
      # once, and a second run of this job passes over what the first has published.
      - run: |
          for crate in reconcile-testkit reconcile-core reconcile-new gpu-types gpu-sharing gpu-scheduler gpujob-operator gpuctl; do
            until cargo publish --locked --package "$crate" 2>&1 | tee "$RUNNER_TEMP/said"; do
              grep -q 'already exists' "$RUNNER_TEMP/said" && break
              grep -q 'Too Many Requests' "$RUNNER_TEMP/said"
              sleep 610
            done
          done
        shell: bash
        env:
          CARGO_REGISTRY_TOKEN: ${{ secrets.CARGO_REGISTRY_TOKEN }}
          # The libraries choose no Kubernetes version, and k8s-openapi does not build without one.
          K8S_OPENAPI_ENABLED_VERSION: "1.34"
