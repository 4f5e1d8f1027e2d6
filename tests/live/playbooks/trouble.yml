- name: Go wrong in the way that `trouble` names
  hosts: all
  gather_facts: false
  tasks:
    - name: Try a mirror
      ansible.builtin.fail:
        msg: this failure is ignored
      ignore_errors: true

    - name: Install each
      ansible.builtin.fail:
        msg: "no package {{ item }}"
      loop: [vim, ngnix]
      when: trouble == 'loop' and item == 'ngnix'

    - name: Register
      ansible.builtin.shell: echo subscription expired >&2; exit 3
      when: trouble == 'command'

    - name: Greet
      ansible.builtin.debug:
        msg: "{{ greeting }}"
      when: trouble == 'undefined'

    - name: Join the domain
      ansible.builtin.fail:
        msg: the password hunter2 is wrong
      no_log: true
      when: trouble == 'secret'

    - name: Report
      ansible.builtin.debug:
        msg: provisioned
