name: ci

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  schedule:
    - cron: "17 4 * * 1" # vulnerabilities are published without a push

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  # The runner has a Docker engine for the services' containers, and sets CI=true, which makes a
  # service that cannot be had a failure and not a skip.
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with: {fetch-depth: 0} # the upgrade tests build the last release
      - uses: actions/setup-go@v6
        with: {go-version: "1.26"}
      - uses: actions/setup-java@v5
        with: {distribution: temurin, java-version: "21"}
      - uses: mamba-org/setup-micromamba@v2
      - uses: actions/cache@v4
        with:
          path: ~/.cache/sinkd
          key: services-${{ hashFiles('test/harness/**') }}
      - run: sudo apt-get update -qq # the harness downloads Prometheus with apt-get
      - run: make test

  lint:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with: {fetch-depth: 0} # apidiff reads the last release
      - uses: actions/setup-go@v6
        with: {go-version: "1.26", check-latest: true}
      - run: make lint apidiff
      - run: go run golang.org/x/vuln/cmd/govulncheck@v1.10.0 ./...

  package:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with: {fetch-depth: 0} # the version comes from tags
      - uses: actions/setup-go@v6
        with: {go-version: "1.26", check-latest: true}
      - run: docker compose -f deploy/compose/compose.yaml --profile debezium config --quiet
      - run: docker build -t sinkd .
      - run: docker run --rm sinkd demo --dir demo
      - run: make dist
      - uses: actions/upload-artifact@v4
        with: {name: dist, path: dist/}
