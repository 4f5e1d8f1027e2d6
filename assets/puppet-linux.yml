# A `puppet` type's job on Linux. hostgate runs the tag `install`, consults the CA, and then runs the tag `enrol`.
- name: Enrol with Puppet
  hosts: all
  gather_facts: false
  become: "{{ hostgate.use_sudo }}"
  become_method: ansible.builtin.sudo
  vars:
    hostgate: "{{ lookup('ansible.builtin.env', 'HOSTGATE_PUPPET') | from_json }}"
    hostgate_puppet: "{{ hostgate_installed.stdout | default(hostgate_found.stdout) }}"
    hostgate_find: PATH=$PATH:/opt/puppetlabs/bin:/usr/local/bin command -v puppet
    # Without it, each task's arguments pass through a file on both machines, and one of them is the token.
    ansible_pipelining: true
    ansible_ssh_pipelining: true
  tasks:
    - name: Look for the agent
      tags: [install, enrol]
      ansible.builtin.shell: "{{ hostgate_find }} || true"
      register: hostgate_found
      changed_when: false

    - name: Install the open-source agent
      tags: install
      when: not hostgate_found.stdout and hostgate.open_source
      timeout: "{{ hostgate.timeout }}"
      block:
        - name: Find the package manager
          ansible.builtin.setup:
            gather_subset: ["!all", "!min", pkg_mgr]
          register: hostgate_system

        # A service that started now would send a request with no token.
        - name: Install with apt
          when: hostgate_system.ansible_facts.ansible_pkg_mgr == 'apt'
          block:
            - name: Add the repository's package
              when: hostgate.package_url | length > 0
              ansible.builtin.apt:
                deb: "{{ hostgate.package_url }}"
                policy_rc_d: 101
                lock_timeout: "{{ hostgate.timeout }}"

            - name: Install the agent's package
              ansible.builtin.apt:
                name: "{{ hostgate.package }}"
                update_cache: true
                policy_rc_d: 101
                lock_timeout: "{{ hostgate.timeout }}"

        - name: Install with another package manager
          when: hostgate_system.ansible_facts.ansible_pkg_mgr != 'apt'
          block:
            # It brings the key that signs it, so only TLS can vouch for it.
            - name: Add the repository's package
              when: hostgate.package_url | length > 0
              ansible.builtin.package:
                name: "{{ hostgate.package_url }}"
                disable_gpg_check: true

            - name: Install the agent's package
              ansible.builtin.package:
                name: "{{ hostgate.package }}"

    - name: Install the Enterprise agent
      tags: install
      when: not hostgate_found.stdout and not hostgate.open_source
      timeout: "{{ hostgate.timeout }}"
      ansible.builtin.shell:
        # The installer looks for the CA in that same place.
        cmd: |
          set -eu
          ca=/etc/puppetlabs/puppet/ssl/certs/ca.pem
          mkdir -p "${ca%/*}"
          cat >"$ca"
          script=$(mktemp)
          trap 'rm -f "$script"' EXIT
          curl --fail --silent --show-error --proto =https --cacert "$ca" --output "$script" \
            {{ (hostgate.installers ~ '/install.bash') | quote }}
          bash "$script" --puppet-service-ensure stopped
        stdin: "{{ hostgate.authority }}"

    - name: Look for the installed agent
      tags: install
      when: not hostgate_found.stdout
      ansible.builtin.shell: "{{ hostgate_find }} || { echo 'the install left no puppet command' >&2; exit 1; }"
      register: hostgate_installed
      changed_when: false

    - name: Ask for the agent's certname and files
      tags: [install, enrol]
      ansible.builtin.command:
        argv: >-
          {{ [hostgate_puppet, 'config', 'print', '--section', 'agent', '--render-as', 'json']
             + ['certname', 'csr_attributes', 'hostprivkey', 'hostcert', 'localcacert']
             + (['--certname', hostgate.saved.certname] if 'certname' in hostgate.saved else []) }}
      register: hostgate_printed
      changed_when: false

    - name: Report
      tags: install
      vars:
        hostgate_agent: "{{ hostgate_printed.stdout | from_json }}"
      block:
        - name: Look for its key and certificate
          ansible.builtin.stat:
            path: "{{ hostgate_agent[item] }}"
            get_checksum: false
            get_mime: false
          loop: [hostprivkey, hostcert]
          register: hostgate_files

        - name: Ask for the fingerprint of its request
          when: hostgate_files.results[0].stat.exists
          ansible.builtin.command:
            argv: ["{{ hostgate_puppet }}", agent, --fingerprint, --certname, "{{ hostgate_agent.certname }}"]
          register: hostgate_print
          changed_when: false
          failed_when: false

        - name: Report to hostgate
          ansible.builtin.set_stats:
            aggregate: false
            data:
              hostgate_report:
                certname: "{{ hostgate_agent.certname }}"
                has_key: "{{ hostgate_files.results[0].stat.exists }}"
                has_certificate: "{{ hostgate_files.results[1].stat.exists }}"
                fingerprint: "{{ hostgate_print.stdout | default('') | regex_findall('[0-9A-F:]{95}') | join }}"

    - name: Get a certificate
      tags: enrol
      vars:
        hostgate_agent: "{{ hostgate_printed.stdout | from_json }}"
        hostgate_write: >-
          set -eu; file={{ hostgate_agent.csr_attributes | quote }};
          mkdir -p "${file%/*}"; rm -f "$file"; umask 077; cat >"$file"
      block:
        # Otherwise the agent would trust whichever CA answers first.
        - name: Give the agent the CA's certificate
          ansible.builtin.shell:
            cmd: set -eu; file={{ hostgate_agent.localcacert | quote }}; mkdir -p "${file%/*}"; cat >"$file"
            stdin: "{{ hostgate.authority }}"
            creates: "{{ hostgate_agent.localcacert }}"

        - name: Save the agent's settings
          ansible.builtin.command:
            argv: ["{{ hostgate_puppet }}", config, set, "{{ item.key }}", "{{ item.value }}", --section, agent]
          loop: "{{ hostgate.saved | dict2items }}"
          loop_control:
            label: "{{ item.key }} = {{ item.value }}"

        - name: Write csr_attributes.yaml
          when: hostgate.writes_attributes
          ansible.builtin.shell:
            cmd: "{{ hostgate_write }}"
            stdin: "{{ lookup('ansible.builtin.env', 'HOSTGATE_PUPPET_ATTRIBUTES') }}"
          no_log: true

        - name: Wait for the certificate
          ansible.builtin.command:
            argv: "{{ [hostgate_puppet] + hostgate.bootstrap }}"
          register: hostgate_signing
          failed_when: false
      always:
        # The request has been sent or has failed, and a later job brings a token of its own.
        - name: Take the token out of csr_attributes.yaml
          when: hostgate.has_password
          ansible.builtin.shell:
            cmd: "{{ hostgate_write }}"
            stdin: "{{ hostgate.attributes }}"

    - name: Run the agent
      tags: enrol
      when: hostgate_signing.rc == 0 and not hostgate.stale_extensions
      ansible.builtin.command:
        argv: "{{ [hostgate_puppet] + hostgate.run }}"
      register: hostgate_run
      changed_when: hostgate_run.rc in [2, 6]
      failed_when: false

    - name: Judge the run
      tags: enrol
      ansible.builtin.import_tasks: puppet-verdict.yml
