- name: Onboard a machine of the group web
  hosts: web
  gather_facts: false
  tasks:
    - name: Copy a file, which goes by sftp
      ansible.builtin.copy:
        content: "{{ inventory_hostname }} {{ motd | default('plain') }}"
        dest: "{{ machine }}/{{ inventory_hostname }}.txt"
        mode: "0600"

    - name: Keep a task's own connection
      ansible.builtin.raw: test -z "$SSH_CONNECTION"
      connection: local

    - name: Stay while the file hold exists
      ansible.builtin.raw: while test -e {{ machine | quote }}/hold; do sleep 0.1; done
