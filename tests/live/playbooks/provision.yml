- name: Provision a machine
  hosts: all
  gather_facts: false
  tasks:
    - name: Take some time
      ansible.builtin.pause:
        seconds: "{{ hold_seconds }}"
      when: hold_seconds is defined

    - name: Install packages
      ansible.builtin.fail:
        msg: "No package matching 'ngnix'\nis available"
      when: mirror_is_down | default(false)

    - name: Report
      ansible.builtin.debug:
        msg: >-
          provisioned {{ inventory_hostname }} at {{ ansible_host | default('no address') }}
          as {{ server_type | default('no type') }} in {{ rack | default('no rack') }}
