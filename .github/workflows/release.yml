# A version tag builds the binaries and publishes a release. A manual run builds them and publishes nothing.
name: release
on:
  push:
    tags: ["v[0-9]*"]
  workflow_dispatch:
permissions: {}
env:
  RUSTUP_TOOLCHAIN: 1.95.0
jobs:
  build:
    name: ${{ matrix.target }}
    strategy:
      fail-fast: false
      matrix:
        # Linux builds run in Debian 12, so that they need glibc 2.36 instead of the runner's 2.39.
        include:
          - target: x86_64-unknown-linux-gnu
            runner: ubuntu-24.04
            image: rust:1.95.0-bookworm
          - target: aarch64-unknown-linux-gnu
            runner: ubuntu-24.04-arm
            image: rust:1.95.0-bookworm
          - target: aarch64-apple-darwin
            runner: macos-15
          # GitHub supports this runner until August 2027.
          - target: x86_64-apple-darwin
            runner: macos-15-intel
          - target: x86_64-pc-windows-msvc
            runner: windows-2025
    runs-on: ${{ matrix.runner }}
    container:
      # With an empty image, the job runs directly on the runner.
      image: ${{ matrix.image }}
      # Reaps the daemonised processes of the smoke test.
      options: --init
    timeout-minutes: 60
    permissions:
      contents: read
    env:
      TARGET: ${{ matrix.target }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --no-self-update
      - if: github.event_name == 'push'
        run: .ci/check-tag "$GITHUB_REF_NAME"
      - run: cargo build --locked --release --package castctl --target "$TARGET"
      - name: Archive and smoke-test
        run: .ci/archive "target/$TARGET/release/castctl" "$TARGET" target/dist
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.target }}
          path: target/dist/
          if-no-files-found: error

  # The only job with write access. It runs no code from the repository or its dependencies.
  publish:
    if: github.event_name == 'push'
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          merge-multiple: true
      - run: sha256sum --check --strict ./*.sha256
      - name: Create the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          flags=(--repo "$GITHUB_REPOSITORY" --verify-tag --title "$GITHUB_REF_NAME")
          if [[ $GITHUB_REF_NAME == *-* ]]; then flags+=(--prerelease); fi
          notes="See [CHANGELOG.md]($GITHUB_SERVER_URL/$GITHUB_REPOSITORY/blob/$GITHUB_REF_NAME/CHANGELOG.md)."
          gh release create "$GITHUB_REF_NAME" "${flags[@]}" --notes "$notes" ./*.tar.gz ./*.sha256
