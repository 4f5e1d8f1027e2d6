name: CI

"on":
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

env:
  CARGO_INCREMENTAL: "0"
  RUSTUP_TOOLCHAIN: "1.95.0"

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, macos-15, windows-2025]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95.0 --profile minimal --component clippy
      - if: runner.os == 'macOS'
        run: tests/support/macos-loopback
      # Some tests give a process a small disk, or another user, in a namespace.
      - if: runner.os == 'Linux'
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - if: runner.os == 'Windows'
        shell: pwsh
        run: |
          choco install nasm --no-progress
          Add-Content $env:GITHUB_PATH "$env:ProgramFiles\NASM"
      - run: cargo clippy --locked -- --deny warnings
      - run: cargo test --locked

  release:
    if: github.ref_type == 'tag'
    needs: test
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
      - name: Install the tools
        run: |
          rustup toolchain install 1.95.0 --profile minimal --target aarch64-unknown-linux-gnu,x86_64-pc-windows-gnu
          tests/live/install "$RUNNER_TEMP/tools" release-tools
          echo "$RUNNER_TEMP/tools/release-tools/bin" >>"$GITHUB_PATH"
      - run: assets/release/build release-files
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes release-files/*
