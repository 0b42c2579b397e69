#!/usr/bin/env bash
# On Debian or Ubuntu, installs what the GPU tests need in place of a GPU.
set -euo pipefail
packages=(pocl-opencl-icd oclgrind g++)
if ! dpkg --status "${packages[@]}" >/dev/null 2>&1; then
    as_root=$([ "$(id -u)" = 0 ] || echo sudo)
    $as_root apt-get update --quiet
    $as_root env DEBIAN_FRONTEND=noninteractive apt-get install --yes --quiet --no-install-recommends "${packages[@]}"
fi
