#!/usr/bin/env bash
# rclone, and the servers that its remotes are tested against.
set -euo pipefail
source .ci/lib.sh

debian nginx-light
# Debian's rclone is years older, and its sshd would be started as a service.
conda rclone rclone
conda openssh openssh
npm_packages azurite azurite@3.35
