# shellcheck shell=bash
# Installs pinned tools into a cache outside the checkout. Source this.

repo=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build_cache=${ERRAND_BUILD_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/errand-build}

# build_errand debug|release: builds errand and prints its path, unless $ERRAND names a binary.
build_errand() {
    if [[ -n ${ERRAND:-} ]]; then
        realpath --canonicalize-existing "$ERRAND"
        return
    fi
    cargo build --quiet --locked --manifest-path "$repo/Cargo.toml" --profile "${1/debug/dev}" >&2 &&
        echo "${CARGO_TARGET_DIR:-$repo/target}/$1/errand"
}

# A prefix that runs a command in a network that has only loopback.
offline=(unshare --map-root-user --net sh -c 'ip link set lo up && exec "$@"' sh)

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
    (
        cd "$dir" || exit
        npm ci --silent --no-audit --no-fund --ignore-scripts
        # A package's install script may start the program that it installs.
        node -p 'Object.keys(require("./package.json").dependencies).join(" ")' |
            xargs "${offline[@]}" env -i PATH="$PATH" HOME="$dir/home" npm rebuild --silent
    ) >&2
    cp "$2/package-lock.json" "$dir/installed.json"
}

# apt_install NEED:PACKAGE...: installs the Debian package of each program or /path that is missing.
apt_install() {
    local need missing=()
    for need in "$@"; do
        [[ $need == /* && -e ${need%:*} ]] || type -P "${need%:*}" >/dev/null ||
            missing+=("${need#*:}")
    done
    ((${#missing[@]})) || return 0
    apt-get update -qq >&2
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
}

# Installs a2acli, the A2A project's own client, in $build_cache/peers/bin.
install_a2acli() {
    [[ -x $build_cache/peers/bin/a2acli ]] ||
        env -u CARGO_TARGET_DIR cargo install --quiet a2a-cli --version 0.4.5 --root "$build_cache/peers"
}

# fill NAME COMMAND...: runs a command in the empty folder $build_cache/NAME, unless it already has.
fill() {
    local dir=$build_cache/$1
    shift
    [[ -f $dir.filled && $(<"$dir.filled") == "$*" ]] && return
    rm -rf "$dir" "$dir.filled"
    mkdir -p "$dir"
    (cd "$dir" && "$@" >&2)
    echo "$*" >"$dir.filled"
}

# Installs the Go toolchain in $build_cache/go/env/go.
install_go() {
    fill go conda_packages go-nocgo=1.26.3
}

# The rest are commands for `fill`, and download into the current folder.

# conda_packages NAME=VERSION...: installs programs in env/.
conda_packages() {
    micromamba create --quiet --yes --prefix "$PWD/env" --channel conda-forge "$@"
}

# wheels NAME==VERSION...: downloads exactly these, so name what they depend on too.
wheels() {
    python3 -m pip download --quiet --disable-pip-version-check --no-deps --only-binary :all: "$@"
}

# crates NAME@VERSION...: makes the current folder a Cargo home that has fetched these.
crates() {
    local crate
    cargo new --quiet --vcs none --lib fetcher
    for crate in "$@"; do
        echo "${crate%@*} = \"=${crate#*@}\"" >>fetcher/Cargo.toml
    done
    CARGO_HOME=$PWD cargo fetch --quiet --manifest-path fetcher/Cargo.toml
}

# crate_source NAME@VERSION: the same, with all that the crate's own lock file names.
crate_source() {
    crates "$1"
    tar xf registry/cache/*/"${1/@/-}.crate"
    CARGO_HOME=$PWD cargo fetch --quiet --locked --manifest-path "${1/@/-}/Cargo.toml"
}

# python_source NAME==VERSION: downloads a source package.
python_source() {
    python3 -m pip download --quiet --disable-pip-version-check --no-deps --no-binary "${1%==*}" "$1"
}
