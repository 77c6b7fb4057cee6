#!/usr/bin/env bash
# Builds errand for release, installs its peers, and times them side by side.
# Arguments pick rows by name; with none, every row runs.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=tests/tools.sh
source "$here/../tools.sh"

[[ -x $build_cache/peers/bin/a2acli ]] ||
    cargo install --quiet a2a-cli --version 0.4.5 --root "$build_cache/peers"

ERRAND=$(build_errand release) TOOLS=$build_cache PYTHONDONTWRITEBYTECODE=1 exec python3 "$here/main.py" "$@"
