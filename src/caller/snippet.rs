//! Ready-made callers, from the templates in assets/snippets. Each value is escaped for the language that holds it.

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};

use crate::config::Config;
use crate::config::values::{BaseUrl, Fingerprint};
use crate::domain::connection::Address;
use crate::domain::text::joined;
use crate::domain::{Problem, Result};
use crate::secrets::{ExposeSecret, Secret};

const SHELL: &str = include_str!("../../assets/snippets/call.sh");
const POWERSHELL: &str = include_str!("../../assets/snippets/call.ps1");
const PHONE_HOME: &str = include_str!("../../assets/snippets/phone-home.yml");
const PHONE_HOME_TLS: &str = include_str!("../../assets/snippets/phone-home-tls.yml");
const PHONE_HOME_SCRIPT: &str = include_str!("../../assets/snippets/call.py");
const UNIT: &str = include_str!("../../assets/snippets/hostgate-call.service");
const SALT_MINION: &str = include_str!("../../assets/snippets/salt-minion.tpl");

/// cloud-init cannot read a variable. `envsubst` and Terraform's `templatefile` both fill this in,
/// so the user data must hold nothing else that they take for a variable.
pub const TOKEN_PLACEHOLDER: &str = "${HOSTGATE_TOKEN}";

pub struct Site {
    pub url: BaseUrl,
    pub server_type: Option<String>,
    pub token: Option<Secret>,
    /// In PEM, if the listener's certificate is a generated one.
    pub certificate: Option<String>,
}

/// Replaces each `@NAME@` in one pass, so that a value is never read as a template.
fn fill(template: &str, values: &[(&str, String)]) -> String {
    // A checkout on Windows may have changed the line ends.
    let template = template.replace("\r\n", "\n");
    let value_of = |part| {
        values
            .iter()
            .find(|(name, _)| *name == part)
            .map(|(_, value)| value.as_str())
    };
    let (mut text, mut after_text) = (String::new(), false);
    for part in template.split('@') {
        let value = value_of(part);
        if value.is_none() && after_text {
            text.push('@');
        }
        text += value.unwrap_or(part);
        after_text = value.is_none();
    }
    text
}

/// A template for Terraform, which fills in the names and the keys.
pub fn salt_minion(master: &Address, config: &Config) -> String {
    let startup_states = if config.runs_states_on_new_minions() {
        ""
    } else {
        "\n    startup_states: highstate"
    };
    let values = [
        ("MASTER", format!("\"{master}\"")),
        ("DOMAIN", config.salt_keygen.domain.to_string()),
        ("STARTUP_STATES", startup_states.into()),
    ];
    fill(SALT_MINION, &values)
}

fn in_shell_quotes(text: &str) -> String {
    text.replace('\'', r"'\''")
}

/// Only ASCII comes out: Windows PowerShell reads a script in the local code page, and curly quotes end a string.
fn in_powershell_quotes(text: &str) -> String {
    let escaped = |unit: u16| match u8::try_from(unit) {
        Ok(b'\'') => "''".to_owned(),
        Ok(byte @ b' '..=b'~') => char::from(byte).to_string(),
        _ => format!("' + [char] {unit} + '"),
    };
    text.encode_utf16().map(escaped).collect()
}

fn in_url(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes())
        .collect::<String>()
        .replace('+', "%20")
}

impl Site {
    fn script(&self, template: &str, escape: fn(&str) -> String, trust: (&str, Option<String>)) -> String {
        let values = [
            ("URL", escape(&self.url.to_string())),
            ("TYPE", escape(self.server_type.as_deref().unwrap_or_default())),
            (
                "TOKEN",
                escape(self.token.as_ref().map_or("", ExposeSecret::expose_secret)),
            ),
            (trust.0, escape(&trust.1.unwrap_or_default())),
        ];
        fill(template, &values)
    }

