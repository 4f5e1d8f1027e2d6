//! Creates a token for a machine or a remote operator.

use super::Session;
use crate::domain::Result;
use crate::files;
use crate::protocol::{CreateToken, GetTokenSalt, Grant, TokenRow};
use crate::secrets::Secret;
use crate::secrets::hashing::{generate_token, token_hash};

pub struct NewToken {
    pub row: TokenRow,
    /// The store keeps only a hash, so this is the only copy.
    pub secret: Secret,
}

/// Creates a token with a random secret.
pub async fn create(session: &Session, grant: Grant) -> Result<NewToken> {
    let secret = generate_token()?;
    let row = create_from(session, grant, secret.clone()).await?;
    Ok(NewToken { row, secret })
}

/// Creates a token with the given secret. The secret is hashed here, so that it never travels to the engine.
pub async fn create_from(session: &Session, grant: Grant, secret: Secret) -> Result<TokenRow> {
    let salt = session.ask(GetTokenSalt {}).await?;
    let hash = files::blocking(move || Ok(token_hash(&secret, &salt))).await?;
    session.ask(CreateToken { grant, hash }).await
}
