---
# Drives `hostgate stack` from Ansible. Import it, or run it with -e, and set:
#
#   stack      one stack, in the shape of a stack file, with a project_path; or
#   stacks     a list of them, run in order, each with a state of its own
#   stack_base where their relative paths start (default: the current folder)
#
# `state: absent` destroys a stack, and --check only plans. Afterwards `stack_outputs` holds the outputs of the last
# stack and `stack_results` the --json report of each, with sensitive outputs hidden.
- name: Build stacks with OpenTofu or Terraform
  hosts: localhost
  connection: local
  gather_facts: false
  vars:
    # Without it, Ansible would put the stack and its secrets in a temporary file.
    ansible_pipelining: true
  tasks:
    - name: Run each stack (follow it with `hostgate jobs` and `hostgate logs`)
      ansible.builtin.command:
        argv: "{{ ['hostgate', 'stack'] + (['plan'] if ansible_check_mode else ['apply', '--yes']) + ['--json', '-'] }}"
        stdin: "{{ item | to_json(ensure_ascii=false) | string }}"
        chdir: "{{ stack_base | default(lookup('ansible.builtin.env', 'PWD') or omit) }}"
      loop: "{{ stacks if stacks is defined else [stack] }}"
      # A later stack may build on one that failed.
      when: stack_runs.rc | default(0) == 0
      register: stack_runs
      changed_when: stack_runs.stdout.startswith('{') and (stack_runs.stdout | from_json).changed
      failed_when: false
      check_mode: false
      no_log: true

    - name: Stop at a stack that failed
      ansible.builtin.fail:
        msg: "{{ failures[0].stderr_lines[-1:] | first | default(failures[0].msg) }} {{ failures[0].stdout }}"
      vars:
        failures: "{{ stack_runs.results | selectattr('rc', 'defined') | selectattr('rc', 'ne', 0) | list }}"
      when: failures | length > 0

    - name: Keep the reports
      ansible.builtin.set_fact:
        stack_results: "{{ reports }}"
        stack_outputs: "{{ reports[-1].outputs }}"
      vars:
        reports: "{{ stack_runs.results | map(attribute='stdout') | map('from_json') | list }}"

    - name: Show the warnings about the stacks
      ansible.builtin.debug:
        var: stack_warnings
      vars:
        stack_warnings: "{{ stack_results | map(attribute='warnings') | flatten }}"
      when: stack_warnings | length > 0
