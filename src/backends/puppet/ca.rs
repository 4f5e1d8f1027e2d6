//! Sends requests to the Puppet CA's API, with hostgate's client certificate.

use std::path::{Path, PathBuf};

use reqwest::{Method, RequestBuilder, StatusCode, header};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::sync::Mutex;

use super::x509::{Certificate, Request};
use crate::config::puppet;
use crate::domain::{Code, Problem, Result};
use crate::files;
use crate::net::upstream::{LARGEST_REPLY, NoReply, Reply, Upstream, quotation, server_error, unexpected_reply};
use crate::net::{client, tls};

const TRUST_HINT: &str = "puppet.ca_file must be its CA's certificate, and puppet.url must use one of its names";

/// The parts of the CA's API that hostgate uses. Each is followed by a name in the path.
#[derive(Clone, Copy, strum::IntoStaticStr, strum::Display)]
pub enum Endpoint {
    #[strum(serialize = "certificate_status")]
    Status,
    #[strum(serialize = "certificate_statuses")]
    Statuses,
    #[strum(serialize = "certificate_request")]
    Request,
    #[strum(serialize = "certificate")]
    Certificate,
}

impl Endpoint {
    fn media_type(self) -> &'static str {
        match self {
            Self::Status | Self::Statuses => "application/json",
            Self::Request | Self::Certificate => "text/plain",
        }
    }
}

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

/// One request to the CA.
struct Call<'a> {
    method: Method,
    endpoint: Endpoint,
    name: &'a str,
    /// For a GET, the state to filter by. For a PUT, the state to set.
    state: Option<State>,
}

impl<'a> Call<'a> {
    fn new(method: Method, endpoint: Endpoint, name: &'a str) -> Self {
        Self {
            method,
            endpoint,
            name,
            state: None,
        }
    }

    fn with_state(self, state: State) -> Self {
        Self {
            state: Some(state),
            ..self
        }
    }
}

/// A file that starts with a certificate.
struct PemFile {
    text: String,
    first: Certificate,
}

impl PemFile {
    fn read(path: &Path) -> Result<Self> {
        let text = files::read(path)?;
        let Some(first) = Certificate::from_pem(&text) else {
            return Err(Problem::invalid(format!(
                "{} holds no PEM certificate; check the path",
                path.display()
            )));
        };
        Ok(Self { text, first })
    }
}

/// This is retryable, so that work waits until the file is mended, as it does in an outage.
fn unusable_identity(message: String, cause: Problem) -> Problem {
    Problem::unauthorized(message)
        .with_code(Code::CertificateUnusable)
        .caused_by(cause)
}

pub struct Ca {
    pub settings: puppet::Puppet,
    pub config_dir: PathBuf,
    /// What messages call the server.
    name: String,
    /// Dropped after a failure, so that renewed files are read without a restart.
    client: Mutex<Option<reqwest::Client>>,
    upstream: Upstream,
}

impl Ca {
    pub fn new(settings: puppet::Puppet, config_dir: PathBuf) -> Self {
        let name = format!("the Puppet CA at {}", settings.url.authority());
        let upstream = Upstream::new(&name, TRUST_HINT).logging_paths_as("puppet");

        Self {
            settings,
            config_dir,
            name,
            client: Mutex::default(),
            upstream,
        }
    }

    /// `setting` is the config key that gives `path`.
    fn read_pem(&self, setting: &str, path: &Path) -> Result<PemFile> {
        PemFile::read(&self.config_dir.join(path))
            .map_err(|problem| unusable_identity(format!("{setting}: {problem}"), problem))
    }

    /// The CA's certificates. Any key in the same file is left out, because this is sent to machines.
    pub fn authority_pem(&self) -> Result<String> {
        let file = self.read_pem("puppet.ca_file", &self.settings.ca_file)?;
        Ok(tls::certificates_in(&file.text))
    }

    fn own_pem(&self) -> Result<PemFile> {
        self.read_pem("puppet.cert_file", &self.settings.cert_file)
    }

    pub fn own_certificate(&self) -> Result<Certificate> {
        Ok(self.own_pem()?.first)
    }

    pub async fn client(&self) -> Result<reqwest::Client> {
        let mut cached = self.client.lock().await;
        if let Some(client) = &*cached {
            return Ok(client.clone());
        }

        let client = self.build_client().await?;
        Ok(cached.insert(client).clone())
    }

    async fn build_client(&self) -> Result<reqwest::Client> {
        let roots = self.authority_pem()?;
        let certificate = self.own_pem()?.text;
        let key = self.settings.private_key.resolve(&self.config_dir).await;
        let key = key.map_err(|problem| problem.about("puppet.private_key"))?;

        let builder = client::mutual_builder(&self.settings.url, &roots, &certificate, &key);
        builder.and_then(client::finish).map_err(|problem| {
            let message = format!("{problem}; puppet.private_key must be the key of puppet.cert_file");
            unusable_identity(message, problem)
        })
    }

    async fn build_request(&self, call: &Call<'_>) -> Result<RequestBuilder> {
        let mut url = self.settings.url.url().clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments
                .clear()
                .extend(["puppet-ca", "v1", call.endpoint.into(), call.name]);
        }

