version: "2"

run:
  allow-parallel-runners: true

linters:
  default: standard
  enable:
    - asasalint
    - bodyclose
    - copyloopvar
    - durationcheck
    - errname
    - errorlint
    - forbidigo
    - gocheckcompilerdirectives
    - gochecknoinits
    - gocritic
    - godox
    - makezero
    - mirror
    - misspell
    - nilnesserr
    - nolintlint
    - reassign
    - rowserrcheck
    - unconvert
    - usestdlibvars
    - wastedassign
    - wsl_v5
  settings:
    errcheck:
      exclude-functions:
        - (*go.uber.org/zap.Logger).Sync
    forbidigo:
      forbid:
        - pattern: (^|\.)(most|least)[A-Z]
          msg: name a limit maxX or minX
    gocritic:
      disable-all: true
      enabled-checks: [ruleguard]
      settings:
        ruleguard:
          failOn: all
          rules: ${base-path}/test/lint/rules.go
    nolintlint:
      require-explanation: true
      require-specific: true
    staticcheck:
      # Quick fixes are matters of taste, and errors may begin with a name such as ClickHouse.
      checks: [all, "-QF*", "-ST1005"]
    wsl_v5:
      # A blank line ends each step. golangci-lint run --fix adds them.
      default: none
      enable: [after-block]
  exclusions:
    presets:
      - std-error-handling

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
