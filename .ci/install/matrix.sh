source .ci/lib.sh
# The corner of scripts/matrix.sh that `npm run test:services` runs.
conda node24 nodejs=24
conda matrix/valkey valkey-server
