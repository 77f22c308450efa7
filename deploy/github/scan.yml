# Checks a repository of kernels without the App. Copy it to .github/workflows/, and say where int64bot is.
name: int64bot
on:
  pull_request:
  merge_group:
  push:
    branches: [main]

permissions:
  actions: read # the upload needs it in a private repository
  contents: read
  security-events: write

jobs:
  scan:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: OWNER/int64bot@main
