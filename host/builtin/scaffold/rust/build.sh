#!/bin/sh
# Builds __NAME__.wasm. The first time, run: rustup target add wasm32-wasip2
set -eu
cd "$(dirname "$0")"
target=${WASM_TARGET:-wasm32-wasip2}
cargo build --release --target "$target"
errand plugin pack "${CARGO_TARGET_DIR:-target}/$target/release/__CRATE__.wasm" --output __NAME__.wasm
