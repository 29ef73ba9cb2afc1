#!/usr/bin/env bash
# Runs the formatters and linters on all code. With --fix, it only formats. Needs a configured build/.
set -euo pipefail
cd "$(dirname "$0")/.."
PATH=$PWD/.venv/bin:$PATH

mapfile -t cxx < <(find src tests bench examples -name '*.[ch]pp' -o -name '*.cu' -o -name '*.c'; find include -type f)
if [[ ${1:-} == --fix ]]; then
  clang-format -i "${cxx[@]}"
  ruff format .
  exit
fi
clang-format --dry-run --Werror "${cxx[@]}"
ruff format --check .
ruff check .
mypy
# Each unit as it is built. Some include a dozen sources, and a few are generated or nanobind's.
sed -n 's/^ *"file": "\(.*\)",\?$/\1/p' build/compile_commands.json | grep -vE '/(device_headers|worker_version|[a-z_]*_packs/.*|nanobind/.*)\.cpp$' |
  xargs -d '\n' -n 1 -P "$(nproc)" clang-tidy -p build --quiet --extra-arg=-Wno-unknown-warning-option 2>&1 |
  { grep -v 'warnings\? generated\.$' || true; }
echo "clang-format, ruff, mypy and clang-tidy found nothing"
