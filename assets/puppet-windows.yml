# A `puppet` type's job on Windows. hostgate runs the tag `install`, consults the CA, and then runs the tag `enrol`.
# It is apart from Linux's, since Ansible will not load a playbook that names a collection which is not installed.
- name: Enrol with Puppet
  hosts: all
  gather_facts: false
  vars:
    hostgate: "{{ lookup('ansible.builtin.env', 'HOSTGATE_PUPPET') | from_json }}"
    hostgate_puppet: "{{ hostgate_installed.stdout | default(hostgate_found.stdout) | trim }}"
    # A session that was open during the install does not have the new PATH.
    hostgate_find: >-
      $env:Path += ';' + [Environment]::GetEnvironmentVariable('Path', 'Machine');
      $found = Get-Command puppet.bat -ErrorAction Ignore | Select-Object -First 1;
      if ($found) { $found.Source }
    # Standard input goes in no file and no command line, and one of the texts is the token.
    hostgate_write: >-
      $ErrorActionPreference = 'Stop';
      $null = New-Item -ItemType Directory -Force -Path (Split-Path $env:HOSTGATE_FILE);
      [IO.File]::WriteAllText($env:HOSTGATE_FILE, [Console]::In.ReadToEnd())
    # Saves HOSTGATE_URL as $script, from a server of the CA in HOSTGATE_FILE. Windows Server 2016 has no curl.exe.
    # The check is in C#, since it runs on a thread where a script block cannot.
    hostgate_fetch: |
      $ErrorActionPreference = 'Stop'
      Add-Type -TypeDefinition @'
      using System.Net.Security;
      using System.Security.Cryptography.X509Certificates;
      public static class HostgateTrust {
          public static RemoteCertificateValidationCallback For(X509Certificate2[] authorities) {
              return (sender, certificate, offered, errors) => {
                  if ((errors & ~SslPolicyErrors.RemoteCertificateChainErrors) != 0) return false;
                  X509Chain chain = new X509Chain();
                  chain.ChainPolicy.ExtraStore.AddRange(authorities);
                  chain.ChainPolicy.RevocationMode = X509RevocationMode.NoCheck;
                  chain.ChainPolicy.VerificationFlags = X509VerificationFlags.AllowUnknownCertificateAuthority;
                  if (!chain.Build(new X509Certificate2(certificate))) return false;
                  string top = System.Convert.ToBase64String(
                      chain.ChainElements[chain.ChainElements.Count - 1].Certificate.RawData);
                  return System.Array.Exists(authorities, ca => System.Convert.ToBase64String(ca.RawData) == top);
              };
          }
      }
      '@
      $blocks = [regex]::Matches([IO.File]::ReadAllText($env:HOSTGATE_FILE), '(?<=BEGIN CERTIFICATE-----)[^-]+')
      $authorities = foreach ($block in $blocks) {
          [Security.Cryptography.X509Certificates.X509Certificate2]::new([Convert]::FromBase64String($block.Value))
      }
      if ($PSVersionTable.PSVersion.Major -lt 6) { [Net.ServicePointManager]::SecurityProtocol = 'Tls12' }
      $request = [Net.WebRequest]::CreateHttp($env:HOSTGATE_URL)
      $request.AllowAutoRedirect = $false
      $request.ServerCertificateValidationCallback = [HostgateTrust]::For(@($authorities))
      $response = $request.GetResponse()
      if ([int] $response.StatusCode -ne 200) { throw "$env:HOSTGATE_URL answered $($response.StatusCode)" }
      $script = Join-Path ([IO.Path]::GetTempPath()) "$([guid]::NewGuid()).ps1"
      $file = [IO.File]::Create($script)
      $response.GetResponseStream().CopyTo($file)
      $file.Close()
      $ErrorActionPreference = 'Continue'
    # The shell that OpenSSH for Windows starts by default. A type's `extra_vars` can name another.
    ansible_shell_type: "{{ 'powershell' if ansible_connection | default('ssh') in ['winrm', 'psrp'] else 'cmd' }}"
  tasks:
    - name: Look for the agent
      tags: [install, enrol]
      ansible.windows.win_shell: "{{ hostgate_find }}"
      register: hostgate_found
      changed_when: false

    - name: Install the open-source agent
      tags: install
      when: not hostgate_found.stdout | trim and hostgate.open_source
      timeout: "{{ hostgate.timeout }}"
      block:
        - name: Check that there is an installer
          when: not hostgate.package_url
          ansible.builtin.fail:
            msg: the machine has no agent; set the type's `package_url` to the agent's MSI

        # A service that started now would send a request with no token.
        - name: Install the agent's package
          ansible.windows.win_package:
            path: "{{ hostgate.package_url }}"
            provider: msi
            arguments: [PUPPET_AGENT_STARTUP_MODE=Manual]

    - name: Install the Enterprise agent
      tags: install
      when: not hostgate_found.stdout | trim and not hostgate.open_source
      timeout: "{{ hostgate.timeout }}"
      environment:
        # The installer looks for the CA in this same place.
        HOSTGATE_FILE: C:\ProgramData\PuppetLabs\puppet\etc\ssl\certs\ca.pem
        HOSTGATE_URL: "{{ hostgate.installers }}/install.ps1"
      block:
        - name: Give the installer the CA's certificate
          ansible.windows.win_shell: "{{ hostgate_write }}"
          args:
            stdin: "{{ hostgate.authority }}"

        - name: Fetch and run the installer
          ansible.windows.win_shell: |
            {{ hostgate_fetch }}
            powershell.exe -NoProfile -ExecutionPolicy Bypass -File $script -UsePuppetCA -PuppetServiceEnsure stopped
            Remove-Item $script
            exit $LASTEXITCODE

    - name: Look for the installed agent
      tags: install
      when: not hostgate_found.stdout | trim
      ansible.windows.win_shell: "{{ hostgate_find }} else { throw 'the install left no puppet command' }"
      register: hostgate_installed
      changed_when: false

    - name: Ask for the agent's certname and files
      tags: [install, enrol]
      ansible.windows.win_command:
        argv: >-
          {{ [hostgate_puppet, 'config', 'print', '--section', 'agent', '--render-as', 'json']
             + ['certname', 'csr_attributes', 'hostprivkey', 'hostcert', 'localcacert']
             + (['--certname', hostgate.saved.certname] if 'certname' in hostgate.saved else []) }}
      register: hostgate_printed
      changed_when: false

    - name: Look for its files
      tags: [install, enrol]
      ansible.windows.win_stat:
        path: "{{ (hostgate_printed.stdout | from_json)[item] }}"
        get_checksum: false
      loop: [hostprivkey, hostcert, localcacert]
      register: hostgate_files

    - name: Ask for the fingerprint of its request
      tags: install
      when: hostgate_files.results[0].stat.exists
      ansible.windows.win_command:
        argv: >-
          {{ [hostgate_puppet, 'agent', '--fingerprint']
             + ['--certname', (hostgate_printed.stdout | from_json).certname] }}
      register: hostgate_print
      changed_when: false
      failed_when: false

    - name: Report to hostgate
      tags: install
      ansible.builtin.set_stats:
        aggregate: false
        data:
          hostgate_report:
            certname: "{{ (hostgate_printed.stdout | from_json).certname }}"
            has_key: "{{ hostgate_files.results[0].stat.exists }}"
            has_certificate: "{{ hostgate_files.results[1].stat.exists }}"
            fingerprint: "{{ hostgate_print.stdout | default('') | regex_findall('[0-9A-F:]{95}') | join }}"

    - name: Get a certificate
      tags: enrol
      environment:
        HOSTGATE_FILE: "{{ (hostgate_printed.stdout | from_json).csr_attributes }}"
      block:
        # Otherwise the agent would trust whichever CA answers first.
        - name: Give the agent the CA's certificate
          when: not hostgate_files.results[2].stat.exists
          environment:
            HOSTGATE_FILE: "{{ (hostgate_printed.stdout | from_json).localcacert }}"
          ansible.windows.win_shell: "{{ hostgate_write }}"
          args:
            stdin: "{{ hostgate.authority }}"

        - name: Save the agent's settings
          ansible.windows.win_command:
            argv: ["{{ hostgate_puppet }}", config, set, "{{ item.key }}", "{{ item.value }}", --section, agent]
          loop: "{{ hostgate.saved | dict2items }}"
          loop_control:
            label: "{{ item.key }} = {{ item.value }}"

        - name: Write csr_attributes.yaml
          when: hostgate.writes_attributes
          ansible.windows.win_shell: "{{ hostgate_write }}"
          args:
            stdin: "{{ lookup('ansible.builtin.env', 'HOSTGATE_PUPPET_ATTRIBUTES') }}"
          no_log: true

        - name: Wait for the certificate
          ansible.windows.win_command:
            argv: "{{ [hostgate_puppet] + hostgate.bootstrap }}"
          register: hostgate_signing
          failed_when: false
      always:
        # The request has been sent or has failed, and a later job brings a token of its own.
        - name: Take the token out of csr_attributes.yaml
          when: hostgate.has_password
          ansible.windows.win_shell: "{{ hostgate_write }}"
          args:
            stdin: "{{ hostgate.attributes }}"

    - name: Run the agent
      tags: enrol
      when: hostgate_signing.rc == 0 and not hostgate.stale_extensions
      ansible.windows.win_command:
        argv: "{{ [hostgate_puppet] + hostgate.run }}"
      register: hostgate_run
      changed_when: hostgate_run.rc in [2, 6]
      failed_when: false

    - name: Judge the run
      tags: enrol
      ansible.builtin.import_tasks: puppet-verdict.yml
