#!/bin/sh
# Prints a Python that the locked environment supports, or says how to get one.

if [ "$(uname -sm)" != "Linux x86_64" ]; then
  echo "TensorFlow Federated has a wheel only for Linux on x86-64, not $(uname -sm)." \
    "Use a container or WSL: see docs/install.md." >&2
  exit 2
fi

for candidate in ${PYTHON:-python3.11 python3 python}; do
  if "$candidate" -c 'import ensurepip, sys; sys.exit(sys.version_info[:2] != (3, 11))' 2>/dev/null; then
    echo "$candidate"
    exit
  fi
done

if [ -z "$PYTHON" ] && command -v uv >/dev/null && uv python install 3.11 >&2; then
  exec uv python find 3.11
fi

echo "tff-health needs Python 3.11 with its venv module, the newest that TensorFlow Federated supports." \
  "Install uv, which will fetch it, or your system's python3.11 and python3.11-venv." \
  "PYTHON=/path/to/python names one." >&2
exit 2
