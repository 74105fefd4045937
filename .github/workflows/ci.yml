name: ci
on:
  push:
    branches: [main]
  pull_request:
  # New advisories and new versions of the agent CLIs are published independently of commits.
  schedule:
    - cron: "17 5 * * 1"
permissions:
  contents: read
concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}
env:
  RUSTUP_TOOLCHAIN: 1.95.0
  MICROMAMBA_VERSION: 2.10.0-0
jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        script: ${{ fromJSON(github.event_name == 'schedule' && '["newest"]' || '["run", "extended"]') }}
    steps:
      - uses: actions/checkout@v7
        with:
          # The upgrade tests build earlier releases from their commits.
          fetch-depth: 0
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v3
        with:
          micromamba-version: ${{ env.MICROMAMBA_VERSION }}
          init-shell: none
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt
      - name: Run the setup that needs root
        # tests/real/run and Codex's sandbox create user namespaces, which Ubuntu restricts by default.
        run: |
          sudo apt-get update -qq
          sudo apt-get install -y -qq gcc-mingw-w64-x86-64-win32 iproute2 libfaketime wine wine64
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/${{ matrix.script }}

  windows:
    runs-on: windows-2025
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - run: rustup toolchain install $env:RUSTUP_TOOLCHAIN --profile minimal --no-self-update
      - run: cargo build --locked --package castctl --features windows-tests --example windows-agent
      - run: cargo test --locked --package castctl --features windows-tests --test windows -- --test-threads 2

  macos:
    runs-on: macos-15
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy --no-self-update
      - run: cargo clippy --locked --workspace --all-targets -- -D warnings
      - run: cargo build --locked
      - name: Run the demo
        run: .ci/archive target/debug/castctl aarch64-apple-darwin target/dist

  advisories:
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v3
        with:
          micromamba-version: ${{ env.MICROMAMBA_VERSION }}
          init-shell: none
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: .ci/deny advisories
