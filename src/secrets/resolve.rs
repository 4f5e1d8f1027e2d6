//! Turning a reference into the secret that it names. Every secret that is read here is masked from then on.

use std::path::Path;

use super::sources::{self, ReadError};
use super::{ExposeSecret, Keys, Secret, SecretRef, keyring, masking, text};
use crate::domain::connection::Logins;
use crate::domain::{Code, Problem, Result};
use crate::files;

impl SecretRef {
    /// Reads the secret now. Relative paths and commands start in `directory`.
    pub async fn resolve(&self, directory: &Path) -> Result<Secret> {
        let secret = self.read(directory).await?;
        masking::remember(secret.expose_secret());
        Ok(secret)
    }

    /// As `resolve`, for a token, a password or a URL: blank lines are dropped, and one line must remain.
    pub async fn resolve_line(&self, directory: &Path) -> Result<Secret> {
        let whole = self.resolve(directory).await?;
        text::only_line(whole.expose_secret()).map_err(|error| self.unreadable(error.into()))
    }

    /// Has the secret masked before its first use, if reading it runs no command and shows no dialog.
    pub fn mask_if_at_hand(&self, directory: &Path) {
        let text = match self {
            Self::Env(name) => std::env::var(name).ok(),
            Self::File(path) => read_if_regular_file(&directory.join(path)),
            Self::Credential(name) => sources::credential_path(name).and_then(|path| read_if_regular_file(&path)),
            Self::Keyring(_) | Self::Command(_) => None,
        };

        if let Some(text) = text {
            masking::remember(&text);
        }
    }

    async fn read(&self, directory: &Path) -> Result<Secret> {
        let found = match self {
            Self::Keyring(name) => return keyring::get(name).await,
            Self::Env(name) => sources::read_variable(name),
            Self::File(path) => sources::read_file(directory.join(path)).await,
            Self::Command(line) => sources::read_command(line, directory).await,
            Self::Credential(name) => sources::read_credential(name).await,
        };

        let bytes = found.map_err(|error| self.unreadable(error))?;
        text::decode(&bytes).map_err(|error| self.unreadable(error.into()))
    }

    fn unreadable(&self, error: ReadError) -> Problem {
        Problem::unauthorized(format!("cannot read the secret {}: {error}", self.label()))
            .with_code(Code::SecretUnreadable)
            .caused_by(error)
    }
}

/// A pipe is left alone, since it could be read only once and might never end.
fn read_if_regular_file(path: &Path) -> Option<String> {
    if !path.is_file() {
        return None;
    }
    files::read(path).ok()
}

#[derive(Clone, Copy)]
enum LoginKind {
    Password,
    PrivateKey,
}

/// Reads the secrets of a connection from their references.
pub async fn resolve_logins(references: &Logins<String>, directory: &Path) -> Result<Keys> {
    let password = resolve_login(references.password.as_deref(), LoginKind::Password, directory).await;
    let password = password.map_err(|problem| problem.about("the password"))?;

    let key = resolve_login(references.private_key.as_deref(), LoginKind::PrivateKey, directory).await;
    let private_key = key.map_err(|problem| problem.about("the private key"))?;

    let key = resolve_login(
        references.bastion_private_key.as_deref(),
        LoginKind::PrivateKey,
        directory,
    )
    .await;
    let bastion_private_key = key.map_err(|problem| problem.about("the bastion's private key"))?;

    Ok(Keys {
        password,
        private_key,
        bastion_private_key,
    })
}

async fn resolve_login(reference: Option<&str>, kind: LoginKind, directory: &Path) -> Result<Option<Secret>> {
    let Some(reference) = reference else {
        return Ok(None);
    };
    let reference: SecretRef = reference.parse()?;

    let resolved = match kind {
        LoginKind::Password => reference.resolve_line(directory).await,
        LoginKind::PrivateKey => reference.resolve(directory).await,
    };

    // A refusal is not retried. Unlike a controller's token, one type's login must not hold up other jobs.
    resolved.map(Some).map_err(|problem| {
        Problem::refused(problem.message.clone())
            .with_code(problem.code)
            .caused_by(problem)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_secret_that_is_refused_is_in_neither_the_message_nor_a_cause() {
        let folder = tempfile::tempdir().unwrap();
        let reference = SecretRef::File("secret".into());

        for contents in [
            &b"hunter2\nhunter3"[..],
            b"hunter2\xff",
            b"hunter2\x1b[0m",
            b"hunter2\0",
        ] {
            std::fs::write(folder.path().join("secret"), contents).unwrap();

            let problem = reference.resolve_line(folder.path()).await.unwrap_err();

            assert_eq!(problem.code, Code::SecretUnreadable);
            assert!(problem.causes().any(|cause| cause.is::<ReadError>()));
            let printed = format!("{problem:?}");
            assert!(
                !printed.contains("hunter") && !printed.contains("104, 117"),
                "{printed}"
            );
        }
    }

    #[tokio::test]
    async fn a_login_that_cannot_be_read_is_not_retried() {
        let folder = tempfile::tempdir().unwrap();
        let references = Logins {
            password: None,
            private_key: Some("file:missing".to_owned()),
            bastion_private_key: None,
        };

        let problem = resolve_logins(&references, folder.path()).await.err().unwrap();

        assert!(
            problem
                .message
                .starts_with("the private key: cannot read the secret file:missing")
        );
        assert!(!problem.is_retryable());
    }
}
