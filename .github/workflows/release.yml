# Pushing a tag vX.Y.Z publishes binaries for Linux and macOS, and an image for amd64 and arm64.
name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  test:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v7
      - run: rustup default stable && rustup update stable
      - name: The tag is the crate's version
        run: test "v$(cargo metadata --no-deps --format-version 1 | jq -r '.packages[0].version')" = "$GITHUB_REF_NAME"
      - run: cargo test --locked

  binary:
    needs: test
    strategy:
      matrix:
        # In a container of Ubuntu 22.04, so that the binaries run on glibc 2.35 whatever the runner has.
        include:
          - {runner: ubuntu-24.04, container: "buildpack-deps:jammy", platform: linux-amd64}
          - {runner: ubuntu-24.04-arm, container: "buildpack-deps:jammy", platform: linux-arm64}
          - {runner: macos-15, platform: darwin-arm64}
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.container }}
    env:
      NAME: promprune-${{ github.ref_name }}-${{ matrix.platform }}
    steps:
      - uses: actions/checkout@v7
      - name: Install rustup in the container
        if: matrix.container
        run: |
          curl --proto '=https' --fail --silent --show-error https://sh.rustup.rs | sh -s -- -y --profile minimal
          echo "$HOME/.cargo/bin" >>"$GITHUB_PATH"
      - run: rustup default stable && rustup update stable && rustup component add llvm-tools
      - run: scripts/build-with-pgo
      - name: Pack
        run: |
          mkdir "$NAME"
          cp -R target/release/promprune LICENSE README.md CHANGELOG.md CONTRIBUTING.md docs examples "$NAME"
          "$NAME/promprune" check --config "$NAME/examples/promprune.yaml"
          tar -czf "$NAME.tar.gz" "$NAME"
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.platform }}
          path: ${{ env.NAME }}.tar.gz

  image:
    needs: test
    permissions:
      contents: read
      packages: write
    strategy:
      matrix:
        include:
          - {runner: ubuntu-24.04, architecture: amd64}
          - {runner: ubuntu-24.04-arm, architecture: arm64}
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v7
      - name: Build, try and push
        env:
          ARCHITECTURE: ${{ matrix.architecture }}
          GH_TOKEN: ${{ github.token }}
        run: |
          image="ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}-$ARCHITECTURE"
          docker build --tag "$image" .
          docker run --rm --read-only "$image" check --rules pulsar
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          docker push "$image"

  publish:
    needs: [binary, image]
    permissions:
      contents: write
      packages: write
    runs-on: ubuntu-24.04
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/download-artifact@v8
        with:
          merge-multiple: true
      - name: Join the images under one tag
        run: |
          image="ghcr.io/${GITHUB_REPOSITORY,,}"
          version="${GITHUB_REF_NAME#v}"
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          docker buildx imagetools create --tag "$image:$version" --tag "$image:latest" \
            "$image:$version-amd64" "$image:$version-arm64"
      - name: Create the release
        run: |
          sha256sum -- *.tar.gz >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --generate-notes ./*.tar.gz SHA256SUMS
