version: "2"
run:
  build-tags: [chaos]
linters:
  default: standard
  enable: [bodyclose, copyloopvar, errorlint, gocritic, misspell, nilerr, unconvert, usestdlibvars]
  settings:
    errcheck:
      # Like Close, it is made to be deferred.
      exclude-functions: ["(*github.com/ringlimit/ringlimit/resp/client.Reservation).Release"]
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
