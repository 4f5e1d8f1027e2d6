//! Makes ready-to-run callers from the templates in assets/snippets. Each value is escaped for the language that holds it.

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::server::ParsedCertificate;

use crate::config::Config;
use crate::config::values::{BaseUrl, Fingerprint};
use crate::domain::connection::Address;
use crate::domain::proof::ProofKind;
use crate::domain::text::joined;
use crate::domain::{Problem, Result};
use crate::secrets::{ExposeSecret, Secret};

const SHELL: &str = include_str!("../../assets/snippets/call.sh");
const POWERSHELL: &str = include_str!("../../assets/snippets/call.ps1");
const PHONE_HOME: &str = include_str!("../../assets/snippets/phone-home.yml");
const PHONE_HOME_TLS: &str = include_str!("../../assets/snippets/phone-home-tls.yml");
const PHONE_HOME_SCRIPT: &str = include_str!("../../assets/snippets/call.py");
const PROVING_SHELL: &str = include_str!("../../assets/snippets/prove.sh");
const PROVING_POWERSHELL: &str = include_str!("../../assets/snippets/prove.ps1");
const PROVING_CLOUD_INIT: &str = include_str!("../../assets/snippets/prove.yml");
const UNIT: &str = include_str!("../../assets/snippets/hostgate-call.service");
const SALT_MINION: &str = include_str!("../../assets/snippets/salt-minion.tpl");

/// cloud-init cannot read a variable. `envsubst` and Terraform's `templatefile` both fill this in,
/// so the user data must hold nothing else that they take for a variable.
pub const TOKEN_PLACEHOLDER: &str = "${HOSTGATE_TOKEN}";

/// What a snippet needs to know of the listener that it calls.
pub struct Site {
    pub url: BaseUrl,
    pub server_type: Option<String>,
    pub token: Option<Secret>,
    /// In PEM, if the listener's certificate is a generated one.
    pub certificate: Option<String>,
    /// With any, the snippet runs `hostgate call`.
    pub proofs: Vec<ProofKind>,
}

