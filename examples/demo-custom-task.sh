#!/usr/bin/env bash
# Makes a task type of your own, then has a one-line agent commit a checked change on a branch.
# shellcheck source=examples/scratch.sh
source "$(dirname "$0")/scratch.sh"

show errand plugin new triage
show errand plugin install triage.md --yes
show errand run triage "The total is wrong" --agent echo

show errand agent add scribe -- sh -c 'echo "# Shop" >README.md && errand report done "Add a README"'
show errand run implement "Add a README" --agent scribe --authority commit --check 'test -s README.md'
show errand task diff last
show git log --all --oneline -- README.md
