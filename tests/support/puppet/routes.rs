//! The CA's routes, with the statuses and words of puppetserver 7.

use serde_json::{Value, json};

use super::{State, fingerprint};

impl State {
    /// A certificate hides a request of the same name.
    fn status(&self, name: &str) -> Option<Value> {
        let Some(held) = self.certificates.get(name) else {
            return self.request_status(name);
        };
        Some(json!({
            "name": name,
            "state": if held.revoked { "revoked" } else { "signed" },
            "fingerprint": fingerprint(&held.pem),
            "dns_alt_names": [format!("DNS:{name}")],
            "not_after": "2131-12-24T11:53:01UTC",
        }))
    }

    fn request_status(&self, name: &str) -> Option<Value> {
        let fingerprint = self.requests.get(name)?.fingerprint();
        Some(json!({"name": name, "state": "requested", "fingerprint": fingerprint, "dns_alt_names": []}))
    }

    fn change(&mut self, name: &str, wanted: &Value) -> (u16, String) {
        match (wanted.as_str(), self.certificates.get_mut(name)) {
            (Some("signed"), _) if self.requests.contains_key(name) => {
                self.requests
                    .extend(self.usurper.take().map(|request| (request.name.clone(), request)));
                self.sign(name);
            }
            (Some("revoked"), Some(held)) => {
                held.revoked = true;
                self.revoked.push(fingerprint(&held.pem));
            }
            _ => return (409, format!("Cannot do that for host {name}")),
        }
        (204, String::new())
    }

    pub(super) fn answer(&mut self, method: &str, path: &str, body: &Value, is_known: bool) -> (u16, String) {
        if path == "/packages/current/install.bash" {
            return (200, self.installer.clone());
        }
        let (route, name) = path
            .trim_start_matches("/puppet-ca/v1/")
            .split_once('/')
            .unwrap_or_default();
        let name = &*form_urlencoded::parse(name.as_bytes())
            .next()
            .unwrap_or_default()
            .0
            .into_owned();
        let call = format!("{method} {route}/{name}");
        if let Some((_, status)) = self.refusals.iter().find(|(start, _)| call.starts_with(start)) {
            return (*status, "Refused by the test.".into());
        }
        let done = (204, String::new());
        let found = match (method, route) {
            ("GET", "certificate") => self.certificates.get(name).map(|held| held.pem.clone()),
            ("GET", "certificate_request") => self.requests.get(name).map(|request| request.pem.clone()),
            _ if !is_known => return (403, format!("Forbidden request: {path}")),
            ("GET", "certificate_statuses") => {
                Some(Value::from_iter(self.requests.keys().filter_map(|name| self.request_status(name))).to_string())
            }
            _ if self.status(name).is_none() => None,
            ("GET", "certificate_status") => self.status(name).map(|status| status.to_string()),
            ("PUT", "certificate_status") => return self.change(name, &body["desired_state"]),
            ("DELETE", "certificate_status") => {
                self.certificates.remove(name);
                self.requests.remove(name);
                return done;
            }
            ("DELETE", "certificate_request") if self.requests.remove(name).is_some() => return done,
            _ => None,
        };
        found.map_or((404, "Resource not found.".into()), |text| (200, text))
    }
}
