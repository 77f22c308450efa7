# shellcheck shell=bash
# Sourced by the steps of action.yml, which leave the job's own Python and PATH as they are.

# setup-python's builds look for libpython where the runner keeps it, and a container has it elsewhere.
LD_LIBRARY_PATH=$(dirname "$(dirname "$PYTHON")")/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}

# On Windows a venv has Scripts, and RUNNER_TEMP has a colon, which would split PATH.
venv=$(cd "$RUNNER_TEMP" && pwd)/int64bot
PATH=$venv/bin:$venv/Scripts:$PATH

export LD_LIBRARY_PATH PATH
