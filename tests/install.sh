#!/usr/bin/env bash
# Install each toolkit alone, from wheels and from a git URL, and run it outside the checkout.
set -euo pipefail
repository=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
uv build --quiet --project "$repository" --all-packages --wheel --out-dir "$scratch/dist"
python=$(uv python find --project "$repository")
cd "$scratch"

# Usage: check TOOL ABSENT_MODULES ARGUMENTS REQUIREMENT...
check() {
  local tool=$1 absent=$2 arguments=$3
  shift 3
  rm -rf env results
  uv venv --quiet --python "$python" env
  uv pip install --quiet --python env "$@"
  env/bin/python - "${tool/-/_}" $absent <<'PYTHON'
import json
import sys
from importlib import metadata, resources, util

package, *absent = sys.argv[1:]
assert not [name for name in absent if util.find_spec(name)]
assert all((resources.files(name) / "py.typed").is_file() for name in (package, "fedcore"))
assert metadata.packages_distributions()["fedcore"] == ["robust-fedcore"]
origin = metadata.distribution("robust-fedcore").read_text("direct_url.json")
assert json.loads(origin)["url"].startswith("file:"), "fedcore came from an index"
PYTHON
  "env/bin/$tool" $arguments >output 2>&1 || { cat output; exit 1; }
  test -s results/*/summary.csv
  echo "$tool works from $*"
}

rl=(frl-sage "trust_dqn torchvision" "sweep --strategy stackelberg --seeds 0 --rounds 2")
images=(trust-dqn "frl_sage gymnasium" "run --dataset shapes --rounds 1")
check "${rl[@]}" dist/robust_fedcore-*.whl dist/frl_sage-*.whl
check "${images[@]}" dist/robust_fedcore-*.whl dist/trust_dqn-*.whl
check "${rl[@]}" "git+file://$repository#subdirectory=packages/frl_sage"
check "${images[@]}" "git+file://$repository#subdirectory=packages/trust_dqn"
