#!/usr/bin/env bash
# Installs a wheel as docs/install.md says, into a new environment outside the checkout, and runs both tasks.
# Usage: check-wheel.sh PYTHON [WHAT]. WHAT is installed in place of the wheel, such as a git+file URL.
set -euo pipefail
checkout=$(realpath "$(dirname "$0")/..")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

"$1" -m venv "$scratch/env"
cd "$scratch"
if [ $# -lt 2 ]; then
  git -C "$checkout" checkout-index --all --prefix="$scratch/source/"
  env/bin/pip wheel --quiet --no-deps --wheel-dir dist ./source
fi
env/bin/pip install --quiet "${2:-$(echo dist/*.whl)}"
env/bin/pip install --quiet --no-deps tensorflow-federated==0.87.0

small=(--set=rounds=2 --set=seeds=1 --set=options.patients=2000 --methods=distributed-dp,fedavg)
for config in obesity pain-loco; do
  env/bin/tff-health run "$config" "${small[@]}" --out="$config"
  test -s "$config/report.html"
  test -s "$config/release/privacy.json"
done
echo "The installed package runs."
