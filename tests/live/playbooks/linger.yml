- name: Start a process that runs until it is ended
  hosts: all
  gather_facts: false
  tasks:
    - name: Linger
      ansible.builtin.shell: echo $$ >{{ pid_file | quote }}; exec sleep 600
