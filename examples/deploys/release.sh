#!/bin/sh
# Starts five deploys and a migration at once, and leaves their order to the cluster.
set -eu
cd "$(dirname "$0")"

petrel session create prod ../deploys.yaml --param parallel=2

for tenant in a a b c d; do
  ./deploy.sh "$tenant" &
done
petrel exec --action prod:migrate --label migration -- ./job.sh migration &
wait

petrel session show prod
