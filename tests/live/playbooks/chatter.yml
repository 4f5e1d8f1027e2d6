- name: Print more than a mebibyte, in numbered lines
  hosts: all
  gather_facts: false
  vars:
    lines: |
      {% for number in range(item * 100, item * 100 + 100) %}
      line-{{ '%05d' % number }}-{{ 'x' * 100 }}
      {% endfor %}
  tasks:
    - name: Print a block
      ansible.builtin.debug:
        msg: "{{ lines.splitlines() }}"
      loop: "{{ range(120) | list }}"
