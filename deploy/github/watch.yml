# Runs a watch list with no server. Copy it to .github/workflows/ in your fork of int64bot.
# Enable it on the fork's Actions tab. In a public repository, GitHub disables it again after 60 idle days.
name: Watch
on:
  schedule:
    - cron: "17 6 * * *" # GitHub drops a cache that is not used for a week
  workflow_dispatch:

permissions:
  contents: read

concurrency: watch

jobs:
  watch:
    runs-on: ubuntu-latest
    timeout-minutes: 240
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.15"
      - run: pip install .
      # The database remembers the last run. The clones are too large to keep.
      - uses: actions/cache/restore@v4
        with:
          path: ${{ runner.temp }}/data/int64bot.sqlite*
          key: watch-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: watch-
      - name: Scan
        env:
          INT64BOT_DATA_DIR: ${{ runner.temp }}/data
          INT64BOT_CACHE_MIB: "0"
          GITHUB_TOKEN: ${{ secrets.WATCH_TOKEN || github.token }} # `mode = "fork"` needs a user's token
        run: int64bot watch deploy/watch.toml --once --output digest
      - if: always()
        uses: actions/cache/save@v4
        with:
          path: ${{ runner.temp }}/data/int64bot.sqlite*
          key: watch-${{ github.run_id }}-${{ github.run_attempt }}
      - if: always() && hashFiles('digest/latest.md') != ''
        run: cat digest/latest.md >> "$GITHUB_STEP_SUMMARY"
      - if: always() && !endsWith(github.api_url, '/api/v3') # Enterprise Server lacks this version
        uses: actions/upload-artifact@v4
        with:
          name: digest
          path: digest
