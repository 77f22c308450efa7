name: int64bot
description: Finds 32-bit offset overflow in Triton and CUDA kernels, and uploads it to code scanning.
branding:
  icon: cpu
  color: green

inputs:
  paths:
    description: Files or folders to report on, one a line.
    default: .
  since:
    description: >-
      Report only what was introduced since this revision. `auto` is the base of a pull request or of a
      merge group, and otherwise nothing. Empty reports everything.
    default: auto
  confidence:
    description: The lowest confidence to report, `high`, `medium` or `low`. By default the settings', or `medium`.
    default: ""
  fail:
    description: >-
      Whether findings, and GPU code that was not analysed, fail the job. With `auto`, a finding does so only
      if a change introduces it.
    default: auto
  upload:
    description: >-
      Whether to upload to code scanning, which needs `security-events: write`, and `actions: read` in a private
      repository. With `auto`, a refused upload does not fail the job.
    default: auto

outputs:
  findings:
    description: How many findings were reported.
    value: ${{ steps.scan.outputs.findings }}
  not-analysed:
    description: In how many places GPU code was not analysed.
    value: ${{ steps.scan.outputs.not-analysed }}
  sarif:
    description: The path of the SARIF file.
    value: ${{ steps.scan.outputs.sarif }}

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: "3.15"
        update-environment: false
    - name: Install int64bot
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      # -I, since the current directory is the code under review.
      run: |
        source "$GITHUB_ACTION_PATH/deploy/github/environment.sh"
        "$PYTHON" -I -m venv "$RUNNER_TEMP/int64bot"
        python -I -m pip install --quiet "$GITHUB_ACTION_PATH"
    - id: scan
      name: Scan
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        PATHS: ${{ inputs.paths }}
        SINCE: ${{ inputs.since == 'auto' && github.event.merge_group.base_sha || inputs.since }}
        CONFIDENCE: ${{ inputs.confidence }}
        FAIL: ${{ inputs.fail }}
      run: |
        source "$GITHUB_ACTION_PATH/deploy/github/environment.sh"
        bash "$GITHUB_ACTION_PATH/deploy/github/scan.sh"
    # A merge group's branch can be gone before the upload, and a private repository may lack code scanning.
    - if: (inputs.upload == 'auto' || inputs.upload == 'true') && github.event_name != 'merge_group'
      continue-on-error: ${{ inputs.upload == 'auto' }}
      uses: github/codeql-action/upload-sarif@v4
      with:
        sarif_file: ${{ steps.scan.outputs.sarif }}
        category: int64bot
    - name: Fail for what the scan reported
      if: steps.scan.outputs.fail == 'true'
      shell: bash
      run: |
        echo "::error::int64bot has findings, or could not analyse some GPU code. The step Scan says what to do."
        exit 1
