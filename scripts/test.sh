#!/usr/bin/env bash
# All that `make test` does. What only builds or lints runs in the time that the tests leave idle, and reports at the end.
set -euo pipefail
cd "$(dirname "$0")/.."

# Each step takes these for done, so that no two set up or build at once.
step() { make --no-print-directory -o all -o setup-test "$@"; }

scripts/setup.sh build
cmake --preset release -DPREHEAT_WERROR=ON --log-level=WARNING
cmake --build --preset release &
building=$!
scripts/setup.sh test
wait $building

nice -n 19 make --no-print-directory -o all -o setup-test -k build-sanitizers lint >build/background.log 2>&1 &
background=$!
failed=()
for tests in test-unit test-cli; do step $tests || failed+=("$tests"); done
wait $background || failed+=("build-sanitizers or lint")
cat build/background.log
step -o build-sanitizers test-sanitizers || failed+=(test-sanitizers)

((${#failed[@]} == 0)) || { echo "Failed: ${failed[*]}" >&2 && exit 1; }
