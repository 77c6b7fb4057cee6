#!/usr/bin/env bash
# Builds, tests, installs and runs the example plugins, and a new plugin of each kind.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=tests/tools.sh
source "$here/tools.sh"
# shellcheck source=plugins/toolchain.sh
source "$repo/plugins/toolchain.sh"

python_env componentize "$here/plugins-requirements.txt"
PATH=$(dirname "$(build_errand debug)"):$PATH:$build_cache/componentize/bin
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export ERRAND_HOME=$work/errand PYTHONDONTWRITEBYTECODE=1
mkdir -p "$ERRAND_HOME" "$work/project" "$work/built"
# An unoptimised errand compiles Python's runtime slowly.
printf '[limits]\ncompile_time = "15m"\n' >"$ERRAND_HOME/config.toml"

# try FILE CASES
try() {
    errand plugin test "$1" --cases "$2"
    errand plugin install "$1" --yes 2>/dev/null
}

examples=$repo/examples/plugins
try "$examples/release-notes.md" "$examples/release-notes.tests.toml"
(cd "$examples" && guest_cargo build --quiet --release --locked --target "$guest_target")
cp "$guest_target_dir/$guest_target"/release/{todos,findings_csv}.wasm "$work/built"
(cd "$examples/deps-audit" && componentize-py --quiet --wit-path "$repo/wit" --world task-plugin \
    componentize app --output "$work/built/deps_audit.wasm")
for name in todos findings-csv deps-audit; do
    errand plugin pack "$work/built/${name//-/_}.wasm" --manifest "$examples/$name/plugin.toml" \
        --output "$work/$name.wasm"
    try "$work/$name.wasm" "$examples/$name/$name.tests.toml"
done

# These are built outside the repository, from nothing but what `plugin new` wrote.
cd "$work"
for kind in rust rust-exporter python; do
    errand plugin new "my-$kind" --kind "$kind" >/dev/null
    case $kind in
        python) "my-$kind/build.sh" ;;
        *) (cd "my-$kind" && WASM_TARGET=$guest_target guest_env ./build.sh) ;;
    esac
    try "my-$kind/my-$kind.wasm" "my-$kind/my-$kind.tests.toml"
done

cd "$work/project"
git init --quiet
mkdir src
echo '# TODO: write it' >src/main.py
echo 'project.dependencies = ["left-pad"]' >pyproject.toml
git add .
git -c user.name=Test -c user.email=test@example.com commit --quiet --message Start
for task in "release-notes --since HEAD" todos deps-audit my-rust my-python; do
    # shellcheck disable=SC2086 # a task and its flags
    errand run $task --agent echo | sed -n 1p
done
errand task artifact export last --format my-rust-exporter --output-dir "$work/out"
errand agent add finder -- errand report "done" Found \
    --result '{"findings":[{"path":"a","line":1,"severity":"low","body":"b"}]}'
errand run ask x --agent finder >/dev/null
errand task artifact export last --format csv --option header=false --output-dir "$work/out"
grep -x 'low,a,1,b' "$work/out/findings.csv"
