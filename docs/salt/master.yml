---
netapi_enable_clients: [wheel, runner, local, local_async]
external_auth:
  pam:
    hostgate:
      - "@wheel": [key.list_all, key.print, key.accept_dict, key.reject_dict, key.delete_dict]
      # Only for `salt keygen` in its master mode.
      - "@wheel": [key.gen_accept]
      # Only for types that run states.
      - "@runner": [jobs.list_job]
      - "*": [test.ping, state.apply, saltutil.find_job, saltutil.kill_job]
