- name: Publish what later stages need
  hosts: all
  gather_facts: false
  tasks:
    - name: Publish
      ansible.builtin.set_stats:
        data:
          rack: "r7-{{ '{{' }} 7*7 {{ '}}' }}"
          chosen_name: "{{ wanted_name | default('unnamed') }}"
        aggregate: false
