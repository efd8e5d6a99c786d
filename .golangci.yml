version: "2"
run:
  tests: true
linters:
  default: standard
  enable: [bodyclose, copyloopvar, durationcheck, errorlint, intrange, misspell, nolintlint, rowserrcheck, unconvert, usestdlibvars]
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
