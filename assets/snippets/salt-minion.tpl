#cloud-config
hostname: ${hostname}.${site}.@DOMAIN@
salt_minion:
  pki_dir: /etc/salt/pki/minion
  conf:
    master: @MASTER@
    id: ${hostname}.${site}.@DOMAIN@
    log_level_logfile: info@STARTUP_STATES@
  grains:
    site: "${site}"
  public_key: |
${salt_public_key}
  private_key: |
${salt_private_key}
