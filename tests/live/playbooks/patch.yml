- name: Patch some hosts
  hosts: all
  gather_facts: false
  tasks:
    - name: Upgrade
      ansible.builtin.fail:
        msg: The disk is full
      when: inventory_hostname == "web02"
      tags: [upgrade]

    - name: Report
      ansible.builtin.debug:
        msg: >-
          patched {{ inventory_hostname }} with {{ services | default([]) | join('+') }},
          {{ disk_gb | default('no') }} GB and a password of {{ passphrase | default('') | length }}
      changed_when: inventory_hostname == "db01"
      tags: [report]
