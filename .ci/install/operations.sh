source .ci/lib.sh
debian prometheus nginx-light chromium fonts-dejavu-core
# "docker-compose config" needs no engine.
conda docker-compose docker-compose
conda minio minio-server
