//! Requests to the CA's API, with our client certificate.

use std::path::{Path, PathBuf};

use reqwest::{Method, StatusCode, header};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::sync::Mutex;

use super::x509::{Certificate, Request};
use crate::config::puppet;
use crate::domain::{Problem, Result};
use crate::files;
use crate::net::upstream::{LARGEST_REPLY, Reply, Upstream, quotation};
use crate::net::{client, tls};

const TRUST_HINT: &str = "puppet.ca_file must be its CA's certificate, and puppet.url must use one of its names";
pub const STATUS: &str = "certificate_status";
pub const REQUEST: &str = "certificate_request";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum State {
    Requested,
    Signed,
    Revoked,
}

#[derive(Deserialize)]
pub struct Status {
    pub name: String,
    pub state: State,
    pub fingerprint: String,
    #[serde(default)]
    pub dns_alt_names: Vec<String>,
    pub not_after: Option<String>,
}

pub struct Ca {
    pub settings: puppet::Puppet,
    pub config_dir: PathBuf,
    /// Dropped after a failure, so that renewed files are read without a restart.
    client: Mutex<Option<reqwest::Client>>,
    upstream: Upstream,
}

fn name_of(settings: &puppet::Puppet) -> String {
    format!("the Puppet CA at {}", settings.url.authority())
}

impl Ca {
    pub fn new(settings: puppet::Puppet, config_dir: PathBuf) -> Self {
        let upstream = Upstream::new(name_of(&settings), TRUST_HINT);
        Self {
            settings,
            config_dir,
            client: Mutex::default(),
            upstream,
        }
    }

    /// The text of one of our two certificate files, and its first certificate.
    fn read_pem(&self, key: &str, path: &Path) -> Result<(String, Certificate)> {
        let path = self.config_dir.join(path);
        let read = files::read(&path).and_then(|text| {
            let none = || Problem::invalid(format!("{} holds no PEM certificate; check the path", path.display()));
            Certificate::from_pem(&text)
                .ok_or_else(none)
                .map(|certificate| (text, certificate))
        });
        // It holds work back, as an outage does.
        read.map_err(|problem| Problem::unauthorized(problem.message).about(key))
    }

    pub fn authority_pem(&self) -> Result<String> {
        let (text, _) = self.read_pem("puppet.ca_file", &self.settings.ca_file)?;
        // It is sent to machines, and some bundles hold a key too.
        Ok(tls::certificates_in(&text))
    }

    pub fn own_certificate(&self) -> Result<(String, Certificate)> {
        self.read_pem("puppet.cert_file", &self.settings.cert_file)
    }

    pub async fn client(&self) -> Result<reqwest::Client> {
        let mut kept = self.client.lock().await;
        if let Some(client) = &*kept {
            return Ok(client.clone());
        }
        let (roots, (certificate, _)) = (self.authority_pem()?, self.own_certificate()?);
        let key = self.settings.private_key.resolve(&self.config_dir).await;
        let key = key.map_err(|problem| problem.about("puppet.private_key"))?;
        let builder = client::mutual_builder(&self.settings.url, &roots, &certificate, &key);
        let built = builder.and_then(client::finish);
        let built = built.map_err(|problem| {
            Problem::unauthorized(format!(
                "{problem}; puppet.private_key must be the key of puppet.cert_file"
            ))
        })?;
        Ok(kept.insert(built).clone())
    }

    async fn exchange(&self, method: &Method, path: [&str; 2], wanted: Option<State>) -> Result<Reply> {
        let mut url = self.settings.url.url().clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.clear().extend(["puppet-ca", "v1"]).extend(path);
        }
        let mut request = self.client().await?.request(method.clone(), url);
        let is_status = path[0].starts_with(STATUS);
        request = request.header(
            header::ACCEPT,
            if is_status { "application/json" } else { "text/plain" },
        );
        request = match wanted {
            Some(state) if method == Method::GET => request.query(&[("state", state.to_string())]),
            Some(state) => request.json(&json!({"desired_state": state.to_string()})),
            None => request,
        };

