#!/bin/sh
# Asks hostgate to provision this machine. Needs curl, and ip for the MAC.
set -eu

url='@URL@'
server_type='@TYPE@'
token='@TOKEN@'
# The listener's certificate, if hostgate generated it. Otherwise the system's roots are used.
certificate='@CERTIFICATE@'

token=${token:-${HOSTGATE_TOKEN:?set it to a caller token}}
# As read from a file, it may have Windows line ends or blank lines.
token=$(printf '%s\n' "$token" | tr -d '\r' | sed '/^[[:space:]]*$/d')
if [ "$(printf '%s\n' "$token" | wc -l)" -gt 1 ]; then
    echo 'the token has more than one line; keep only the line with the token' >&2
    exit 1
fi
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

request() {
    if [ -n "$certificate" ]; then
        printf '%s\n' "$certificate" >"$scratch/listener.pem"
        set -- --cacert "$scratch/listener.pem" "$@"
    fi
    curl --disable --silent --show-error --globoff --noproxy '*' --max-time 30 --max-filesize 65536 \
        --output "$scratch/answer" "$@"
}

# One line that the listener will take, or nothing if the file cannot be read, as the serial without root.
fact() {
    { tr -cd ' -~' <"$1"; } 2>/dev/null | cut -c 1-255
}
firmware=/sys/class/dmi/id
os=$(sed -n 's/^PRETTY_NAME=//p' /etc/os-release 2>/dev/null | tr -d '"' | tr -cd ' -~' | cut -c 1-255)

# Prints the HTTP status, or fails with the exit code of curl.
call() {
    # The address that reaches the listener, with or without a default route.
    address=$(request --write-out '%{local_ip}' "$url/healthz") || return
    device=$(ip -o address show to "$address" | awk '{ print $2; exit }')
    mac=$(ip -o link show dev "${device:-lo}" | sed -nE 's,.*link/(ether|infiniband) ([0-9a-f:]+).*,\2,p')
    # The token goes through a pipe, since every user can read arguments.
    printf '%s\n' "$token" | sed 's/[\\"]/\\&/g; s/.*/user = ":&"/' |
        request --config - --write-out '%{http_code}' --data-urlencode "server_type=$server_type" \
            --data-urlencode "ipaddress=$address" ${mac:+--data-urlencode "macaddress=$mac"} \
            --data-urlencode "facts.hostname=$(fact /proc/sys/kernel/hostname)" --data-urlencode "facts.os=$os" \
            --data-urlencode "facts.serial=$(fact $firmware/product_serial)" \
            --data-urlencode "facts.uuid=$(fact $firmware/product_uuid)" \
            --data-urlencode "facts.vendor=$(fact $firmware/sys_vendor)" \
            --data-urlencode "facts.model=$(fact $firmware/product_name)" "$url/v1/callbacks"
}

for pause in 1 2 4 8 16 32 60 60 60 60 60 60 60 60 60 none; do
    status=$(call) || status="curl $?"
    case $status in
    202) cat "$scratch/answer" && echo && exit 0 ;;
    # A certificate that is not trusted stays so.
    'curl 51' | 'curl 60' | 'curl 77') exit 1 ;;
    'curl 63') echo "the answer is over 64 KiB; check that $url is a hostgate listener" >&2 && exit 1 ;;
    curl* | 408 | 429 | 5??) [ "$pause" = none ] || sleep $((pause + $(od -An -N1 -tu1 /dev/urandom) % pause)) ;;
    *) break ;;
    esac
done
echo "hostgate did not take the call ($status): $(cat "$scratch/answer" 2>/dev/null)" >&2
exit 1
