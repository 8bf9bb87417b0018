#!/usr/bin/env bash
# The origin, the S3 service and the clients that the transfer tests use.
set -euo pipefail
source .ci/lib.sh

debian nginx-light curl openssl
conda minio minio-server