        let reply = self.upstream.send(request, self.settings.timeout, LARGEST_REPLY).await;
        reply.map_err(|no_reply| match no_reply.refused_certificate {
            Some(alert) => Problem::unauthorized(format!(
                "{} refused our certificate ({alert}); puppet.cert_file must be signed by it, \
                 and neither expired nor revoked",
                name_of(&self.settings)
            )),
            None => no_reply.problem,
        })
    }

    /// The answer's body, or none if the CA has no such thing.
    pub async fn call(&self, method: Method, path: [&str; 2], wanted: Option<State>) -> Result<Option<String>> {
        let answer = self.exchange(&method, path, wanted).await;
        if !matches!(&answer, Ok(reply) if reply.status != StatusCode::FORBIDDEN) {
            *self.client.lock().await = None;
        }

        let reply = answer?;
        let status = reply.status;
        let body = String::from_utf8_lossy(&reply.body).into_owned();
        let asked = format!("{method} /puppet-ca/v1/{}", path[0]);
        let unexpected = || reply.unexpected(&name_of(&self.settings), "a Puppet CA", "puppet.url");
        match status.as_u16() {
            // The CA answers in JSON or plain text, so this says nothing of what it holds or did.
            ..500 if reply.is_web_page() => Err(unexpected()),
            200..=299 => Ok(Some(body)),
            404 => Ok(None),
            401 | 403 => {
                let name = self.own_certificate()?.1.name;
                Err(Problem::unauthorized(format!(
                    "the Puppet CA does not let {name} {asked}; allow that name and method in its auth.conf"
                )))
            }
            400 | 405 | 409 | 415 => Err(Problem::refused(format!("the Puppet CA refused: {}", quotation(&body)))),
            _ => Err(Problem::unavailable(format!(
                "the Puppet CA answered {status} to {asked}; check its log"
            ))),
        }
    }

    fn not_a_ca(&self) -> Problem {
        let url = &self.settings.url;
        Problem::unavailable(format!(
            "{url} does not answer as a Puppet CA does; set puppet.url to the CA's server"
        ))
    }

    async fn get<T>(&self, path: [&str; 2], read: fn(&str) -> Option<T>) -> Result<Option<T>> {
        let body = self.call(Method::GET, path, None).await?;
        body.map(|body| read(&body).ok_or_else(|| self.not_a_ca())).transpose()
    }

    pub async fn requested(&self) -> Result<Vec<Status>> {
        let body = self
            .call(Method::GET, ["certificate_statuses", "any"], Some(State::Requested))
            .await?;
        let mut all: Vec<Status> = body.as_deref().and_then(from_json).ok_or_else(|| self.not_a_ca())?;
        // Old servers ignore the filter.
        all.retain(|status| status.state == State::Requested);
        Ok(all)
    }

    pub async fn status(&self, name: &str) -> Result<Option<Status>> {
        self.get([STATUS, name], from_json).await
    }

    /// The signed or revoked certificate that holds this name. Either keeps a new request out.
    pub async fn holder(&self, name: &str) -> Result<Option<Status>> {
        Ok(self
            .status(name)
            .await?
            .filter(|status| status.state != State::Requested))
    }

    pub async fn request(&self, name: &str) -> Result<Option<Request>> {
        self.get([REQUEST, name], Request::from_pem).await
    }

    pub async fn certificate(&self, name: &str) -> Result<Option<Certificate>> {
        self.get(["certificate", name], Certificate::from_pem).await
    }

    /// Returns whether the CA knew the name, as does `delete`.
    pub async fn set_state(&self, name: &str, state: State) -> Result<bool> {
        Ok(self.call(Method::PUT, [STATUS, name], Some(state)).await?.is_some())
    }

    pub async fn delete(&self, route: &str, name: &str) -> Result<bool> {
        Ok(self.call(Method::DELETE, [route, name], None).await?.is_some())
    }
}

fn from_json<T: DeserializeOwned>(body: &str) -> Option<T> {
    serde_json::from_str(body).ok()
}
