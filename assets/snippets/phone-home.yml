# Asks hostgate to provision this machine, at the end of its first boot.
# cloud-init writes the URL to its log, so prefer a token with --uses 1.
---
phone_home:
  url: "@URL@"
  post: [pub_key_rsa, pub_key_ecdsa, pub_key_ed25519, instance_id, hostname, fqdn]
  # Three seconds apart. After the last one, cloud-init never calls again.
  tries: 200
