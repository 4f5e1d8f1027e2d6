//! `login`, `logout` and `secret` with a real gnome-keyring, on a session bus of its own.

use std::io::{Read, Write};
use std::path::Path;

use portable_pty::{CommandBuilder, PtySize, native_pty_system};
use rustix::termios::LocalModes;
use serde_json::json;

use crate::programs::{Daemon, make_ssh_key, program, run};
use crate::support::awx::{FakeAwx, PASSWORD, USERNAME};
use crate::support::salt::FakeSalt;
use crate::support::site::{BINARY, Site, finish};
use crate::support::{assert_contains, wait_until};

/// It names no service folder, so that nothing is ever started on demand.
const BUS_CONFIG: &str = r#"<busconfig><type>session</type><listen>ADDRESS</listen>
<policy context="default"><allow own="*"/><allow send_destination="*"/><allow receive_sender="*"/></policy></busconfig>"#;

pub struct Desktop {
    keyring: Option<Daemon>,
    _bus: Daemon,
    pub site: Site,
}

impl Desktop {
    pub fn unlocked() -> Self {
        let mut site = Site::new("");
        let address = format!("unix:path={}", site.path("bus").display());
        site.env.insert("DBUS_SESSION_BUS_ADDRESS".into(), address.clone());
        let config = site.write("bus.conf", &BUS_CONFIG.replace("ADDRESS", &address));
        let mut bus = program(&site, "dbus-daemon");
        let bus = Daemon::start(
            &site,
            bus.args(["--nofork", "--print-address", "--config-file"]).arg(config),
            "bus.log",
        );
        wait_until("the bus listens", || site.read("bus.log").contains(&address));
        let mut desktop = Self {
            keyring: None,
            _bus: bus,
            site,
        };
        desktop.restart_keyring(&["--unlock"]);
        let mut store = program(&desktop.site, "secret-tool");
        store.args(["store", "--label=ready", "service", "ready"]);
        wait_until("the keyring is unlocked", || finish(&mut store, "ready").code == 0);
        desktop
    }

    fn restart_keyring(&mut self, flags: &[&str]) {
        self.keyring = None;
        let mut command = program(&self.site, "gnome-keyring-daemon");
        command.args(["--foreground", "--components=secrets"]).args(flags);
        let mut daemon = Daemon::start(&self.site, &mut command, "keyring.log");
        let _ = daemon.0.stdin.take().unwrap().write_all(b"keyring password");
        self.keyring = Some(daemon);
        let mut search = program(&self.site, "secret-tool");
        search.args(["search", "service", "none"]);
        wait_until("the keyring answers", || run(&mut search).code == 0);
    }

    /// Every secret of ours, as another program reads it.
    pub fn stored(&self) -> Vec<String> {
        let found = run(program(&self.site, "secret-tool").args(["search", "--all", "service", "hostgate"]));
        found
            .out
            .lines()
            .filter_map(|line| line.strip_prefix("secret = "))
            .map(str::to_owned)
            .collect()
    }

    fn log_in(&self, awx: &FakeAwx) {
        let login = self
            .site
            .run_with_input(&["login", &awx.url(), "--token-stdin"], &format!("{}\n", awx.token()));
        assert!(!format!("{:?}", login.expect(0, USERNAME)).contains(&awx.token()));
    }
}

#[track_caller]
fn assert_in_no_file(folder: &Path, secret: &str) {
    let found = run(std::process::Command::new("grep")
        .args(["-rlF", "--devices=skip", "--", secret])
        .arg(folder));
    assert_eq!((found.code, found.out.as_str()), (1, ""));
}

#[test]
fn login_stores_a_token_that_other_processes_read_until_logout() {
    let (desktop, awx) = (Desktop::unlocked(), FakeAwx::start());
    let site = &desktop.site;

    desktop.log_in(&awx);
    assert_eq!(desktop.stored(), [awx.token()]);
    assert_contains(&site.read("config.toml"), "token = \"keyring:");
    site.run(&["inventories"]).expect(0, "Provisioning Servers");
    site.run(&["doctor"]).expect(0, "it stores and returns a secret");
    assert_in_no_file(site.root(), &awx.token());

    site.run(&["logout"]).expect(0, "forgot keyring:");
    assert_eq!(desktop.stored(), [""; 0]);
    site.run(&["inventories"]).expect(1, "hostgate login");
}

