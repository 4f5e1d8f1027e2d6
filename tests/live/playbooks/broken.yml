- name: Name a module that does not exist
  hosts: all
  gather_facts: false
  tasks:
    - name: Install packages
      no_such_module:
        name: vim
