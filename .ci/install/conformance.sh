source .ci/lib.sh
# The conformance suite needs Node 22 or later.
conda node24 nodejs=24
