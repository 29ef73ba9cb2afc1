#!/usr/bin/env bash
# All that `make test` does, or with FULL=1 `make test-full`. It runs every step even if one fails, and names those that
# failed at the end. What only builds or lints runs in the time that the tests leave idle.
set -euo pipefail
cd "$(dirname "$0")/.."

# Each step takes set-up and the build for done, so that no two do those at once.
step=(make --no-print-directory -o all -o setup-test)
failed=()

scripts/setup.sh build
cmake --preset release -DPREHEAT_WERROR=ON --log-level=WARNING
cmake --build --preset release &
building=$!
make --no-print-directory setup-test
wait $building

nice -n 5 "${step[@]}" build-sanitizers >build/sanitizers.log 2>&1 &
building=$!
nice -n 19 "${step[@]}" lint >build/lint.log 2>&1 &
linting=$!

for tests in test-unit test-cli test-torch; do "${step[@]}" $tests || failed+=("$tests"); done

wait $building || failed+=(build-sanitizers)
cat build/sanitizers.log
"${step[@]}" -o build-sanitizers test-sanitizers || failed+=(test-sanitizers)

wait $linting || failed+=(lint)
cat build/lint.log

((${#failed[@]} == 0)) || { echo "Failed: ${failed[*]}" >&2 && exit 1; }