    fn certificate_der(&self) -> Result<Option<CertificateDer<'static>>> {
        let der = self
            .certificate
            .as_ref()
            .map(|pem| CertificateDer::from_pem_slice(pem.as_bytes()))
            .transpose();
        der.map_err(|error| Problem::invalid(format!("the listener's certificate is unreadable: {error}")))
    }

    /// The certificate for a caller that takes it as an authority, and so also checks the name in the URL.
    fn authority(&self) -> Result<Option<String>> {
        let Some(der) = self.certificate_der()? else {
            return Ok(None);
        };
        let host = self.url.url().host_str().unwrap_or_default().trim_matches(['[', ']']);
        let pair = rustls::server::ParsedCertificate::try_from(&der)
            .ok()
            .zip(ServerName::try_from(host).ok());
        if pair.is_none_or(|(parsed, name)| rustls::client::verify_server_name(&parsed, &name).is_err()) {
            return Err(Problem::invalid(format!(
                "the generated certificate was not made for {host}, so this caller would refuse it; set \
                 listener.public_url, delete listener-tls.pem from the state folder and restart, which makes a new one"
            )));
        }
        Ok(self.certificate.as_ref().map(|pem| joined(pem.lines(), "\n")))
    }

    pub fn curl(&self) -> Result<String> {
        Ok(self.script(SHELL, in_shell_quotes, ("CERTIFICATE", self.authority()?)))
    }

    pub fn powershell(&self) -> Result<String> {
        let fingerprint = self.certificate_der()?.map(|der| Fingerprint::of(&der).to_string());
        Ok(self.script(POWERSHELL, in_powershell_quotes, ("FINGERPRINT", fingerprint)))
    }

    pub fn cloud_init(&self) -> Result<String> {
        let token = self
            .token
            .as_ref()
            .map_or(TOKEN_PLACEHOLDER.into(), |token| in_url(token.expose_secret()));
        // cloud-init expands `$NAME` in the URL.
        let base = self
            .url
            .to_string()
            .replace('$', "%24")
            .replacen("://", &format!("://token:{token}@"), 1);
        let query = self
            .server_type
            .as_ref()
            .map(|name| format!("?type={}", in_url(name)))
            .unwrap_or_default();
        let url = ("URL", format!("{base}/v1/phone-home{query}"));

        let call = match self.authority()? {
            None => fill(PHONE_HOME, &[url]),
            // Adding it with `ca_certs` would not do: the RHEL family's trust bundle takes only CAs.
            Some(certificate) => {
                let script = fill(PHONE_HOME_SCRIPT, &[url, ("CERTIFICATE", certificate)]);
                fill(
                    PHONE_HOME_TLS,
                    &[("SCRIPT", textwrap::indent(&script, "      ").trim().to_owned())],
                )
            }
        };
        // The marker is added here because yamllint takes it for a malformed comment.
        Ok(format!("#cloud-config\n{call}"))
    }

    /// A unit that feeds the curl script to a shell.
    pub fn systemd(&self) -> Result<String> {
        let script = self.curl()?;
        // An empty setting would drop the lines before it. systemd reads `\` as an escape and `%` as a specifier.
        let lines = script
            .lines()
            .map(str::trim)
            .filter(|line| !line.is_empty() && !line.starts_with('#'));
        let settings =
            lines.map(|line| format!("StandardInputText={}", line.replace('\\', r"\x5c").replace('%', "%%")));
        Ok(fill(UNIT, &[("SCRIPT", joined(settings, "\n"))]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_that_looks_like_a_placeholder_stays_a_value() {
        let values = [("A", "@B@".to_owned()), ("B", "b".to_owned())];
        assert_eq!(fill("@{ \"$@\" '@A@' '@B@' @", &values), "@{ \"$@\" '@B@' 'b' @");
    }

    #[test]
    fn nothing_ends_a_powershell_string_early() {
        assert_eq!(in_powershell_quotes("a'$b\u{2019}"), "a''$b' + [char] 8217 + '");
    }
}
