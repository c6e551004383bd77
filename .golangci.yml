version: "2"

run:
  timeout: 15m

linters:
  default: standard
  enable:
    - asasalint
    - bodyclose
    - copyloopvar
    - durationcheck
    - errname
    - errorlint
    - gocheckcompilerdirectives
    - gochecknoinits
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
  settings:
    errcheck:
      exclude-functions:
        - (*go.uber.org/zap.Logger).Sync
    nolintlint:
      require-explanation: true
      require-specific: true
    staticcheck:
      # Quick fixes are matters of taste, and errors may begin with a name such as ClickHouse.
      checks: [all, "-QF*", "-ST1005"]
  exclusions:
    presets:
      - std-error-handling

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
