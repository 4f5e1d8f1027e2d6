---
# Drives `hostgate stack` from Ansible, in a play of its own. Import it, or run it with -e.
#
# That play cannot see the variables of yours, such as those of vars_prompt. To run a stack inside your own play, use
# the same tasks as `hostgate stack tasks` prints them.
- name: Build stacks with OpenTofu or Terraform
  hosts: localhost
  gather_facts: false
  tasks:
    # Set:
    #   stack         one stack, in the shape of a stack file, with a project_path; or
    #   stacks        a list of them, run in order, each with a state of its own
    #   stack_base    where their relative paths start (default: the current folder)
    #   stack_strict  false applies a stack in spite of warnings about it (default: true)
    #
    # `state: absent` destroys a stack, and --check only plans. Afterwards `stack_outputs` holds the outputs of the last
    # stack and `stack_results` the --json report of each, with sensitive outputs hidden.
    - name: Run stacks once, on the machine that runs Ansible
      delegate_to: localhost
      connection: local
      run_once: true
      vars:
        ansible_become: false
        # Without it, Ansible would put the stack and its secrets in a temporary file.
        ansible_pipelining: true
        # `stacks is defined` would be false if a variable inside it were not.
        stack_list: "{{ stacks if query('ansible.builtin.varnames', '^stacks$') else [stack] }}"
      block:
        - name: Fill in the variables of the stacks
          block:
            - name: Try to, unseen, since Ansible's error would quote a whole stack
              ansible.builtin.debug:
                msg: "{{ stack_list | to_json | length }}"
              no_log: true
          rescue:
            - name: Stop at a variable that cannot be filled in
              ansible.builtin.fail:
                msg: >-
                  The stack cannot be filled in: {{ stack_causes | last | default('a lookup or filter in it fails') }}.
                  It sees only the variables of the play that these tasks are in; `hostgate stack tasks` prints them for
                  your own.
              vars:
                stack_causes: >-
                  {{ ansible_failed_result.msg | default('')
                     | regex_findall("'\w+' is undefined|'[\w ]+' has no attribute '\w+'") }}

        - name: Run each stack (follow it with `hostgate jobs` and `hostgate logs`)
          ansible.builtin.command:
            argv: "{{ ['hostgate', 'stack'] + stack_goal + stack_flags + ['--json', '-'] }}"
            stdin: "{{ stack_item | to_json(ensure_ascii=false) | string }}"
            chdir: "{{ stack_base | default(lookup('ansible.builtin.env', 'PWD') or omit) }}"
          vars:
            stack_goal: "{{ ['plan'] if ansible_check_mode else ['apply', '--yes'] }}"
            stack_flags: "{{ ['--strict'] if stack_strict | default(true) | bool else [] }}"
          loop: "{{ stack_list }}"
          loop_control:
            loop_var: stack_item
          # A later stack may build on one that failed.
          when: stack_runs.rc | default(0) == 0
          register: stack_runs
          changed_when: stack_runs.stdout.startswith('{') and (stack_runs.stdout | from_json).changed
          failed_when: false
          check_mode: false
          no_log: true

        - name: Stop at a stack that failed
          ansible.builtin.fail:
            msg: "{{ stack_complaints | join('\n') or stack_failures[0].msg }} {{ stack_failures[0].stdout }}"
          vars:
            stack_failures: "{{ stack_runs.results | selectattr('rc', 'defined') | selectattr('rc', 'ne', 0) | list }}"
            stack_complaints: "{{ stack_failures[0].stderr_lines | select('match', 'hostgate: |error: ') | list }}"
          when: stack_failures | length > 0

        - name: Keep the reports
          ansible.builtin.set_fact:
            stack_results: "{{ stack_reports }}"
            stack_outputs: "{{ stack_reports[-1].outputs }}"
          vars:
            stack_reports: "{{ stack_runs.results | map(attribute='stdout') | map('from_json') | list }}"

        - name: Show the warnings about the stacks
          ansible.builtin.debug:
            var: stack_warnings
          vars:
            stack_warnings: "{{ stack_results | map(attribute='warnings') | flatten }}"
          when: stack_warnings | length > 0
