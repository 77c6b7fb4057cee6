#!/usr/bin/env bash
# One errand serves the echo agent over A2A; another streams a task from it and exports the result.
# shellcheck source=examples/scratch.sh
source "$(dirname "$0")/scratch.sh"

DEMO_TOKEN=$(head -c 24 /dev/urandom | base64)
export DEMO_TOKEN
mkfifo ../url
ERRAND_HOME=$scratch/server errand serve --listen 127.0.0.1:0 --agent echo --token-env DEMO_TOKEN >../url &
read -r url <../url

show errand agent add box "$url" --bearer-token-env DEMO_TOKEN
show errand stream box "Show progress" --ndjson
show errand task list --agent box --remote
show errand task get last --remote
show errand send box "Work on this while I am away" --detach
show errand task wait last --timeout 30s
show errand task artifact list last
show errand task artifact export last --output-dir out
show grep -r "while I am away" out
