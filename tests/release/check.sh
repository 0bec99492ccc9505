#!/usr/bin/env bash
# check.sh CASE RELEASE BUILD [FLAG...]: what was written for a release, or stored by it, works with this build.
# The flags are the build's own: a sanitizer must be in the program too.
#
# RELEASE is a folder with the name of the release's commit. Its own programs wrote the files there:
#   symbols.txt      nm --dynamic --defined-only --just-symbols libkiln.so
#   kernels.tar.zst  kiln cache export, after own_kernel and from_c ran without a GPU
#   record.jsonl     KILN_RECORD, from those two and from a small model in llama.cpp
set -euo pipefail
release=$2 build=$3 flags=("${@:4}")
source=$release/../../..
# shellcheck source=tests/scratch.sh
source "$(dirname "$0")/../scratch.sh"
export KILN_CACHE_DIR=$scratch/cache CUDA_VISIBLE_DEVICES=

need_sources() {
  git -C "$source" cat-file -e "${release##*/}" 2> /dev/null || skip "the checkout lacks the commit ${release##*/}"
  git -C "$source" archive "${release##*/}" include examples | tar -x
}

need_compiler() {
  export KILN_NVRTC=$build/toolkits/12.8
  [[ -d $KILN_NVRTC ]] || skip "needs the compilers that ./test installs"
}

# The examples, built against the release's headers. Their own kernels come from the release's bundle.
Examples() {
  need_sources
  local link=("${flags[@]}" -Iinclude "-L$build" -lkiln "-Wl,-rpath,$build") program
  c++ -std=c++20 examples/own_kernel.cpp "${link[@]}" -o own_kernel
  c++ -std=c++20 examples/first_run.cpp "${link[@]}" -o first_run
  cc -std=c99 examples/from_c.c "${link[@]}" -o from_c
  "$build/kiln" cache import "$release/kernels.tar.zst"
  for program in own_kernel from_c; do
    [[ $(KILN_COMPILE=never "./$program") == *"from the cache"* ]] || fail "$program missed the release's bundle"
  done
  need_compiler
  [[ $(./first_run) == *"compiled in the background"* ]] || fail "first_run did not finish its warm-up"
}

# Each struct has its size, and each constant of the C interface its value.
Layouts() {
  need_sources
  {
    printf '#include <%s>\n' cstdio kiln/kiln.h kiln/kiln.hpp
    echo 'using namespace kiln; int main() {'
    {
      grep -rhoP '^(typedef struct \Kkiln_\w+|(struct|class KILN_API) \K[A-Z]\w+)(?= (\{|:))' include | sed 's/.*/sizeof(&)/'
      grep -hoP '^  \KKILN_\w+(?=( =|,))' include/kiln/kiln.h
    } | sed 's/.*/std::printf("& %ld\\n", long(&));/'
    echo '}'
  } > layouts.cpp
  c++ -std=c++20 -Iinclude layouts.cpp -o released
  c++ -std=c++20 "-I$source/include" layouts.cpp -o current
  ./released > released.txt
  [[ $(grep -c -e 'sizeof(Rope)' -e 'sizeof(kiln_tensor)' -e KILN_Q4_K released.txt) == 3 ]] || fail "too little was found"
  ./current | diff released.txt -
}

Symbols() {
  nm --dynamic --defined-only --just-symbols "$build/libkiln.so" > current
  ! grep -vxFf current "$release/symbols.txt" || fail "those symbols are gone"
}

# Every line is understood: with an empty cache, the check lists the kernels that it stands for.
Records() {
  local kernel
  "$build/kiln" warm --check --target 90 --replay "$release/record.jsonl" > missing && fail "an empty cache lacks nothing"
  for kernel in 'q4_k matmul' 'attention on f16' 'a product of a f16 view' 'quantising to q8_0' '(rope)' '(bulk copy)'; do
    grep -qF "$kernel" missing || fail "the record no longer stands for $kernel"
  done
}

"$1"
