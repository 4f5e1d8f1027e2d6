//! Every kind of caller, and input as people really send it.

mod awx_clients;
mod bodies;
mod call;
mod codes;
mod dialects;
mod editors;
mod evidence;
mod fields;
mod import;
mod ini;
mod recorded;
mod secret_files;
mod snippets;
mod tokens;

use reqwest::blocking::RequestBuilder;
use serde_json::{Value, json};

use crate::support::ports::free_port;
use crate::support::site::{Ran, Server, Site, client_at, send};
use crate::support::{assert_contains, column};

/// What the usual caller claims. It calls from that address.
const IP: &str = "127.1.0.1";
const MAC: &str = "00:15:5d:0b:0c:0f";

const TYPES: &str = r#"
[types.RHEL]
command = ["true"]
aliases = ["Rocky"]

[types.broken]
command = ["false"]
"#;

fn clean() -> Value {
    json!({"server_type": "RHEL", "ipaddress": IP, "macaddress": MAC})
}

/// The clean call with one field changed.
fn with(field: &str, value: impl Into<Value>) -> Value {
    let mut body = clean();
    body[field] = value.into();
    body
}

/// The id of a call that was taken.
#[track_caller]
fn taken((status, answer): (u16, Value)) -> String {
    assert!(matches!(status, 201 | 202), "{status}: {answer}");
    column(&json!([answer]), "id").remove(0)
}

#[track_caller]
fn assert_refused((status, answer): (u16, Value), wanted: u16, words: &str) {
    assert_eq!(status, wanted, "wanted {words:?}: {answer}");
    assert_contains(answer["error"].as_str().unwrap(), words);
}

/// Checks the fields that `wanted` names.
#[track_caller]
fn assert_fields(row: &Value, wanted: Value) {
    for (field, value) in wanted.as_object().unwrap() {
        assert_eq!(&row[field], value, "{field} of {row:#}");
    }
}

/// A loopback port that nothing listens on yet. The address is the test's own, so no other test takes the port.
fn unused_address(ip: &str) -> String {
    format!("{ip}:{}", free_port(ip))
}

/// Gives the site `own.pem` and `own.key`, signed by `ca.pem`, and returns the listener's settings for them.
fn own_certificate(site: &Site) -> &'static str {
    let (mut ca, ca_key) = (rcgen::CertificateParams::default(), rcgen::KeyPair::generate().unwrap());
    ca.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    ca.distinguished_name.push(rcgen::DnType::CommonName, "Site CA");
    site.write("ca.pem", &ca.self_signed(&ca_key).unwrap().pem());
    let (leaf, key) = (
        rcgen::CertificateParams::new(["127.0.0.1".into()]).unwrap(),
        rcgen::KeyPair::generate().unwrap(),
    );
    site.write(
        "own.pem",
        &leaf.signed_by(&key, &rcgen::Issuer::new(ca, ca_key)).unwrap().pem(),
    );
    site.write("own.key", &key.serialize_pem());
    "cert_file = \"own.pem\"\nkey_file = \"own.key\""
}

/// A running site, and a caller token named `rack`.
struct Gate {
    server: Server,
    site: Site,
    token: String,
}

impl Gate {
    fn open() -> Self {
        Self::with_listener("")
    }

    fn with_listener(settings: &str) -> Self {
        Self::on(Site::new(&format!("{settings}\n{TYPES}")))
    }

    fn on(site: Site) -> Self {
        Self {
            token: site.token(&["rack"]),
            server: site.serve(),
            site,
        }
    }

    fn adopt(&self, name: &str, password: &str) {
        self.site
            .run_with_input(&["token", "create", name, "--from-stdin"], password)
            .expect(0, "adopted");
    }

    fn get(&self, path: &str) -> RequestBuilder {
        client_at(IP).get(format!("{}{path}", self.server.url))
    }

    /// A call from `ip` that still needs its body.
    fn request_from(&self, ip: &str) -> RequestBuilder {
        self.server.post_from(ip, "/v1/callbacks").bearer_auth(&self.token)
    }

    fn post(&self, body: &Value) -> (u16, Value) {
        send(self.request_from(IP).json(body))
    }

    fn records(&self) -> Vec<Value> {
        self.site.json(&["callbacks", "--all"]).as_array().unwrap().clone()
    }

    fn warnings(&self, id: &str) -> Vec<String> {
        column(&self.site.callback(id)["warnings"], "code")
    }

    fn ini(&self, server_type: &str) -> String {
        format!(
            "[provision]\nhostname={}\ntoken={}\nserver_type={server_type}\n",
            self.server.url, self.token
        )
    }
}

/// Runs `hostgate call` with this INI file, on a machine that has nothing else.
fn call_with(ini: impl AsRef<[u8]>, flags: &[&str]) -> Ran {
    let machine = Site::without_config();
    std::fs::write(machine.path("provision.ini"), ini).unwrap();
    machine.run(&[&["call", "--ini", "provision.ini"], flags].concat())
}

/// The text as Windows editors and PowerShell save it.
pub fn as_windows_saves(text: &str) -> [Vec<u8>; 4] {
    let crlf = text.replace('\n', "\r\n");
    let marked = format!("\u{feff}{crlf}");
    let utf16 = |order: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(order).collect();
    [
        crlf.into(),
        marked.clone().into(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
    ]
}
