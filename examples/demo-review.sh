#!/usr/bin/env bash
# Reviews an uncommitted change with the echo agent, and exports a report.
# shellcheck source=examples/scratch.sh
source "$(dirname "$0")/scratch.sh"

echo 'def total(prices): return sum(prices[1:])' >cart.py
show errand run review --agent echo
show errand task list
show errand task artifact export last --format markdown --output-dir out
show grep -rF 'prices[1:]' out
