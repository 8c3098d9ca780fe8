name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  test:
    uses: ./.github/workflows/test.yaml

  names:
    runs-on: ubuntu-24.04
    outputs:
      version: ${{ steps.names.outputs.version }}
      registry: ${{ steps.names.outputs.registry }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - id: names
        name: Check that the tag is the chart's version, which a test ties to the crate's
        run: |
          version=${GITHUB_REF_NAME#v}
          grep --line-regexp --fixed-strings "version: $version" charts/kubeferry/Chart.yaml
          echo "version=$version" >> "$GITHUB_OUTPUT"
          echo "registry=ghcr.io/${GITHUB_REPOSITORY_OWNER,,}" >> "$GITHUB_OUTPUT"

  binary:
    needs: [test, names]
    strategy:
      matrix:
        include:
          # The older the build host's glibc, the more systems run the binary.
          - {runner: ubuntu-22.04, platform: linux-amd64}
          - {runner: ubuntu-22.04-arm, platform: linux-arm64}
          - {runner: macos-14, platform: darwin-arm64}
    runs-on: ${{ matrix.runner }}
    env:
      ARCHIVE: kubeferry-${{ needs.names.outputs.version }}-${{ matrix.platform }}.tar.gz
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: cargo install --locked --path . --root out
      - run: ln -s kubeferry out/bin/kubectl-ferry
      - run: tar -czf "$ARCHIVE" LICENSE -C out/bin kubeferry kubectl-ferry
      - uses: actions/upload-artifact@v4
        with:
          name: binary-${{ matrix.platform }}
          path: ${{ env.ARCHIVE }}

  image:
    needs: [test, names]
    strategy:
      matrix:
        include:
          - {runner: ubuntu-24.04, arch: amd64}
          - {runner: ubuntu-24.04-arm, arch: arm64}
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: read
      packages: write
    env:
      IMAGE: ${{ needs.names.outputs.registry }}/kubeferry:${{ needs.names.outputs.version }}-${{ matrix.arch }}
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: docker build --tag "$IMAGE" --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" .
      - run: docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$GH_TOKEN"
      - run: docker push "$IMAGE"

  publish:
    needs: [names, binary, image]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      VERSION: ${{ needs.names.outputs.version }}
      REGISTRY: ${{ needs.names.outputs.registry }}
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          pattern: binary-*
          merge-multiple: true
          path: dist
      - name: Join the images under one tag
        run: |
          image=$REGISTRY/kubeferry:$VERSION
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$GH_TOKEN"
          docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64"
      - name: Push a chart that names that image
        run: |
          sed -i "s|^  repository: kubeferry$|  repository: $REGISTRY/kubeferry|" charts/kubeferry/values.yaml
          helm package charts/kubeferry --destination dist
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$GH_TOKEN"
          helm push "dist/kubeferry-$VERSION.tgz" "oci://$REGISTRY/charts"
      - name: Create the release
        working-directory: dist
        run: |
          sha256sum kubeferry-* > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes ./*
