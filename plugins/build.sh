#!/usr/bin/env bash
# Rebuilds the committed components with the pinned compiler.
# With --check, changes nothing and fails if any of them is stale.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
# shellcheck source=plugins/toolchain.sh
source "$root/plugins/toolchain.sh"

case ${1:-} in
    "" | --check) ;;
    *) echo "usage: plugins/build.sh [--check]" >&2 && exit 2 ;;
esac

(cd "$root/plugins" && guest_cargo build --release --locked --target "$guest_target")

packed=$(mktemp -d)
trap 'rm -rf "$packed"' EXIT
committed=()
for manifest in "$root"/plugins/*/plugin.toml "$root"/plugins/fixtures/*/plugin.toml; do
    name=$(basename "$(dirname "$manifest")")
    case $manifest in
        */fixtures/*) committed+=("tests/fixtures/$name.wasm") ;;
        *) committed+=("host/builtin/$name.wasm") ;;
    esac
    cargo run --quiet --locked --manifest-path "$root/Cargo.toml" -- plugin pack \
        "$guest_target_dir/$guest_target/release/${name//-/_}.wasm" \
        --manifest "$manifest" --output "$packed/$name.wasm" >/dev/null
done

stale=0
for file in "${committed[@]}"; do
    fresh=$packed/$(basename "$file")
    cmp -s "$fresh" "$root/$file" && continue
    if [[ ${1:-} == --check ]]; then
        echo "$file is stale: run plugins/build.sh and commit the result" >&2
        stale=1
    else
        cp "$fresh" "$root/$file"
        echo "rebuilt $file"
    fi
done
exit "$stale"
