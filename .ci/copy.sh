# Sourced by the checks that build the kernels in another way: go to that check's own copy of the
# sources. It keeps its build folder, so that a second run compiles only what has changed.
set -euo pipefail
checkout=$PWD
python=${VENV:-$checkout/.venv}/bin/python
work=$checkout/build/checks/$(basename "$0")

mkdir -p "$work"
find "$work" -mindepth 1 -maxdepth 1 ! -name build -exec rm -rf {} +
git ls-files -z --cached --others --exclude-standard |
    xargs -0 cp --parents --preserve=timestamps --target-directory "$work"
cd "$work"
