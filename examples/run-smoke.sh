#!/usr/bin/env bash
# Runs every demo, and fails if one does. ERRAND names the program, if it is not on PATH.
set -euo pipefail

for demo in "$(dirname "$0")"/demo-*.sh; do
    "$demo"
    echo "passed: $(basename "$demo")"
done
