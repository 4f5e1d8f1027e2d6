# What an existing image runs at first boot. The controller and the login come from CONTROLLER_* in the environment.
- name: Ask to be provisioned
  hosts: localhost
  connection: local
  gather_facts: false
  tasks:
    - name: Launch the provisioning template
      awx.awx.job_launch:
        job_template: Provision Servers
        validate_certs: false
        wait: "{{ wait | default(false) }}"
        extra_vars:
          server_type: RHEL
          ipaddress: 127.0.0.1
          macaddress: "52:54:00:ab:cd:ef"
