#!/bin/sh
# Prints forty orders a second, as JSON lines.
id=0
while now=$(date -u +%Y-%m-%dT%H:%M:%SZ); do
  for _ in 1 2 3 4 5 6 7 8 9 10; do
    for country in BR DE JP US; do
      id=$((id + 1))
      printf '{"id":%d,"country":"%s","cents":%d,"created_at":"%s"}\n' "$id" "$country" $((id * 7919 % 20000)) "$now" || exit
    done
  done
  sleep 1
done
