#!/usr/bin/env bash
# check.sh SOURCE: no folder includes a header of one that it may not use. The linker cannot see inline code.
set -euo pipefail
cd "$1"

declare -A may_use=(
  [src/platform]=""
  [cache]="platform"
  [src/cuda]="platform"
  [src/target]="platform"
  [src/gguf]="platform"
  [src/jit]="platform cache cuda target"
  [src/formats]="platform cuda jit"
  [src/ops]="platform cuda target jit formats"
  [src/trial]="platform cache cuda jit formats ops measure"
  [src/api]="platform cache cuda target jit formats ops trial"
  [src/ggml_abi]="platform"
  [src/graph]="platform cache cuda jit formats ops"
  [src/ggml]="platform cache cuda jit formats ops trial graph ggml_abi"
  [src/measure]="platform cuda jit formats ops"
  [src/cli]="platform cache cuda target gguf jit ops api measure trial"
  [include]=""
  [kernels-src]=""
)

status=0
for folder in src/* cache include kernels-src; do
  for other in src/* cache; do
    [[ $other == "$folder" || " ${may_use[$folder]} " == *" ${other##*/} "* ]] && continue
    # The measuring kernels have a folder of that name too.
    [[ $folder == kernels-src && $other == src/measure ]] && continue
    if grep -rn "#include \"${other##*/}/" "$folder"; then
      echo "$folder may not use $other" >&2
      status=1
    fi
  done
done

# The backend sees operations only as values: through the contract, and the headers that declare one.
while read -r header; do
  [[ $header == ops/operation.hpp || $header == ops/tensor.hpp ]] && continue
  [[ $header == ops/* ]] && grep -q 'void plan(Planner& planner) const' "src/$header" && continue
  echo "src/ggml may not use $header, which is internal to the operations" >&2
  status=1
done < <(grep -rhoP '#include "\K(ops/[^"]*|[^"]*\.cuh)' src/ggml | sort -u)
exit $status
