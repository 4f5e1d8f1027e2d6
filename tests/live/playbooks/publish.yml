- name: Publish what later stages need
  hosts: all
  gather_facts: false
  tasks:
    - name: Publish
      ansible.builtin.set_stats:
        data:
          # set_stats itself would evaluate it without the tag.
          rack: !unsafe "r7-{{ 7*7 }}"
          chosen_name: "{{ wanted_name | default('unnamed') }}"
        aggregate: false
