#!/usr/bin/env bash
# Builds errand for release, installs its peers, and times them side by side.
# Arguments pick rows by name; with none, every row runs.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=tests/tools.sh
source "$here/../tools.sh"

apt_install tmux:tmux wrk:wrk time:time
install_a2acli
python_env bench "$here/requirements.txt"
[[ -x $build_cache/pueue/bin/pueue ]] ||
    micromamba create --quiet --yes --prefix "$build_cache/pueue" --channel conda-forge pueue=4.0.3 >&2

# An installed copy, like the peers: the file that the linker wrote is slower to map.
install -D "$(build_errand release)" "$build_cache/installed/errand"
export ERRAND=$build_cache/installed/errand TOOLS=$build_cache PYTHONDONTWRITEBYTECODE=1
exec python3 "$here/main.py" "$@"
