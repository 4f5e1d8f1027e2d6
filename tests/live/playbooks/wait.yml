- name: Stay on the machine until the test has looked around
  hosts: all
  gather_facts: false
  tasks:
    - name: Wait there
      ansible.builtin.raw: >-
        echo "{{ inventory_hostname }} {{ group_names | join(',') }} $SSH_CONNECTION" >>"$HOME/arrived";
        while [ -e "$HOME/hold" ]; do sleep 0.2; done
