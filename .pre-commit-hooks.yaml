- id: int64bot
  name: int64bot
  description: Refuses a commit that introduces a 32-bit offset overflow, or GPU code that cannot be analysed.
  entry: int64bot scan --since HEAD --tracked
  language: python
  files: &sources '\.(py|cu|cuh|hip|h|hh|hpp|hxx|inl|inc|ipp|tcc|tpp|cc|cpp|cxx)$'
  pass_filenames: false # a changed launch can break a kernel in another file
  stages: [pre-commit]
  minimum_pre_commit_version: 3.2.0

- id: int64bot-all
  name: int64bot (all findings)
  description: Refuses any finding, and any GPU code that cannot be analysed, old or new. For `--all-files` in CI.
  entry: int64bot scan
  language: python
  files: *sources
  pass_filenames: false
