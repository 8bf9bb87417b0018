source .ci/lib.sh
# What `npm run test:vscode` runs, at the version that docs/hosts.md names.
conda hosts/code-server code-server=4.114
debian chromium fonts-dejavu-core iproute2
# Redis, which tests that run offline cannot fetch.
node --input-type=module --eval "await (await import('./dist/src/cli/redis/binary.js')).findRedis()"
