#!/bin/sh
# Prints the /metrics of the leader that deploy/ installed, in kubectl's current context. Arguments go to kubectl.
set -eu
set -- kubectl "$@" --namespace berth-system

holder=$("$@" get lease berth -o jsonpath='{.spec.holderIdentity}')
[ -n "$holder" ] || { echo "No replica leads at the moment." >&2; exit 1; }
token=$("$@" create token berth-metrics --duration=10m)

log=$(mktemp)
"$@" port-forward "pod/${holder%_*}" :10259 >"$log" &
forwarder=$!
trap 'kill "$forwarder" 2>/dev/null; rm -f "$log"' EXIT
until port=$(sed -n 's/^Forwarding from 127.0.0.1:\([0-9]*\) .*/\1/p' "$log") && [ -n "$port" ]; do
  kill -0 "$forwarder" 2>/dev/null || exit 1 # kubectl has said why.
  sleep 0.2
done

# The certificate is self-signed; the tunnel already goes to the right Pod. The token stays off the command line.
echo "Authorization: Bearer $token" | curl -sSfk --noproxy 127.0.0.1 --header @- "https://127.0.0.1:$port/metrics"
