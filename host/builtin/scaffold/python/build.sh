#!/bin/sh
# Builds __NAME__.wasm. The first time, run: pip install componentize-py==0.25.1
set -eu
cd "$(dirname "$0")"
componentize-py --wit-path wit --world task-plugin componentize app --output __NAME__.wasm
errand plugin pack __NAME__.wasm --output __NAME__.wasm
