- name: Start a process that runs until it is killed
  hosts: all
  gather_facts: false
  tasks:
    - name: Linger
      ansible.builtin.shell: trap '' TERM; echo $$ >{{ pid_file | quote }}; exec sleep 600
