# shellcheck shell=bash
# For a test script to source: it then runs in `scratch`, an empty folder that ends with it, and without kiln's variables.
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch" || exit
unset "${!KILN_@}"

fail() { echo "$*" >&2 && exit 1; }
skip() { echo "skipped: $*" && exit 77; }
