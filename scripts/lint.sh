#!/usr/bin/env bash
# Runs the formatters and linters on all code. Needs a built tree.
#   scripts/lint.sh --fix     only formats
#   scripts/lint.sh --quick   leaves out the slow ones, mypy and clang-tidy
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
python3 scripts/check_layers.py
[[ ${1:-} != --quick ]] || exit 0
mypy
# Each unit as it is built. Most include many sources, and a few are generated or nanobind's.
sed -n 's/^ *"file": "\(.*\)",\?$/\1/p' build/compile_commands.json | grep -vE '/(device_headers|worker_version|[a-z_]*_packs/.*)\.cpp$|/nanobind-[^/]*\.dir/' |
  xargs -d '\n' -n 1 -P "$(nproc)" clang-tidy -p build --quiet --extra-arg=-Wno-unknown-warning-option 2>&1 |
  { grep -v 'warnings\? generated\.$' || true; }
echo "clang-format, ruff, the check of layers, mypy and clang-tidy found nothing"
