# shellcheck shell=bash
# The pinned compiler for components. Source this, then call guest_cargo.
#
# It always comes from conda-forge: another build of the same version gives other bytes.

guest_rust=1.96.0
guest_target=wasm32-unknown-unknown
build_cache=${ERRAND_BUILD_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/errand-build}
guest_toolchain=$build_cache/rust-$guest_rust
guest_target_dir=$build_cache/guest-target

guest_cargo() {
    guest_env cargo "$@"
}

# guest_env COMMAND...: runs a command, in a Cargo project, with the pinned compiler first on PATH.
guest_env() {
    if [[ ! -d $guest_toolchain/lib/rustlib/$guest_target ]]; then
        if ! command -v micromamba >/dev/null; then
            echo "micromamba is needed to fetch Rust $guest_rust: https://mamba.readthedocs.io" >&2
            return 1
        fi
        micromamba create --yes --quiet --prefix "$guest_toolchain" -c conda-forge --no-deps \
            "rust=$guest_rust" "rust-std-$(uname -m)-unknown-linux-gnu=$guest_rust" \
            "rust-std-$guest_target=$guest_rust" >&2
    fi
    # Panic messages name source files, and those paths must be the same on every machine.
    local remap="--remap-path-prefix=${CARGO_HOME:-$HOME/.cargo}=/cargo" registry
    PATH=$guest_toolchain/bin:$PATH cargo fetch --quiet
    for registry in "${CARGO_HOME:-$HOME/.cargo}"/registry/src/*/; do
        remap+=" --remap-path-prefix=${registry%/}=/crates"
    done
    env -u RUSTFLAGS PATH="$guest_toolchain/bin:$PATH" CARGO_TARGET_DIR="$guest_target_dir" \
        CARGO_TARGET_WASM32_UNKNOWN_UNKNOWN_LINKER=wasm-component-ld \
        CARGO_TARGET_WASM32_UNKNOWN_UNKNOWN_RUSTFLAGS="$remap --remap-path-prefix=$guest_toolchain=/rust" \
        "$@"
}
