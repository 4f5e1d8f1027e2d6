//! Filling a home with one of everything, by the commands alone. Any release can play it, as far as its commands go.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::commands::HELP;
use super::lists::Facts;
use crate::support::awx::{
    Behavior, FakeAwx, Host, Node, OutsideJob, PRODUCTION, PROVISION_LINUX, PROVISIONING, Template,
};
use crate::support::proofs::keys::HostKey;
use crate::support::proofs::{SSH_NAMESPACE, Terms};
use crate::support::puppet::{Asks, FakeCa, Request, queued};
use crate::support::salt::{FakeSalt, PENDING, public_key};
use crate::support::site::{Ran, Server, Site, machine, send};
use crate::support::{column, eventually, wait_until};
use crate::team::shared::{API, BROKEN, rows, text};

/// So that nothing in a kept home runs out.
const FOR_GOOD: &str = "36500d";
pub const ADOPTED: &str = "a password that images hold";
pub const WAITING_MINION: &str = "db1";
pub const KEYGEN_QUERY: &str = r#"{"host": "app1", "site": "dc1"}"#;
const TYPES: &str = r#"
[types.RHEL]
template = "Provision Linux"
credentials = ["Linux Default Root"]
aliases = ["Rocky"]
auto_approve = ["10.20.0.0/16"]

[types.note]
command = ["sh", "-c", "echo noted $HOSTGATE_HOST in $HOSTGATE_VAR_RACK"]
extra_vars = { rack = "seven" }

[types.play]
playbook = "play.yml"

[types.slow]
command = ["sleep", "600"]
"#;
const SALT_TYPES: &str = r#"
[salt_keygen]
mode = "local"
encrypt_with = "file:wrap"

[types.web]
state = "web"
minions = ["web*"]
"#;
const HANDOVER_TYPE: &str = r#"
[types.staged]
command = ["sh", "-c", "echo '{\"rack\": 7}' > $HOSTGATE_ARTIFACTS"]
then = [{ command = ["sh", "-c", "test $HOSTGATE_VAR_RACK = $HOSTGATE_VAR_WANTED"] }]
handover = { inventory = "local:fleet", groups = ["web"], name = "web{n:02}" }
"#;
const RULES: &str = r#"
[types.guarded]
command = ["true"]
approvers = 2

[[rules]]
name = "order 4711"
when = { expected = "order", token = "rack" }
then = "approve"
type = "note"
max_per_hour = 40
"#;
const ORDER: &str = "name,serial,mac,uuid\nfirst,A1B,,\nsecond,C2D,,\n\
                     third,E3F,52:54:00:ee:00:03,421f245c-7fa8-60fa-8a1b-0123456789ab\n";
const ANSIBLE: &str = "#!/bin/sh\nprintf '\\nPLAY RECAP\\n%s : ok=1 unreachable=0 failed=0\\n' \"$4\"\n";
const STACK: &str = "modules: [{title: m, source: acme/box/cloud}]\nhosts: [{type: note, address: module.m.ips}]\n";

