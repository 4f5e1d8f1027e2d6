//! What cannot be had here: Puppet Enterprise and Windows. Ansible is real; the installer and the agent are stubs.

use serde_json::Value;

use super::home;
use super::machine::{Agent, Machine};
use crate::programs::{installed, powershell, program, run, source};
use crate::support::puppet::FakeCa;

/// Installs an agent whose run exits with the code in /etc/exit.
const INSTALLER: &str = r#"echo "$@" >/etc/installed-with
cat >/usr/local/bin/puppet <<'END'
#!/bin/sh
case "$1 $2" in
"config print") echo '{"certname": "pe.test", "csr_attributes": "/etc/pe/a", "hostprivkey": "/etc/pe/k",
                       "hostcert": "/etc/pe/c", "localcacert": "/etc/pe/ca"}' ;;
"agent --test") echo "Error: a resource failed" >&2; exit "$(cat /etc/exit)" ;;
esac
END
chmod 755 /usr/local/bin/puppet
"#;

#[test]
fn the_enterprise_installer_runs_only_from_a_server_of_our_ca_and_only_exits_0_and_2_are_success() {
    let (ours, other, site) = (FakeCa::start(), FakeCa::start(), home());
    let machine = Machine::start("pe.test", Agent::Missing);
    (ours.state().installer, other.state().installer) = (INSTALLER.into(), INSTALLER.into());
    ours.set_up(
        &site,
        &format!("[types.web.puppet]\nopen_source = false\nport = {}", other.port),
    );
    machine.provision(&site, &[]).expect(1, "SSL certificate problem");
    machine.run("test -e /etc/installed-with").expect(1, "");

    site.edit_config("\nport =", "\n# ");
    for (exit, code, words) in [(0, 0, " done"), (6, 1, "the agent exited 6: Error: a resource failed")] {
        machine.run(&format!("echo {exit} >/etc/exit"));
        machine.provision(&site, &[]).expect(code, words);
    }
    assert_eq!(
        machine.run("cat /etc/installed-with").out,
        "--puppet-service-ensure stopped\n"
    );
}

#[test]
fn windows_fetches_the_installer_only_from_a_server_of_our_ca_under_its_own_name() {
    let (ours, other, site) = (FakeCa::start(), FakeCa::start(), home());
    (ours.state().installer, other.state().installer) = (INSTALLER.into(), INSTALLER.into());
    let text = std::fs::read_to_string(source("assets/puppet-windows.yml")).unwrap();
    let playbook: Value = serde_saphyr::from_str(&text).unwrap();
    let script = format!(
        "{}\nGet-Content -Raw $script",
        playbook[0]["vars"]["hostgate_fetch"].as_str().unwrap()
    );
    let authority = site.write("ca.pem", &ours.authority);

    let fetch = |host: &str, port: u16| {
        let url = format!("https://{host}:{port}/packages/current/install.bash");
        run(powershell(&site, &script)
            .env("HOSTGATE_FILE", &authority)
            .env("HOSTGATE_URL", url))
    };
    fetch("localhost", ours.port).expect(0, INSTALLER);
    fetch("localhost", other.port).expect(1, "could not be established");
    fetch("[::ffff:127.0.0.1]", ours.port).expect(1, "could not be established");
}

/// Every script that a task hands to PowerShell.
fn scripts(part: &Value) -> Vec<String> {
    match part {
        Value::Array(items) => items.iter().flat_map(scripts).collect(),
        Value::Object(keys) => {
            let own = keys
                .get("ansible.windows.win_shell")
                .and_then(Value::as_str)
                .map(String::from);
            own.into_iter().chain(keys.values().flat_map(scripts)).collect()
        }
        _ => Vec::new(),
    }
}

#[test]
fn the_windows_playbook_loads_and_powershell_parses_its_scripts() {
    let (site, path) = (home(), source("assets/puppet-windows.yml"));
    let mut ansible = program(&site, installed("ansible/bin/ansible-playbook"));
    run(ansible.args(["--syntax-check", "--inventory", "nowhere,"]).arg(&path)).expect(0, "playbook:");

    let playbook: Value = serde_saphyr::from_str(&std::fs::read_to_string(path).unwrap()).unwrap();
    let filled = |script: &String| {
        let fill = |script: String, name| {
            script.replace(
                &format!("{{{{ {name} }}}}"),
                playbook[0]["vars"][name].as_str().unwrap(),
            )
        };
        ["hostgate_find", "hostgate_write", "hostgate_fetch"]
            .into_iter()
            .fold(script.clone(), fill)
    };
    let scripts: Vec<String> = scripts(&playbook).iter().map(filled).collect();
    site.write("scripts.json", &Value::from(scripts).to_string());
    let parse = "$ErrorActionPreference = 'Stop'\n\
                 $scripts = Get-Content -Raw scripts.json | ConvertFrom-Json\n\
                 @($scripts | ForEach-Object { [scriptblock]::Create($_) }).Count";
    assert_eq!(run(&mut powershell(&site, parse)).expect(0, "").out.trim(), "7");
}
