source .ci/lib.sh
# What `npm run test:helm` runs.
conda kubernetes kubernetes-helm kubernetes-server etcd
conda minio minio-server
debian prometheus iproute2
bash -euo pipefail .ci/install/release.sh
# Redis, which tests that run offline cannot fetch.
node --input-type=module --eval "await (await import('./dist/src/cli/redis/binary.js')).findRedis()"
