- name: Connect to a machine
  hosts: all
  gather_facts: false
  tasks:
    - name: Say who is there
      ansible.builtin.raw: echo "reached $SSH_CONNECTION"
      register: answer

    - name: Report
      ansible.builtin.debug:
        var: answer.stdout

- name: Provision it
  ansible.builtin.import_playbook: provision.yml
