# Asks hostgate to provision this machine at the end of its first boot, when
# its SSH host keys are final, and proves who it is. The image needs hostgate.
---
write_files:
  - path: /var/lib/hostgate-call/call.sh
    permissions: "0600"
    content: |
      @SCRIPT@
runcmd:
  - sh /var/lib/hostgate-call/call.sh
