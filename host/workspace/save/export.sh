# shellcheck shell=sh
# Runs confined. Describes an agent's repository in files of the current folder, and packs its new objects.
# GIT_DIR is errand's own and only links to the agent's refs, so the agent's config is never read.
set -eu
export GIT_NO_REPLACE_OBJECTS=1

read -r head <"$THEIRS/HEAD" || true
printf '%s\n' "$head" >"$GIT_DIR/HEAD"
printf '%s' "${head#ref: }" >branch
head=$(git rev-parse --verify --quiet 'HEAD^{commit}' 2>/dev/null) || {
    head=$START
    echo "$head" >"$GIT_DIR/HEAD"
}
echo "$head" >./head

git for-each-ref --format='%(objectname) %(refname)' refs/heads refs/tags >all-refs
{
    grep -vxFf "$FIRST_REFS" all-refs || true
    # Where HEAD was detached and then left, here or in a linked worktree.
    sed -n 's/^\([0-9a-f]*\) .*checkout: moving from \1 to .*/\1 detached/p' "$THEIRS/logs/HEAD" 2>/dev/null || true
    sed -n 's/^[0-9a-f]\{40,\}$/& detached/p' "$THEIRS"/worktrees/*/HEAD 2>/dev/null || true
} | while read -r id name; do
    if id=$(git rev-parse --verify --quiet "$id^{commit}" 2>/dev/null); then
        echo "$id $name"
    fi
done >tips
if [ -s "$THEIRS/logs/refs/stash" ]; then
    git log --walk-reflogs --format='%H stash' refs/stash -- >>tips || true
fi

sed -n 's/^\([0-9a-f]* [0-9a-f]*\) .*commit (amend): .*/\1/p' "$THEIRS/logs/HEAD" >amended 2>/dev/null || true

: >staged
if [ -f "$THEIRS/index" ]; then
    cp "$THEIRS/index" "$GIT_DIR/index"
    # An index that git cannot even list holds nothing that could be kept.
    if ! git write-tree --missing-ok >staged && git ls-files --unmerged >unmerged; then
        # The rest of it still counts. The files with conflicts are read from disk.
        sed 's/^\([0-7]* [0-9a-f]*\) [123]/\1 0/' unmerged | git update-index --index-info
        git write-tree --missing-ok >staged
    fi
    if [ -n "$IS_SPARSE" ]; then
        git ls-files -z -t >listing || true
    fi
fi

{
    echo "$head"
    echo "^$START"
    while read -r id _; do echo "$id"; done <tips
    while read -r id; do echo "$id"; done <staged
} | git pack-objects --quiet --revs --local --missing=allow-any --window=0 --stdout >pack
