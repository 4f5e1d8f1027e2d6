#!/bin/sh
# Asks hostgate to provision this machine, and proves who it is. Needs hostgate itself, and root for a TPM or a host key.
set -eu

url='@URL@'
server_type='@TYPE@'
token='@TOKEN@'
prove='@PROVE@'
# Of the listener's certificate, if hostgate generated it. Otherwise the system's roots are used.
fingerprint='@FINGERPRINT@'

token=${token:-${HOSTGATE_TOKEN:?set it to a caller token}}
# The token goes through a pipe, since every user can read arguments.
printf '[provision]\nhostname=%s\nserver_type=%s\nprove=%s\ntoken=%s\n' "$url" "$server_type" "$prove" "$token" |
    sed 's/%/%%/g' | hostgate call --ini /dev/stdin ${fingerprint:+--fingerprint "$fingerprint"}
