- name: Aim at a group that no temporary host is in
  hosts: webservers
  gather_facts: false
  tasks:
    - name: Report
      ansible.builtin.debug:
        msg: this never runs
