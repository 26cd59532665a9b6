#!/bin/sh
# deploy.sh TENANT: one deploy for each tenant, a few in all, and none during a migration.
set -eu
exec petrel exec --lock "tenant-$1" --action prod:deploy --label "deploy $1" -- "$(dirname "$0")/job.sh" "deploy $1"