/// Replaces each `@NAME@` in one pass, so that a value is never read as a template.
fn fill(template: &str, values: &[(&str, String)]) -> String {
    // A checkout on Windows may have changed the line ends.
    let template = template.replace("\r\n", "\n");

    let mut text = String::new();
    let mut follows_text = false;
    for part in template.split('@') {
        if let Some((_, value)) = values.iter().find(|(name, _)| *name == part) {
            text.push_str(value);
            follows_text = false;
            continue;
        }

        // An `@` between two pieces of plain text belongs to no placeholder.
        if follows_text {
            text.push('@');
        }
        text.push_str(part);
        follows_text = true;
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

/// Fills in user data that writes a script to a file.
fn with_script(template: &str, script: &str) -> String {
    fill(
        template,
        &[("SCRIPT", textwrap::indent(script, "      ").trim().to_owned())],
    )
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
    let encoded: String = form_urlencoded::byte_serialize(text.as_bytes()).collect();
    encoded.replace('+', "%20")
}

/// systemd reads `\` as an escape and `%` as a specifier.
fn in_unit_file(text: &str) -> String {
    text.replace('\\', r"\x5c").replace('%', "%%")
}

fn is_valid_for(certificate: &CertificateDer, host: &str) -> bool {
    let Ok(parsed) = ParsedCertificate::try_from(certificate) else {
        return false;
    };
    ServerName::try_from(host).is_ok_and(|name| rustls::client::verify_server_name(&parsed, &name).is_ok())
}

impl Site {
    /// Fills in a script. Its placeholder `trust_name` gets `trust`, by which the script recognises the listener.
    fn script(&self, template: &str, escape: fn(&str) -> String, trust_name: &str, trust: Option<String>) -> String {
        let server_type = self.server_type.as_deref().unwrap_or_default();
        let token = self.token.as_ref().map_or("", ExposeSecret::expose_secret);

        let values = [
            ("URL", escape(&self.url.to_string())),
            ("TYPE", escape(server_type)),
            ("TOKEN", escape(token)),
            ("PROVE", joined(&self.proofs, ",")),
            (trust_name, escape(&trust.unwrap_or_default())),
        ];
        fill(template, &values)
    }

    fn certificate_der(&self) -> Result<Option<CertificateDer<'static>>> {
        let Some(pem) = &self.certificate else {
            return Ok(None);
        };

        let der = CertificateDer::from_pem_slice(pem.as_bytes()).map_err(|error| {
            Problem::invalid(format!(
                "the listener's certificate is unreadable ({error}); delete listener-tls.pem from the state folder \
                 and restart, which makes a new one"
            ))
            .caused_by(error)
        })?;
        Ok(Some(der))
    }

    /// The certificate for a caller that takes it as an authority, and so also checks the name in the URL.
    fn authority(&self) -> Result<Option<String>> {
        let Some(der) = self.certificate_der()? else {
            return Ok(None);
        };

        let host = self.url.url().host_str().unwrap_or_default().trim_matches(['[', ']']);
        if !is_valid_for(&der, host) {
            return Err(Problem::invalid(format!(
                "the generated certificate was not made for {host}, so this caller would refuse it; set \
                 listener.public_url, delete listener-tls.pem from the state folder and restart, which makes a new one"
            )));
        }
        Ok(self.certificate.as_ref().map(|pem| joined(pem.lines(), "\n")))
    }

    fn fingerprint(&self) -> Result<Option<String>> {
        Ok(self.certificate_der()?.map(|der| Fingerprint::of(&der).to_string()))
    }

    pub fn curl(&self) -> Result<String> {
        if !self.proofs.is_empty() {
            return Ok(self.script(PROVING_SHELL, in_shell_quotes, "FINGERPRINT", self.fingerprint()?));
        }
        Ok(self.script(SHELL, in_shell_quotes, "CERTIFICATE", self.authority()?))
    }

    pub fn powershell(&self) -> Result<String> {
        let template = if self.proofs.is_empty() {
            POWERSHELL
        } else {
            PROVING_POWERSHELL
        };
        Ok(self.script(template, in_powershell_quotes, "FINGERPRINT", self.fingerprint()?))
    }

    /// cloud-init cannot send a header, so the token and the type are in the URL.
    fn phone_home_url(&self) -> String {
        let token = match &self.token {
            Some(token) => in_url(token.expose_secret()),
            None => TOKEN_PLACEHOLDER.to_owned(),
        };
        let query = match &self.server_type {
            Some(name) => format!("?type={}", in_url(name)),
            None => String::new(),
        };

        // cloud-init expands `$NAME` in the URL.
        let base = self.url.to_string().replace('$', "%24");
        let base = base.replacen("://", &format!("://token:{token}@"), 1);
        format!("{base}/v1/phone-home{query}")
    }

    pub fn cloud_init(&self) -> Result<String> {
        let call = if self.proofs.is_empty() {
            self.phone_home()?
        } else {
            with_script(PROVING_CLOUD_INIT, &self.curl()?)
        };
        // The first line is added here because yamllint takes it for a malformed comment.
        Ok(format!("#cloud-config\n{call}"))
    }

    fn phone_home(&self) -> Result<String> {
        let url = ("URL", self.phone_home_url());
        Ok(match self.authority()? {
            None => fill(PHONE_HOME, &[url]),
            // Adding the certificate with `ca_certs` would not do, since the RHEL family's trust bundle takes only CAs.
            Some(certificate) => {
                let script = fill(PHONE_HOME_SCRIPT, &[url, ("CERTIFICATE", certificate)]);
                with_script(PHONE_HOME_TLS, &script)
            }
        })
    }

    /// A unit that feeds the curl script to a shell.
    pub fn systemd(&self) -> Result<String> {
        let script = self.curl()?;

        // Blank lines are left out, since an empty setting would drop the lines before it.
        let settings = script
            .lines()
            .map(str::trim)
            .filter(|line| !line.is_empty() && !line.starts_with('#'))
            .map(|line| format!("StandardInputText={}", in_unit_file(line)));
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
