version: "2"
run:
  build-tags: [man]
linters:
  enable: [errorlint, misspell, unconvert]
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
