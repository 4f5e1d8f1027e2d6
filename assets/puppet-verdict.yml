# How a `puppet` type's job ends, on any system, once the agent has asked for its certificate and perhaps run.
- name: Check the certificate
  when: hostgate_signing.rc != 0
  vars:
    hostgate_said: "{{ hostgate_signing.stdout_lines + hostgate_signing.stderr_lines }}"
    hostgate_errors: "{{ hostgate_said | select('match', 'Error: ') | reject('search', 'Facter') }}"
  ansible.builtin.fail:
    msg: >-
      {{ hostgate.if_taken if hostgate_said | join is search('does not match its private key')
         else hostgate.if_unsigned if hostgate_said | join is search('has not been signed yet')
         else hostgate_errors | first | default(hostgate_said | last | default(hostgate_signing.msg)) }}

- name: Check the certificate's extensions
  when: hostgate.stale_extensions | length > 0
  ansible.builtin.fail:
    msg: "{{ hostgate.stale_extensions }}"

- name: Show the agent's output
  ansible.builtin.debug:
    msg: "{{ hostgate_run.stdout_lines + hostgate_run.stderr_lines }}"

- name: Check the environment
  when:
    - hostgate_run.rc not in [0, 2]
    - (hostgate_run.stdout ~ hostgate_run.stderr) is search('strict_environment_mode|not found on server')
  ansible.builtin.fail:
    msg: "{{ hostgate.if_other_environment }}"

# 2 means that it made changes.
- name: Check the agent's run
  when: hostgate_run.rc not in [0, 2]
  vars:
    hostgate_said: "{{ hostgate_run.stdout_lines + hostgate_run.stderr_lines }}"
    hostgate_errors: "{{ hostgate_said | select('match', 'Error: ') | reject('search', 'Facter') }}"
  ansible.builtin.fail:
    msg: >-
      the agent exited {{ hostgate_run.rc }}:
      {{ hostgate_errors | first | default(hostgate_said | last | default('it printed nothing')) }}
      {{- '; if its certificate was cleaned, run `puppet ssl clean` on the machine'
          if hostgate_errors | join is search('revoked|certificate unknown') else '' }}
