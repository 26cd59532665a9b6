#!/bin/sh
# Stands in for the real work.
echo "begin $1 under fence $PETREL_FENCE"
sleep 1
echo "end $1"
