//! Each real caller onboards a host.

mod ansible;
mod call;
mod clients;
mod rhel;
mod snippets;
mod web;

use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;

use crate::programs::{program, site_with_ansible};
use crate::support::eventually;
use crate::support::site::{Server, Site};

const TYPES: &str = "[types.RHEL]\ncommand = [\"sh\", \"-c\", \"echo provisioned $HOSTGATE_IP as $HOSTGATE_TYPE\"]";
const MAC: &str = "52:54:00:ab:cd:ef";

#[derive(Clone, Copy, PartialEq)]
enum Scheme {
    Http,
    /// With a certificate that hostgate generated.
    Https,
}

/// A running listener, and a token called `image`.
struct Gate {
    server: Server,
    site: Site,
    token: String,
}

impl Gate {
    fn open(scheme: Scheme, token_flags: &[&str]) -> Self {
        let site = site_with_ansible(&format!("tls = {}\n{TYPES}", scheme == Scheme::Https));
        Self {
            server: site.serve(),
            token: site.token(&[&["image"], token_flags].concat()),
            site,
        }
    }

    fn program(&self, name: impl AsRef<std::path::Path>) -> Command {
        program(&self.site, name)
    }

    fn listener_status(&self, field: &str) -> String {
        self.site.json(&["status"])["listener"][field]
            .as_str()
            .unwrap_or_default()
            .to_owned()
    }

    fn certificate_file(&self) -> PathBuf {
        self.site
            .write("listener.pem", &self.listener_status("generated_certificate"))
    }
}

/// Waits for the one pending callback.
fn pending(site: &Site) -> Value {
    eventually(|| match &site.json(&["callbacks"]).as_array().unwrap()[..] {
        [only] => Ok(only.clone()),
        rows => Err(format!(
            "open: {rows:?}\nrefused: {}",
            site.json(&["callbacks", "--refused"])
        )),
    })
}

/// Approves the one pending callback, which must have no warning, and checks that its job was aimed at `ip`.
fn onboard(site: &Site, ip: &str) -> Value {
    let id = pending(site)["id"].as_str().unwrap().to_owned();
    site.run(&["approve", &id, "--wait"]).expect(0, "done");
    let callback = site.callback(&id);
    site.run(&["logs", callback["jobs"][0].as_str().unwrap()])
        .expect(0, &format!("provisioned {ip} as RHEL"));
    callback
}
