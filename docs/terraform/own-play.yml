- name: Build one network, and an app for each name
  hosts: localhost
  gather_facts: false
  vars:
    apps: [blue, green]
  vars_prompt:
    - name: db_password
      prompt: The database's password
      unsafe: true
  tasks:
    - name: Run the stack
      ansible.builtin.import_tasks: hostgate-stack.yml
      vars:
        stack:
          project_path: work/apps
          state: "{{ state | default('present') }}"
          input_variables:
            db_password: "{{ db_password }}"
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

    - name: Show the outputs
      ansible.builtin.debug:
        var: stack_outputs