#[test]
fn minions_pairs_are_encrypted_under_one_secret_that_the_keyring_holds() {
    let (mut desktop, salt) = (Desktop::unlocked(), FakeSalt::start());
    salt.serve(&desktop.site, "");
    let keygen = |site: &Site, host| {
        site.run_with_input(&["salt", "keygen"], &format!(r#"{{"host": "{host}", "site": "dc1"}}"#))
    };
    let (site, hosts) = (&desktop.site, ["web1", "web2", "web3"]);
    let first = std::thread::scope(|scope| {
        hosts
            .map(|host| scope.spawn(move || keygen(site, host)))
            .map(|run| run.join().unwrap().expect(0, "KEY").out)
    });
    assert_eq!(hosts.map(|host| keygen(site, host).out), first);
    let [secret] = &desktop.stored()[..] else {
        panic!("one secret")
    };
    assert_in_no_file(site.root(), secret);

    desktop.keyring = None;
    keygen(&desktop.site, "web1").expect(1, "keyring is not usable");
}

#[test]
fn a_refused_token_does_not_replace_the_stored_one() {
    let (desktop, awx) = (Desktop::unlocked(), FakeAwx::start());
    desktop.log_in(&awx);

    desktop
        .site
        .run_with_input(&["login", &awx.url(), "--token-stdin"], "mistyped")
        .expect(1, "refused the token");
    assert_eq!(desktop.stored(), [awx.token()]);
}

#[test]
fn profiles_keep_their_own_secrets() {
    let (desktop, production, staging) = (Desktop::unlocked(), FakeAwx::start(), FakeAwx::start());
    desktop.log_in(&production);
    let login = ["--profile", "staging", "login", &staging.url(), "--token-stdin"];
    desktop
        .site
        .run_with_input(&login, &staging.replace_token())
        .expect(0, "logged in");
    assert_eq!(desktop.stored().len(), 2);

    desktop
        .site
        .run(&["--profile", "staging", "logout"])
        .expect(0, "forgot");
    assert_eq!(desktop.stored(), [production.token()]);
}

/// Runs a command in a terminal and presses `keys` at its prompt. Returns whether it worked, and all that it showed.
fn type_at_prompt(site: &Site, args: &[&str], keys: &str) -> (bool, String) {
    let terminal = native_pty_system().openpty(PtySize::default()).unwrap();
    let mut command = CommandBuilder::new(BINARY);
    command.env_clear();
    command.args(args);
    site.env.iter().for_each(|(name, value)| command.env(name, value));
    let mut login = terminal.slave.spawn_command(command).unwrap();
    drop(terminal.slave);

    let echoes = || terminal.master.get_termios().unwrap().local_flags.bits() & LocalModes::ECHO.bits() != 0;
    wait_until("echo is switched off", || !echoes());
    let mut keyboard = terminal.master.take_writer().unwrap();
    keyboard.write_all(keys.as_bytes()).unwrap();
    let mut screen = String::new();
    terminal
        .master
        .try_clone_reader()
        .unwrap()
        .read_to_string(&mut screen)
        .unwrap();
    let worked = login.wait().unwrap().success();
    assert!(echoes(), "echo was left off after: {screen}");
    (worked, screen)
}

#[test]
fn a_token_pasted_at_the_prompt_is_not_echoed_and_loses_its_spaces() {
    let (desktop, awx) = (Desktop::unlocked(), FakeAwx::start());

    let (worked, screen) = type_at_prompt(&desktop.site, &["login", &awx.url()], &format!(" {} \r", awx.token()));
    assert!(
        worked && screen.contains("Token: ") && !screen.contains(&awx.token()),
        "{screen}"
    );
    assert_eq!(desktop.stored(), [awx.token()]);
}

#[test]
fn ctrl_c_at_the_prompt_stores_nothing_and_gives_the_echo_back() {
    let (desktop, awx) = (Desktop::unlocked(), FakeAwx::start());

    let (worked, _) = type_at_prompt(&desktop.site, &["login", &awx.url()], "half\x03");
    assert_eq!((worked, desktop.stored()), (false, vec![]));
}

#[test]
fn a_password_is_traded_for_a_token_and_kept_nowhere() {
    let (desktop, awx) = (Desktop::unlocked(), FakeAwx::start());
    awx.revoke_tokens();

    let login = ["login", &awx.url(), "--username", USERNAME, "--password-stdin"];
    desktop
        .site
        .run_with_input(&login, PASSWORD)
        .expect(0, "the token is at keyring:");
    assert_eq!(desktop.stored(), awx.valid_tokens());
    desktop.site.run(&["inventories"]).expect(0, "Provisioning Servers");
    assert_in_no_file(desktop.site.root(), PASSWORD);
}

#[test]
fn a_locked_keyring_is_told_and_works_again_once_unlocked() {
    let (mut desktop, awx) = (Desktop::unlocked(), FakeAwx::start());
    desktop.log_in(&awx);

    desktop.restart_keyring(&[]);
    for command in [
        &["inventories"][..],
        &["doctor"],
        &["login", &awx.url(), "--token-stdin"],
    ] {
        let told = desktop
            .site
            .run_with_input(command, &awx.token())
            .expect(1, "it is locked")
            .expect(1, "env:NAME");
        assert!(!told.err.contains("did not answer"), "{told:?}");
    }

    desktop.restart_keyring(&["--unlock"]);
    wait_until("the token is read again", || {
        desktop.site.run(&["inventories"]).code == 0
    });
}

#[test]
fn with_no_bus_login_names_the_other_forms_before_it_contacts_anything() {
    let (mut site, awx) = (Site::new(""), FakeAwx::start());
    let config = site.read("config.toml");

    let told = site.run_with_input(&["login", &awx.url(), "--token-stdin"], &awx.token());
    told.expect(1, "no Secret Service")
        .expect(1, "env:NAME, file:PATH or command:");
    assert_eq!((site.read("config.toml"), awx.requests().len()), (config, 0));

    site.env.insert("AWX_TOKEN".into(), awx.token());
    site.run(&["login", &awx.url(), "--secret", "env:AWX_TOKEN"])
        .expect(0, "env:AWX_TOKEN");
    site.run(&["inventories"]).expect(0, "Provisioning Servers");
}

#[test]
fn a_secret_is_set_checked_used_and_deleted_by_the_name_that_the_config_gives_it() {
    let desktop = Desktop::unlocked();
    let awx = FakeAwx::start();
    let site = &desktop.site;
    site.configure(&format!("[awx]\nurl = \"{}\"\ntoken = \"keyring:lab\"", awx.url()));
    site.run(&["inventories"]).expect(1, "`hostgate secret set lab`");
    let absent = site.run(&["secret", "check", "lab", "--json"]).expect(1, "").json();
    assert_eq!(absent, json!({"secret": "keyring:lab", "stored": false}));

    site.run_with_input(&["secret", "set", "lab"], "\n")
        .expect(2, "is empty");
    site.run_with_input(&["secret", "set", "lab"], "mistyped")
        .expect(0, "stored keyring:lab");
    let set = site.run_with_input(
        &["secret", "set", "keyring:lab", "--json"],
        &format!("\u{feff}{}\r\n", awx.token()),
    );
    assert_eq!(
        set.expect(0, "").json(),
        json!({"secret": "keyring:lab", "stored": true, "replaced": true})
    );
    site.run(&["secret", "delete", "lab", "--read-only"])
        .expect(1, "read-only");
    assert_eq!(desktop.stored(), [awx.token()]);
    assert_eq!(
        site.run(&["secret", "check", "lab", "--read-only"]).expect(0, "").out,
        "keyring:lab is stored\n"
    );
    site.run(&["inventories"]).expect(0, "Provisioning Servers");
    assert_in_no_file(site.root(), &awx.token());

    assert_eq!(
        site.json(&["secret", "delete", "lab"]),
        json!({"secret": "keyring:lab", "deleted": true})
    );
    assert_eq!(desktop.stored(), [""; 0]);
    site.run(&["secret", "delete", "lab"])
        .expect(1, "there is no keyring:lab");
}

#[test]
fn a_private_key_is_stored_whole_whether_it_is_piped_or_pasted_at_the_prompt() {
    let desktop = Desktop::unlocked();
    let site = &desktop.site;
    make_ssh_key(site, "keys/web");
    let key = site.read("keys/web");

    site.run_with_input(&["secret", "set", "piped"], &key)
        .expect(0, "stored");
    let (worked, screen) = type_at_prompt(site, &["secret", "set", "pasted"], &key.replace('\n', "\r"));
    assert!(worked && !key.lines().any(|line| screen.contains(line)), "{screen}");

    for name in ["piped", "pasted"] {
        let found = run(program(site, "secret-tool").args(["lookup", "service", "hostgate", "username", name]));
        assert_eq!(found.out, key.trim_end());
    }
}
