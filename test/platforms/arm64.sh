#!/bin/bash
# Cross-builds the packages, installs them, and tests them under qemu-user. It adds an architecture
# to the system, so devtools/platforms runs it in a chroot.
# Usage: test/platforms/arm64.sh LEVEL [PYTEST ARGUMENTS]
set -euo pipefail
: "${IN_CHROOT:?run devtools/platforms arm64 instead}"
export DEBIAN_FRONTEND=noninteractive RC_PARAMS=seed=1
apt=(apt-get -qq --no-install-recommends)

dpkg --add-architecture arm64
"${apt[@]}" update
"${apt[@]}" build-dep --host-architecture arm64 --build-profiles cross . >/dev/null
"${apt[@]}" install crossbuild-essential-arm64 lintian python3-pytest tshark \
    lib{gtest,gmock,rapidcheck}-dev:arm64 >/dev/null

# Nothing is cleaned, so the objects serve the unit tests and the next run.
rm -f ../rocegate_*.changes ../*.deb
DEB_CXXFLAGS_MAINT_STRIP=-g DEB_CXXFLAGS_APPEND=-O$1 DEB_BUILD_OPTIONS="noopt noautodbgsym" \
    dpkg-buildpackage --host-arch arm64 --build-profiles=cross --jobs="$JOBS" --build=binary \
    --no-pre-clean --no-sign
lintian --fail-on error,warning ../rocegate_*.changes
"${apt[@]}" install --reinstall --install-recommends ../rocegate{,-probe}_*.deb >/dev/null

objects=obj-aarch64-linux-gnu
ninja -j "$JOBS" -C $objects test/unit_tests
qemu-aarch64 $objects/test/unit_tests --gtest_brief=1

printf '#!/bin/sh\nexec qemu-aarch64 /usr/bin/rocegate "$@"\n' |
    install -D /dev/stdin build/emulated/app/rocegate
ROCEGATE_BUILD=build/emulated python3 -m pytest -q -o 'pythonpath=test test/system' \
    test/arm64 test/system/test_audit.py "${@:2}"
