#!/usr/bin/env bash
# On Debian or Ubuntu, installs the packages that are named, unless they are there.
set -euo pipefail
if ! dpkg --status "$@" >/dev/null 2>&1; then
    as_root=$([ "$(id -u)" = 0 ] || echo sudo)
    $as_root apt-get update --quiet
    $as_root env DEBIAN_FRONTEND=noninteractive apt-get install --yes --quiet --no-install-recommends "$@"
fi
