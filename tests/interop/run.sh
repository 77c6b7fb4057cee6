#!/usr/bin/env bash
# Tests errand against real software: the agent CLIs from npm and the official A2A SDKs.
# Everything is pinned, and runs with an empty environment in a network that has only loopback.
# Arguments go to pytest.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=tests/tools.sh
source "$here/../tools.sh"

errand=$(build_errand debug)
install_a2acli
python_env interop "$here/requirements.txt"
python_env interop-0.3 "$here/requirements-a2a-0.3.txt"
npm_install interop-npm "$here"

exec unshare --map-root-user --net sh -c 'ip link set lo up && exec "$@"' sh \
    env -i PATH="$(dirname "$(command -v node)"):$(dirname "$(command -v git)"):/usr/bin:/bin" \
    RUST_SYSROOT="$(rustc --print sysroot)" RUSTUP="$(command -v rustup)" \
    CARGO_REGISTRY="${CARGO_HOME:-$HOME/.cargo}/registry" \
    ERRAND="$errand" TOOLS="$build_cache" PYTHONDONTWRITEBYTECODE=1 \
    "$build_cache/interop/bin/pytest" -q -p no:cacheprovider "$here" "$@"
