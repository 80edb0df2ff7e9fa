# Sourced by the checks that build the kernels in another way: go to a scratch copy of the sources.
set -euo pipefail
checkout=$PWD
python=${VENV:-$checkout/.venv}/bin/python
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

git ls-files -z --cached --others --exclude-standard | xargs -0 cp --parents --target-directory "$work"
cd "$work"
