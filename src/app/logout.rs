//! Removes a profile's credential from the config and the keyring.

use super::Context;
use super::login::{SecretKind, Target};
use crate::config::Config;
use crate::config::edit::Draft;
use crate::domain::Result;
use crate::secrets::{SecretRef, keyring};

/// Returns the references that were removed. The credentials stay valid on the server.
pub async fn run(context: &Context) -> Result<Vec<SecretRef>> {
    context.require_writable()?;
    let home = context.home()?;
    // A broken config is reported, and not edited.
    Config::load(&home)?;

    let mut draft = Draft::open(&home)?;
    let table = if Target::Server.is_configured_in(&draft) {
        Target::Server.table()
    } else {
        Target::Awx.table()
    };

    let mut removed = Vec::new();
    for key in [SecretKind::Token.key(), SecretKind::Password.key()] {
        let Some(Ok(reference)) = draft.text(table, key).map(str::parse::<SecretRef>) else {
            continue;
        };

        if let SecretRef::Keyring(name) = &reference {
            keyring::delete(name).await?;
        }
        draft.remove(table, key);
        draft.save()?;
        removed.push(reference);
    }
    Ok(removed)
}