        let client = self.client().await?;
        let request = client
            .request(call.method.clone(), url)
            .header(header::ACCEPT, call.endpoint.media_type());
        Ok(match call.state {
            Some(state) if call.method == Method::GET => request.query(&[("state", state.to_string())]),
            Some(state) => request.json(&json!({"desired_state": state.to_string()})),
            None => request,
        })
    }

    async fn exchange(&self, call: &Call<'_>) -> Result<Reply> {
        let request = self.build_request(call).await?;
        let reply = self.upstream.send(request, self.settings.timeout, LARGEST_REPLY).await;
        reply.map_err(|no_reply| self.explain(no_reply))
    }

    fn explain(&self, no_reply: NoReply) -> Problem {
        let Some(alert) = no_reply.refused_certificate() else {
            return no_reply.into();
        };

        let message = format!(
            "{} refused our certificate ({alert}); puppet.cert_file must be signed by it, \
             and neither expired nor revoked",
            self.name
        );
        Problem::unauthorized(message)
            .with_code(Code::BackendCredentialRefused)
            .caused_by(no_reply)
    }

    /// Returns the reply's body, or `None` if the CA has nothing of that name.
    async fn send(&self, call: Call<'_>) -> Result<Option<String>> {
        let reply = self.exchange(&call).await;

        let is_certificate_accepted = reply.as_ref().is_ok_and(|reply| reply.status != StatusCode::FORBIDDEN);
        if !is_certificate_accepted {
            *self.client.lock().await = None;
        }

        self.read_reply(&reply?, &call)
    }

    fn read_reply(&self, reply: &Reply, call: &Call<'_>) -> Result<Option<String>> {
        let status = reply.status;
        let body = String::from_utf8_lossy(&reply.body);
        let request = format!("{} /puppet-ca/v1/{}", call.method, call.endpoint);

        match status.as_u16() {
            // The CA answers in JSON or plain text, so a web page says nothing about what the CA holds or did.
            ..500 if reply.is_web_page() => Err(reply.unexpected(&self.name, "a Puppet CA", "puppet.url")),
            200..=299 => Ok(Some(body.into_owned())),
            404 => Ok(None),
            401 | 403 => {
                let name = self.own_certificate()?.name;
                let message =
                    format!("the Puppet CA does not let {name} {request}; allow that name and method in its auth.conf");
                Err(Problem::unauthorized(message).with_code(Code::BackendPermissionMissing))
            }
            400 | 405 | 409 | 415 => {
                let message = format!("the Puppet CA refused: {}", quotation(&body));
                Err(Problem::refused(message).with_code(Code::BackendRefused))
            }
            _ => Err(server_error(
                status,
                format!("the Puppet CA answered {status} to {request}; check its log"),
            )),
        }
    }

    fn not_a_ca(&self) -> Problem {
        let url = &self.settings.url;
        unexpected_reply(format!(
            "{url} does not answer as a Puppet CA does; set puppet.url to the CA's server"
        ))
    }

    async fn get<T>(&self, endpoint: Endpoint, name: &str, parse: fn(&str) -> Option<T>) -> Result<Option<T>> {
        let Some(body) = self.send(Call::new(Method::GET, endpoint, name)).await? else {
            return Ok(None);
        };
        parse(&body).map(Some).ok_or_else(|| self.not_a_ca())
    }

    /// The requests that are waiting to be signed.
    pub async fn requested(&self) -> Result<Vec<Status>> {
        let call = Call::new(Method::GET, Endpoint::Statuses, "any").with_state(State::Requested);
        let body = self.send(call).await?;
        let mut statuses: Vec<Status> = body.as_deref().and_then(from_json).ok_or_else(|| self.not_a_ca())?;

        // Old servers ignore the filter.
        statuses.retain(|status| status.state == State::Requested);
        Ok(statuses)
    }

    pub async fn status(&self, name: &str) -> Result<Option<Status>> {
        self.get(Endpoint::Status, name, from_json).await
    }

    /// The signed or revoked certificate that holds this name. Either one makes the CA refuse a new request.
    pub async fn holder(&self, name: &str) -> Result<Option<Status>> {
        let status = self.status(name).await?;
        Ok(status.filter(|status| status.state != State::Requested))
    }

    pub async fn request(&self, name: &str) -> Result<Option<Request>> {
        self.get(Endpoint::Request, name, Request::from_pem).await
    }

    pub async fn certificate(&self, name: &str) -> Result<Option<Certificate>> {
        self.get(Endpoint::Certificate, name, Certificate::from_pem).await
    }

    pub async fn certificate_pem(&self, name: &str) -> Result<Option<String>> {
        self.send(Call::new(Method::GET, Endpoint::Certificate, name)).await
    }

    /// Signs or revokes. Returns whether the CA knew the name.
    pub async fn set_state(&self, name: &str, state: State) -> Result<bool> {
        let call = Call::new(Method::PUT, Endpoint::Status, name).with_state(state);
        Ok(self.send(call).await?.is_some())
    }

    /// Returns whether the CA knew the name.
    pub async fn delete(&self, endpoint: Endpoint, name: &str) -> Result<bool> {
        Ok(self.send(Call::new(Method::DELETE, endpoint, name)).await?.is_some())
    }
}

fn from_json<T: DeserializeOwned>(body: &str) -> Option<T> {
    serde_json::from_str(body).ok()
}
