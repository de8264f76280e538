name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      # The expected compile errors are worded as by this version.
      - run: rustup toolchain install 1.95.0 --profile minimal -c clippy -c rustfmt && rustup default 1.95.0
      # The tests that multicast make network namespaces, which Ubuntu forbids by default.
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run
        env:
          CARGO_INCREMENTAL: 0
