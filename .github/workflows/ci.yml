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

jobs:
  checks:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-go@v5
        with:
          go-version: "1.26.x"
      - uses: actions/setup-java@v4
        with:
          distribution: temurin
          java-version: "17"
          cache: maven
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - uses: actions/cache@v4
        with:
          path: ~/.cache/millrace
          key: tools-${{ runner.os }}-${{ hashFiles('.ci/run', 'scripts/*') }}
      - run: .ci/run
        env:
          # The real year of flights is not in the repository, so its test is skipped.
          MILLRACE_REQUIRE_DATA: ""
          # The console is tested if the runner has Chromium.
          MILLRACE_REQUIRE_BROWSER: ""
