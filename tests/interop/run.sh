#!/usr/bin/env bash
# Tests errand against real software: agent CLIs, the official A2A SDKs and projects' own tools.
# Everything is pinned, and runs with an empty environment in a network that has only loopback.
# Arguments go to pytest. Set ERRAND to test that binary in place of a new build.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=tests/tools.sh
source "$here/../tools.sh"

errand=$(build_errand debug)
install_a2acli
python_env interop "$here/requirements.txt"
python_env interop-0.3 "$here/requirements-a2a-0.3.txt"
npm_install interop-npm "$here"

# What the projects of projects.py are built with, and what they depend on.
plugins=/usr/share/maven-repo/org/apache/maven/plugins
apt_install strace:strace git-lfs:git-lfs git-crypt:git-crypt cmake:cmake make:make cc:gcc \
    /usr/share/doc/python3-venv:python3-venv mvn:maven javac:default-jdk-headless \
    /usr/share/maven-repo/junit/junit:junit4 "$plugins/maven-surefire-plugin:libsurefire-java" \
    "$plugins/maven-clean-plugin:libmaven-clean-plugin-java" \
    "$plugins/maven-compiler-plugin:libmaven-compiler-plugin-java" \
    "$plugins/maven-resources-plugin:libmaven-resources-plugin-java"
# OpenCode's skills, and the keyring.
apt_install rg:ripgrep dbus-daemon:dbus-daemon gnome-keyring-daemon:gnome-keyring secret-tool:libsecret-tools
install_go
fill uv conda_packages uv=0.12.21
fill interop-crates crates itoa@1.0.15
fill interop-tarballs npm pack --silent ms@2.1.3 pnpm@10.33.0
fill interop-wheels wheels \
    pytest==9.2.0 iniconfig==2.3.1 packaging==26.4 pluggy==1.7.0 pygments==2.21.1 \
    hatchling==1.33.0 editables==0.6 pathspec==1.1.1 tomlkit==0.15.3 \
    trove-classifiers==2026.9.21.13 setuptools==84.2.1 colorama==0.4.6

property_settings=()
for name in "${!ERRAND_PROPERTY_@}"; do
    property_settings+=("$name=${!name}")
done

exec "${offline[@]}" \
    env -i PATH="$(dirname "$(command -v node)"):$(dirname "$(command -v git)"):/usr/bin:/bin" \
    RUST_SYSROOT="$(rustc --print sysroot)" RUSTUP="$(command -v rustup)" \
    ERRAND="$errand" TOOLS="$build_cache" PYTHONDONTWRITEBYTECODE=1 "${property_settings[@]}" \
    "$build_cache/interop/bin/pytest" -q -p no:cacheprovider --numprocesses 2 "$here" "$@"
