#!/usr/bin/env bash
# The scanning step of action.yml. Its inputs come as PATHS, SINCE, CONFIDENCE and FAIL.
set -euo pipefail

if [[ ! $FAIL =~ ^(auto|true|false)$ ]]; then
    echo "::error::The input 'fail' must be auto, true or false."
    exit 2
fi

# In a container the checkout belongs to another user, and actions/checkout vouches for it only to itself.
if [[ -e .git ]] && command -v git >/dev/null && ! git rev-parse 2>/dev/null; then
    git config --global --add safe.directory "$PWD"
fi

wanted=()
if [[ $SINCE == auto ]]; then
    SINCE=${GITHUB_BASE_REF:+origin/$GITHUB_BASE_REF}
fi
if [[ $SINCE == origin/* ]]; then
    wanted+=("+refs/heads/${SINCE#origin/}:refs/remotes/$SINCE")
elif [[ $SINCE =~ ^[0-9a-f]{40}$ ]]; then
    wanted+=("$SINCE")
fi
# By default actions/checkout fetches one commit and no other branch.
if [[ $SINCE ]] && ! git merge-base --end-of-options "$SINCE" HEAD >/dev/null 2>&1; then
    options=(--quiet --no-tags --no-recurse-submodules)
    if [[ $(git rev-parse --is-shallow-repository) == true ]]; then
        options+=(--unshallow)
    fi
    git fetch "${options[@]}" origin "$(git rev-parse HEAD)" "${wanted[@]}"
fi

arguments=(${SINCE:+"--since=$SINCE"} ${CONFIDENCE:+"--confidence=$CONFIDENCE"} --)
while IFS= read -r path; do
    arguments+=(${path:+"$path"})
done <<<"$PATHS"

sarif=$(mktemp -d "$RUNNER_TEMP/int64bot-XXXXXX")/int64bot.sarif
int64bot scan --format sarif "${arguments[@]}" >"$sarif" 2>/dev/null || true # the next scan tells of an error

# Scanned text must not pass for one of the runner's commands.
resume=$(python -I -c 'import secrets; print(secrets.token_hex(16))')
echo "::stop-commands::$resume"
status=0
int64bot scan "${arguments[@]}" 2>&1 || status=$?
echo "::$resume::"
if ((status > 1)); then
    exit "$status"
fi

SINCE=$SINCE python -I "$(dirname "${BASH_SOURCE[0]}")/outcome.py" "$sarif"
