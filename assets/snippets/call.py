"""Sends what cloud-init's phone_home would, and the machine's facts. Needs Python 3.6 or later."""

import base64
import http.client
import socket
import ssl
import sys
import time
from pathlib import Path
from urllib.parse import unquote, urlencode, urlsplit

URL = urlsplit("@URL@")
CERTIFICATE = """
@CERTIFICATE@
"""
TRIES = 200


def read(path: str) -> str:
    try:
        return Path(path).read_text(encoding="utf-8", errors="replace")
    except OSError:
        return ""


def facts() -> "dict[str, str]":
    files = {"serial": "product_serial", "uuid": "product_uuid", "vendor": "sys_vendor", "model": "product_name"}
    found = {name: read("/sys/class/dmi/id/" + file) for name, file in files.items()}
    found["os"] = read("/etc/os-release").partition("PRETTY_NAME=")[2].partition("\n")[0].strip("\"'")
    return {"facts." + name: "".join(c for c in text if " " <= c <= "~")[:255] for name, text in found.items()}


def call() -> http.client.HTTPResponse:
    name = socket.gethostname()
    fqdn = socket.getfqdn()
    form = {
        "hostname": name,
        "fqdn": fqdn if fqdn.startswith(name + ".") else name,
        "instance_id": read("/var/lib/cloud/data/instance-id"),
    }
    form.update(facts())
    for kind in ("rsa", "ecdsa", "ed25519"):
        form["pub_key_" + kind] = read("/etc/ssh/ssh_host_" + kind + "_key.pub")
    login = base64.b64encode((":" + unquote(URL.password or "")).encode()).decode()
    headers = {"Authorization": "Basic " + login, "Content-Type": "application/x-www-form-urlencoded"}

    trust = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    trust.load_verify_locations(cadata=CERTIFICATE)
    connection = http.client.HTTPSConnection(URL.hostname or "", URL.port or 443, timeout=30, context=trust)
    connection.request("POST", URL.path + "?" + URL.query, urlencode(form), headers)
    return connection.getresponse()


for _ in range(TRIES):
    try:
        answer = call()
        outcome = str(answer.status) + " " + answer.read(4096).decode("ascii", "replace")
        may_pass = answer.status in (408, 429) or answer.status >= 500
        if answer.status == 202:
            print("hostgate took the call:", ascii(outcome))
            sys.exit(0)
    except (OSError, http.client.HTTPException) as error:
        outcome = str(error)
        # A certificate that is not trusted stays so.
        may_pass = "CERTIFICATE_VERIFY_FAILED" not in outcome
    print("hostgate did not take the call:", ascii(outcome), file=sys.stderr, flush=True)
    if not may_pass:
        break
    time.sleep(3)
sys.exit(1)
