# shellcheck shell=bash
# Source this to work in a new git project, with an errand store of its own. Both go at exit.
# ERRAND names the program, if it is not on PATH.

set -euo pipefail
[[ -z ${ERRAND-} ]] || PATH=$(dirname "$(realpath "$ERRAND")"):$PATH
scratch=$(mktemp -d)
export ERRAND_HOME=$scratch/errand
trap 'jobs -p | xargs -r kill; wait; rm -rf "$scratch"' EXIT

# Prints a command, then runs it.
show() {
    printf '\n$ %s\n' "$*" >&2
    "$@"
}

git init --quiet --initial-branch main "$scratch/project"
cd "$scratch/project" || exit
git config user.name Demo
git config user.email demo@example.com
echo 'def total(prices): return sum(prices)' >cart.py
git add cart.py
git commit --quiet --message 'Add the cart'
