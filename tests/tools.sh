# shellcheck shell=bash
# Installs pinned tools into a cache outside the checkout. Source this.

repo=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build_cache=${ERRAND_BUILD_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/errand-build}

# build_errand debug|release: builds errand and prints its path.
build_errand() {
    cargo build --quiet --locked --manifest-path "$repo/Cargo.toml" --profile "${1/debug/dev}" >&2
    echo "${CARGO_TARGET_DIR:-$repo/target}/$1/errand"
}

# python_env NAME REQUIREMENTS: keeps the virtual environment $build_cache/NAME current.
python_env() {
    local dir=$build_cache/$1
    cmp -s "$2" "$dir/installed.txt" && return
    python3 -m venv --clear "$dir"
    "$dir/bin/pip" install --quiet --requirement "$2" >&2
    cp "$2" "$dir/installed.txt"
}

# npm_install NAME FOLDER: keeps FOLDER's locked packages current in $build_cache/NAME.
npm_install() {
    local dir=$build_cache/$1
    cmp -s "$2/package-lock.json" "$dir/installed.json" && return
    mkdir -p "$dir"
    cp "$2/package.json" "$2/package-lock.json" "$dir"
    (cd "$dir" && npm ci --silent --no-audit --no-fund >&2)
    cp "$2/package-lock.json" "$dir/installed.json"
}

# apt_install PROGRAM:PACKAGE...: installs the Debian package of each program that is missing.
apt_install() {
    local need missing=()
    for need in "$@"; do
        type -P "${need%:*}" >/dev/null || missing+=("${need#*:}")
    done
    ((${#missing[@]})) || return 0
    apt-get update -qq >&2
    apt-get install -y -qq "${missing[@]}" >&2
}

# Installs a2acli, the A2A project's own client, in $build_cache/peers/bin.
install_a2acli() {
    [[ -x $build_cache/peers/bin/a2acli ]] ||
        env -u CARGO_TARGET_DIR cargo install --quiet a2a-cli --version 0.4.5 --root "$build_cache/peers"
}