/// The systems around a home. A kept home has none of their files or ports, and gets new ones when it is opened.
pub struct Outside {
    pub awx: FakeAwx,
    pub salt: FakeSalt,
    pub puppet: FakeCa,
    /// Their tables for the config, each under the command of the first release that knows it.
    pub tables: Vec<(&'static str, String)>,
}

impl Outside {
    /// It overwrites the site's config.
    pub fn start(site: &mut Site) -> Self {
        let (awx, salt, puppet) = (FakeAwx::start(), FakeSalt::start(), FakeCa::start());
        let after_listener = || site.read("config.toml").splitn(3, '\n').last().unwrap().to_owned();
        let mut tables = vec![(
            "login",
            format!("[awx]\nurl = \"{}\"\ntoken = \"file:awx-token\"\n", awx.url()),
        )];
        salt.serve(site, SALT_TYPES);
        tables.push(("salt", after_listener()));
        puppet.set_up(site, "sign_tokens = true\n\n[types.agent.puppet]");
        tables.push(("puppet", after_listener()));
        tables.push(("release", HANDOVER_TYPE.into()));
        tables.push(("rules", RULES.into()));

        let outputs = json!({"hostgate_hosts": {"sensitive": true, "value": [{"address": ["127.0.0.9"]}]}});
        site.write("wanted", &outputs.to_string());
        site.write("awx-token", &awx.token());
        site.write("wrap", "what the Salt pairs are encrypted with");
        site.write("play.yml", "");
        site.write("site.yml", STACK);
        site.write("bin/ansible-playbook", ANSIBLE);
        site.write("bin/tofu", include_str!("../stack/tofu"));
        site.env
            .insert("HOSTGATE_TERRAFORM".into(), site.path("bin/tofu").display().to_string());
        site.env.insert(
            "PATH".into(),
            format!("{}:{}", site.path("bin").display(), site.env["PATH"]),
        );
        Self {
            awx,
            salt,
            puppet,
            tables,
        }
    }
}

/// Runs `command` with `--json`, and notes the fields that it prints.
pub fn record(facts: &mut Facts, site: &Site, command: &str, rest: &str, input: &str) -> Ran {
    let words = shell_words::split(&format!("{command} {rest} --json")).unwrap();
    let ran = site.run_with_input(&words.iter().map(String::as_str).collect::<Vec<_>>(), input);
    facts.add_shape(command, &ran.json());
    ran
}

/// The id of the record under this name, once there is one.
pub fn id_of(site: &Site, host_name: &str) -> String {
    eventually(|| {
        let all = site.json(&["callbacks", "--all"]);
        let found = rows(&all).iter().find(|row| row["host_name"] == host_name);
        found
            .map(|row| text(&row["id"]).to_owned())
            .ok_or(format!("{host_name} is not in {all:#}"))
    })
}

pub struct Story {
    pub server: Server,
    pub site: Site,
    pub outside: Outside,
    /// The fields of all that was printed on the way.
    pub facts: Facts,
    /// Tokens by their names, and the ids and keys that a later test needs.
    pub notes: BTreeMap<String, String>,
    machines: u16,
}

type Part = fn(&mut Story);

impl Story {
    pub fn play(mut site: Site) -> Self {
        let outside = Outside::start(&mut site);
        let known = outside.tables.iter().filter(|(command, _)| HELP.contains_key(*command));
        let tables: String = known.map(|(_, table)| format!("\n{table}")).collect();
        site.configure(&format!(
            "expire_after = \"1s\"\n{API}tls = false\n{tables}{TYPES}{BROKEN}"
        ));
        let (server, facts, notes) = (site.serve(), Facts::default(), BTreeMap::new());
        let mut story = Self {
            server,
            site,
            outside,
            facts,
            notes,
            machines: 0,
        };
        story.make_tokens();

        let expired = story.call("note");
        story.site.wait_for(&expired, "state", "expired");
        story.site.edit_config("\"1s\"", &format!("\"{FOR_GOOD}\""));
        drop(story.server);
        story.server = story.site.serve();

        story.run_local_jobs();
        story.run_awx_jobs();
        let later: [(&str, Part); 7] = [
            ("stack", Self::use_terraform),
            ("salt", Self::use_salt),
            ("puppet", Self::use_puppet),
            ("release", Self::hand_over),
            ("launch", Self::launch),
            ("expected", Self::expect_machines),
            ("identity", Self::prove_identity),
        ];
        later
            .iter()
            .filter(|(command, _)| HELP.contains_key(*command))
            .for_each(|(_, part)| part(&mut story));
        story.leave_calls_waiting();
        story
    }

    #[track_caller]
    pub fn json(&mut self, command: &str, rest: &str) -> Value {
        self.ending(0, command, rest)
    }

    #[track_caller]
    pub fn ending(&mut self, code: i32, command: &str, rest: &str) -> Value {
        record(&mut self.facts, &self.site, command, rest, "")
            .expect(code, "")
            .json()
    }

    fn call_with(&mut self, token: &str, server_type: &str) -> String {
        self.machines += 1;
        self.server.call(&self.notes[token], server_type, self.machines)
    }

    fn call(&mut self, server_type: &str) -> String {
        self.call_with("rack", server_type)
    }

    fn start(&mut self, server_type: &str) -> String {
        let id = self.call(server_type);
        self.site.json(&["approve", &id, "--reason", "ticket 7"]);
        id
    }

    fn note(&mut self, name: &str, value: impl ToString) {
        self.notes.insert(name.into(), value.to_string());
    }

