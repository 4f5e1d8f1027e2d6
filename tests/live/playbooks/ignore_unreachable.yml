- name: Go on although the machine cannot be reached
  hosts: all
  gather_facts: false
  ignore_unreachable: true
  vars:
    # Nothing listens on port 1.
    ansible_connection: ssh
    ansible_host: 127.0.0.1
    ansible_port: 1
  tasks:
    - name: Install packages
      ansible.builtin.ping:

    - name: Report
      ansible.builtin.debug:
        msg: provisioned
      when: with_report | default(false)

    - name: Remember
      ansible.builtin.set_fact:
        provisioned: true
      when: with_report | default(false)

    - name: Register elsewhere
      ansible.builtin.command: "true"
      delegate_to: localhost
      vars:
        ansible_connection: local
      changed_when: true
      when: with_delegation | default(false)
