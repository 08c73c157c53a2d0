# For a tag, drafts a release with the tarball, the Debian package and the clients. By hand, only builds them.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-24.04
    # The oldest system that builds cordon, since the programs need the glibc that they were linked with.
    container: debian:12
    timeout-minutes: 60
    defaults:
      run:
        shell: bash
    steps:
      - name: Install git
        run: apt-get update && apt-get install -y --no-install-recommends git ca-certificates
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Build the packages
        run: |
          git config --global --add safe.directory "$PWD"
          ./dev package
          ./dev clients
      - name: Check that the tag names this version
        if: github.ref_type == 'tag'
        run: test "$(build/orchestrator/cordon --version)" = "cordon ${GITHUB_REF_NAME#v}"
      - name: Collect them
        run: |
          mkdir release
          cp build/cordon-*-linux-*.tar.gz build/*.deb build/clients/* release
          (cd release && sha256sum -- *) >build/SHA256SUMS
          cp build/SHA256SUMS release
      - uses: actions/upload-artifact@v4
        with:
          name: release
          path: release
          if-no-files-found: error

  # On another distribution, the oldest Ubuntu that the tarball is meant for.
  try:
    needs: build
    runs-on: ubuntu-22.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          name: release
          path: release
      - name: Install the tarball and run the main job
        run: |
          sudo apt-get update && sudo apt-get install -y bubblewrap
          tar -C "$RUNNER_TEMP" -xf release/cordon-*-linux-*.tar.gz
          sh "$RUNNER_TEMP"/cordon-*/install.sh
          tests/roots/main-job bwrap ~/.local

  draft:
    if: github.ref_type == 'tag'
    needs: try
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: release
          path: release
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: >-
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --title "cordon ${GITHUB_REF_NAME#v}"
          --notes "CHANGELOG.md has what is new, and the upgrade steps." release/*
