#!/bin/sh
# Builds the pinned llama-server for this machine's GPU and checks it, with no network.
#
#     sh run.sh OUTPUT [FLAGS OF check]
#
# OUTPUT gets report.json and report.html. SYSTEMONE_BACKEND is cuda, unless it is set. A run that is cut short
# goes on with its build when it is started again.
set -eu
kit=$(cd "$(dirname "$0")" && pwd)
output=${1:?give a folder for the reports}
shift
work=${SYSTEMONE_CACHE:-${TMPDIR:-/tmp}/systemone-kit}
mkdir -p "$output" "$work"

if [ ! -e "$work/unpacked" ]; then
    for wheel in "$kit"/wheels/*.whl; do python3 -m zipfile -e "$wheel" "$work/packages"; done
    tar -xJf "$kit/llama.cpp.tar.xz" -C "$work"
    touch "$work/unpacked"
fi

export PYTHONPATH="$work/packages" SYSTEMONE_CACHE="$work"
exec python3 -m systemone_conformance check --backend "${SYSTEMONE_BACKEND:-cuda}" --source "$work/llama.cpp" \
    --require-gpu --jobs 8 --json "$output/report.json" --html "$output/report.html" "$@"
