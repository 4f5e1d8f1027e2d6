# phone_home cannot pin a certificate, so the listener's generated one is
# added to this machine's certificate authorities, and stays there.
ca_certs:
  trusted:
    - |
      @CERTIFICATE@
