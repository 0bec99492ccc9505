#!/usr/bin/env bash
# Builds kernels where there is no GPU, and serves them read-only where there is no compiler.
#   KILN=build/kiln examples/deployment/image.sh [what to warm, as for kiln warm]
set -euo pipefail
kiln=${KILN:-kiln}
(($# > 0)) || set -- --target sm_90 --type q4_k
work=$(mktemp -d)
trap 'chmod -R u+w "$work"; rm -rf "$work"' EXIT

echo "In CI: NVRTC, and no GPU"
KILN_CACHE_DIR=$work/ci "$kiln" warm --strict "$@"
KILN_CACHE_DIR=$work/ci "$kiln" cache export --strict "$work/kernels.tar.zst"

echo "While the image is built, as root"
KILN_CACHE_DIR=$work/image "$kiln" cache import --shared "$work/kernels.tar.zst"
chmod -R a-w "$work/image"

echo "In the container: any user, nothing writable, no compiler"
export KILN_CACHE_READONLY=$work/image KILN_CACHE_DIR=$work/image/none KILN_COMPILE=never
"$kiln" warm --check --strict "$@"
