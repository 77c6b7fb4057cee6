# shellcheck shell=sh
# The clean filter of a private repository. It gives the stored form of a file of the snapshot that is
# unchanged, and passes all else through. Each line of the table is `STORED PLAIN PATH/`.
set -eu
table=$(dirname "$0")/known-files
content=$(mktemp)
trap 'rm -f "$content"' EXIT

cat >"$content"
plain=$(git hash-object --no-filters --stdin <"$content")
if line=$(grep -aF -e " $plain " "$table" | grep -aF -m1 -e " $plain $1/"); then
    git --no-replace-objects cat-file blob "${line%% *}"
else
    cat "$content"
fi
