- name: Print more than a mebibyte, in numbered lines
  hosts: all
  gather_facts: false
  tasks:
    - name: Print a block
      ansible.builtin.debug:
        msg: "{{ query('sequence', start=item * 100, count=100, format='line-%05d-' ~ 'x' * 100) }}"
      loop: "{{ range(120) | list }}"
