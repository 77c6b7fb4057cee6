#!/usr/bin/env bash
# Builds errand for release, installs its peers, and times them side by side.
# Arguments pick rows by name; with none, every row runs. Set ERRAND to time that binary in place
# of a new build. The rows run in a network that has only loopback.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=tests/tools.sh
source "$here/../tools.sh"

apt_install tmux:tmux wrk:wrk time:time
install_a2acli
python_env bench "$here/requirements.txt"
[[ -x $build_cache/pueue/bin/pueue ]] ||
    micromamba create --quiet --yes --prefix "$build_cache/pueue" --channel conda-forge pueue=4.0.3 >&2

# The projects of workspace.py, and its peer.
apt_install ip:iproute2 npm:npm /usr/share/doc/python3-venv:python3-venv \
    /usr/share/gocode/src/github.com/spf13/cobra:golang-github-spf13-cobra-dev
install_go
fill bench-crates crate_source semver@1.0.28
fill bench-sources python_source click==8.5.1
fill bench-wheels wheels flit-core==3.12.0 \
    pytest==9.2.0 iniconfig==2.3.1 packaging==26.4 pluggy==1.7.0 pygments==2.21.1
npm_install bench-npm "$here"
npm_install interop-npm "$here/../interop"

# The `instance` row builds, and will have no network to fetch from.
if (($# == 0)) || [[ " $* " == *" instance "* ]]; then
    cargo fetch --quiet --locked --manifest-path "$repo/Cargo.toml"
fi

# An installed copy, like the peers: the file that the linker wrote is slower to map.
install -D "$(build_errand release)" "$build_cache/installed/errand"
export ERRAND=$build_cache/installed/errand TOOLS=$build_cache PYTHONDONTWRITEBYTECODE=1
RUST_SYSROOT=$(rustc --print sysroot) exec "${offline[@]}" python3 "$here/main.py" "$@"
