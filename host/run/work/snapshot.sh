# shellcheck shell=sh
# Runs confined, in the checkout. Writes $SCRATCH/commit, and in $SCRATCH/pack all that it adds to $START.
# GIT_DIR is the host's own, so that the agent's config cannot change what is saved.
set -eu

head=$(env -u GIT_DIR -u GIT_WORK_TREE -u GIT_INDEX_FILE git --git-dir=.git rev-parse --verify --quiet 'HEAD^{commit}') ||
    head=$START
git read-tree -m -i "$head"
git add --all --no-warn-embedded-repo
tree=$(git write-tree)

if [ "$KEEP_COMMITS" = no ] || ! git merge-base --is-ancestor "$BASE" "$head"; then
    head=$BASE
fi
if [ "$tree" != "$(git rev-parse "$head^{tree}")" ]; then
    head=$(git commit-tree -p "$head" -F "$SCRATCH/message" "$tree")
fi
printf '%s\n^%s\n' "$head" "$START" | git pack-objects --quiet --revs --stdout >"$SCRATCH/pack"
echo "$head" >"$SCRATCH/commit"
