- name: Build one network, and an app for each name
  ansible.builtin.import_playbook: ../../assets/stack.yml
  vars:
    apps: [blue, green]
    stack:
      project_path: work/apps
      state: "{{ state | default('present') }}"
      input_variables:
        db_password: "{{ lookup('ansible.builtin.env', 'DB_PASSWORD') }}"
      modules:
        - title: network
          source: ./modules/network
          arguments: {zones: [north, south], tags: {team: web}}
        - title: app
          source: ./modules/app
          for_each: "{{ apps }}"
          arguments: {name: {ref: each.key}, subnets: module.network.subnets, password: var.db_password}
      outputs:
        url: module.app["blue"].url
        database: module.app["blue"].database

- name: Use what was built
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Show the outputs
      ansible.builtin.debug:
        var: stack_outputs
