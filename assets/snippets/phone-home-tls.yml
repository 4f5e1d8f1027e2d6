# Asks hostgate to provision this machine, at the end of its first boot.
# The phone_home module cannot trust one certificate alone, so a script makes
# its call. The machine's own certificate authorities stay as they are.
---
write_files:
  - path: /var/lib/hostgate-call/phone_home.py
    permissions: "0600"
    content: |
      @SCRIPT@
runcmd:
  # cloud-init runs on Python, which RHEL 8 keeps out of the path.
  - >-
    "$(command -v python3 || echo /usr/libexec/platform-python)"
    -I /var/lib/hostgate-call/phone_home.py
