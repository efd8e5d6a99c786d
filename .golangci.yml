version: "2"
run:
  tests: true
  build-tags: [install]
linters:
  default: standard
  enable: [bodyclose, copyloopvar, durationcheck, errorlint, intrange, misspell, nolintlint, rowserrcheck, unconvert, usestdlibvars]
  exclusions:
    presets: [std-error-handling]
    rules:
      - {path: "example.*_test\\.go", linters: [errcheck], source: "defer "}
formatters:
  enable: [gofmt]
