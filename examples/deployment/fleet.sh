#!/usr/bin/env bash
# One host compiles, and workers with empty disks fetch its kernels from a Redis server, which this starts on loopback.
#   KILN=build/kiln PORT=6390 examples/deployment/fleet.sh [what to warm, as for kiln warm]
set -euo pipefail
kiln=${KILN:-kiln}
port=${PORT:-6390}
(($# > 0)) || set -- --target sm_90 --type q4_k
work=$(mktemp -d)
password=$(od -An -N16 -tx1 /dev/urandom | tr -d ' ')

cat >"$work/redis.conf" <<CONF
bind 127.0.0.1
port $port
save ""
maxmemory 2gb
maxmemory-policy allkeys-lru
user default off
user builder on >b$password ~kiln:* +get +set
user worker on >w$password ~kiln:* +get
CONF
touch "$work/redis.log"
redis-server "$work/redis.conf" >>"$work/redis.log" &
server=$!
trap 'kill "$server" 2>/dev/null || true; rm -rf "$work"' EXIT
until grep -q 'Ready to accept' "$work/redis.log"; do
  kill -0 "$server" 2>/dev/null || { cat "$work/redis.log" >&2 && exit 1; }
  sleep 0.1
done

echo "The builder"
KILN_CACHE_DIR=$work/builder KILN_CACHE_REMOTE=redis://builder:b$password@127.0.0.1:$port "$kiln" warm "$@"

echo "Four workers, which may neither compile nor write to the server"
export KILN_CACHE_REMOTE=redis://worker:w$password@127.0.0.1:$port KILN_COMPILE=never
workers=()
for worker in 1 2 3 4; do
  KILN_CACHE_DIR=$work/worker$worker "$kiln" warm --check "$@" &
  workers+=($!)
done
for worker in "${workers[@]}"; do wait "$worker"; done