    fn make_tokens(&mut self) {
        let narrow = format!("--type note --uses 2 --expires {FOR_GOOD} --network 127.0.0.0/8 --auto-approve");
        let kinds = [("rack", ""), ("narrow", &narrow), ("relay", "--relay"), ("revoked", "")];
        let people = [
            ("viewer", "--role viewer"),
            ("operator", "--role operator"),
            ("admin", "--role admin"),
        ];
        for (name, flags) in kinds.into_iter().chain(people) {
            let made = self.json("token create", &format!("{name} {flags}"));
            self.note(name, text(&made["token"]));
        }
        record(
            &mut self.facts,
            &self.site,
            "token create",
            "adopted --from-stdin",
            ADOPTED,
        )
        .expect(0, "");
        self.note("adopted", ADOPTED);
        self.json("token revoke", "revoked");
    }

    fn run_local_jobs(&mut self) {
        let (played, failed, denied) = (self.call("play"), self.call("broken"), self.call("note"));
        self.ending(1, "approve", &format!("{played} {failed} 999 --wait"));
        assert_eq!(self.site.callback(&played)["state"], "done");
        self.ending(1, "relaunch", &format!("{failed} 999 --wait"));
        self.ending(1, "deny", &format!("{denied} 999 --reason 'not ours'"));
        let unasked = self.call_with("narrow", "note");
        self.site.wait_for(&unasked, "cleanup", "removed");

        let canceled = self.start("slow");
        self.site.wait_for(&canceled, "state", "running");
        self.ending(1, "cancel", &format!("{canceled} 999"));
        self.site.wait_for(&canceled, "state", "canceled");
        self.note("failed", failed);
    }

    fn run_awx_jobs(&mut self) {
        let done = self.start("Rocky");
        self.site.wait_for(&done, "cleanup", "removed");
        self.outside
            .awx
            .next_jobs(PROVISION_LINUX, 1, Behavior::fail_task("Install packages", "no mirror"));
        let failed = self.start("RHEL");
        self.site.wait_for(&failed, "state", "failed");

        self.outside
            .awx
            .next_jobs(PROVISION_LINUX, 2, Behavior::succeed().stay_running());
        let (running, held) = (self.start("RHEL"), self.start("RHEL"));
        self.site.wait_for(&running, "state", "running");
        let job = self.site.wait_for(&held, "state", "running")["jobs"][0].clone();
        self.outside
            .awx
            .add_job(OutsideJob::new(PROVISIONING, &machine(self.machines).host));
        self.outside.awx.finish_job(text(&job)["awx:".len()..].parse().unwrap());
        self.site.wait_for(&held, "reason", "cleanup pending");
        self.note("running", running);
        self.note("removal held up", held);
    }

    fn use_terraform(&mut self) {
        self.json(
            "provision",
            "--type play --host 127.0.0.2 --name ordered --group web --var rack=9 --reason asked",
        );
        self.ending(1, "provision", "--type broken --host web2.example.com");
        self.json("stack plan", "site.yml");
        self.json("stack apply", "site.yml --yes");
    }

    fn use_salt(&mut self) {
        for minion in ["web1", "stranger", WAITING_MINION] {
            self.outside.salt.master().put(PENDING, minion, public_key(minion));
        }
        let [accepted, rejected, _] = ["web1", "stranger", WAITING_MINION].map(|minion| id_of(&self.site, minion));
        self.json("approve", &format!("{accepted} --wait"));
        self.json("deny", &rejected);
        let pair = record(&mut self.facts, &self.site, "salt keygen", "", KEYGEN_QUERY)
            .expect(0, "")
            .json();
        self.note("expected key", text(&pair["salt_public_key"]));
    }

    fn use_puppet(&mut self) {
        let token = self.json("puppet token", "node1.test");
        let vouched = self
            .outside
            .puppet
            .submit(Request::with_password("node1.test", text(&token["token"])));
        let signed = queued(&self.site, &vouched);
        self.site.wait_for(&signed, "state", "done");
        self.note("spent a voucher", signed);
        let greedy = Request::new(
            "node2.test",
            Asks {
                alternative_names: &["puppet"],
                ..Asks::default()
            },
        );
        let denied = queued(&self.site, &self.outside.puppet.submit(greedy));
        self.json("deny", &denied);

        // Its plan is stored, and no agent is needed.
        self.json("pause", "agent");
        let planned = self.start("agent");
        self.json("cancel", &planned);
        self.json("resume", "agent");
    }

    fn hand_over(&mut self) {
        let [done, halfway, released] = [(); 3].map(|()| self.call("staged"));
        self.json("approve", &format!("{done} --var wanted=7 --wait"));
        self.ending(1, "approve", &format!("{halfway} {released} --var wanted=8 --wait"));
        self.ending(1, "release", &format!("{released} 999"));
        self.site.wait_for(&done, "cleanup", "removed");
        self.note("failed at its second stage", halfway);
    }

