#!/usr/bin/env bash
# The programs that the example commands run.
set -euo pipefail
source .ci/lib.sh

debian ffmpeg python3