    fn launch(&mut self) {
        let awx = &self.outside.awx;
        awx.add_host(PRODUCTION, Host::new("db01"));
        let survey =
            vec![json!({"variable": "window", "type": "multiplechoice", "choices": ["now"], "default": "now"})];
        let patch = awx.add_template(Template {
            survey,
            ..Template::new("Patch")
        });
        awx.add_template(Template::workflow(
            "Rollout",
            [Node::Template(patch), Node::Approval("Go")],
        ));

        self.json("templates", "");
        self.json("launch", "Patch --limit db01 --wait");
        let workflow = text(&self.json("launch", "Rollout --limit db01")["id"]).to_owned();
        let step = id_of(&self.site, "Go");
        wait_until("the workflow says that it waits", || {
            !self.site.json(&["show", &workflow])["approval"].is_null()
        });
        self.json("show", &workflow);
        self.json("jobs", "");
        self.json("approve", &step);
    }

    fn prove_identity(&mut self) {
        let (key, address) = (HostKey::generate(), "127.3.0.9");
        self.site.write("host_key.pub", &key.public());
        self.json("identity", "--host-key host_key");
        self.site.write(
            "keys.csv",
            &format!("tpm_key,ssh_host_key\n,{}\n{},\n", key.public(), "ab".repeat(32)),
        );
        self.json("expected import", "keys.csv --list keys --type note");

        let token = &self.notes["rack"];
        let (_, issued) = send(self.server.post_from(address, "/v1/challenges").bearer_auth(token));
        let terms = Terms {
            listener: self.server.url.clone(),
            issued,
            address: address.into(),
            host_key: Some(key.public()),
        };
        let (_, answer) = self.server.post_callback(
            address,
            token,
            &terms.call("ssh", key.sign(SSH_NAMESPACE, &terms.binding())),
        );
        self.json("approve", &format!("{} --wait", text(&answer["id"])));
        self.site.wait_for(text(&answer["id"]), "cleanup", "removed");
    }

    fn expect_machines(&mut self) {
        self.site.write("order.csv", ORDER);
        self.json("expected import", "order.csv --list order --type note");

        for (number, serial) in (1..).zip(["A1B", "C2D"]) {
            let facts = json!({
                "serial": serial, "hostname": "image", "vendor": "Dell Inc.", "model": "R650", "os": "RHEL 9",
                "uuid": format!("421f245c-7fa8-60fa-8a1b-00000000000{number}"),
            });
            let body = json!({"facts": facts});
            let (_, answer) = self
                .server
                .post_callback(&format!("127.3.0.{number}"), &self.notes["rack"], &body);
            self.site.wait_for(text(&answer["id"]), "cleanup", "removed");
            self.json("rules test", text(&answer["id"]));
        }
        self.json("expected reset", "order second");

        let guarded = self.call("guarded");
        self.json("approve", &format!("{guarded} --reason 'first of two'"));
        self.note("awaits a second approver", guarded);
    }

    fn leave_calls_waiting(&mut self) {
        let pending = self.call_with("adopted", "note");
        self.note("pending", pending);
        self.note("pending machine", self.machines);
        // The same machine again, with other claims: warnings, and a related record.
        self.server.call(&self.notes["rack"], "no such type", self.machines);
        let keys = r#"{"pub_key_ed25519": "ssh-ed25519 AAAAC3Nz", "fqdn": "new.example.com", "instance_id": "i-1"}"#;
        let phone_home = self.server.post_from("127.2.0.1", "/v1/phone-home?type=play");
        assert_eq!(send(phone_home.bearer_auth(&self.notes["rack"]).body(keys)).0, 202);
        assert_eq!(
            self.server
                .post_callback("127.2.0.2", &self.notes["revoked"], &json!({}))
                .0,
            401
        );
        wait_until("the refusal is counted", || {
            self.site.json(&["status"])["counts"]["refused"] == 1
        });

        self.json("pause", "broken --reason 'mirror is down'");
        self.json("pause", "--reason 'change freeze'");
        for server_type in ["note", "play", "RHEL"] {
            let id = self.start(server_type);
            self.site.wait_for(&id, "reason", "paused");
        }
        let mut states = column(&self.site.json(&["callbacks", "--all"]), "state");
        states.sort();
        states.dedup();
        assert_eq!(
            states,
            [
                "canceled", "denied", "done", "expired", "failed", "pending", "queued", "running"
            ]
        );
    }
}
