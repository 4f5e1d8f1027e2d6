//! Makes and checks tokens in the form of the `autosign` gem: a JWT, signed with HS512, whose data is a string of JSON.
//!
//! Its `exp` is a string too, which the JWT crates refuse as a claim, so the one HMAC is made and checked here.

use std::time::Duration;

use aws_lc_rs::hmac;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::domain::puppet::Certname;
use crate::domain::text::quoted;
use crate::domain::time::later;
use crate::domain::{Problem, Result, variables};
use crate::secrets::hashing::random_bytes;
use crate::secrets::{ExposeSecret, Secret};

const HEADER: &str = r#"{"typ":"JWT","alg":"HS512"}"#;
/// `{"` in base64, with which every JWT starts.
const JWT_START: &str = "eyJ";

/// Why a challenge password does not get a request signed. No message quotes the password.
#[derive(Debug, thiserror::Error)]
pub enum Rejection {
    #[error("its challenge password is not a token")]
    NotAToken,
    #[error("its token was not made with puppet.token_secret")]
    WrongSignature,
    #[error("its token is not in the autosign gem's form")]
    WrongForm,
    #[error("its token is for a pattern, and hostgate takes only tokens for one name")]
    ForPattern,
    #[error("its token is for {}", quoted(.0))]
    ForAnotherName(String),
    #[error("its token is reusable, and hostgate takes only single-use tokens")]
    Reusable,
    #[error("its token expired at {0}")]
    Expired(Timestamp),
}

/// The data in a token.
#[derive(Debug, Serialize, Deserialize)]
pub struct Grant {
    certname: String,
    pub requester: String,
    reusable: bool,
    validfor: Value,
    pub uuid: String,
}

pub struct Token {
    pub text: Secret,
    pub expires_at: Timestamp,
}

fn key(secret: &Secret) -> hmac::Key {
    hmac::Key::new(hmac::HMAC_SHA512, secret.expose_secret().as_bytes())
}

fn sign(secret: &Secret, grant: &Grant, expires_at: Timestamp) -> Secret {
    let claims = json!({"data": json!(grant).to_string(), "exp": expires_at.as_second().to_string()});
    let signed = format!("{}.{}", BASE64.encode(HEADER), BASE64.encode(claims.to_string()));

    let signature = BASE64.encode(hmac::sign(&key(secret), signed.as_bytes()));
    format!("{signed}.{signature}").into()
}

pub fn mint(secret: &Secret, name: &Certname, requester: &str, lifetime: Duration, now: Timestamp) -> Result<Token> {
    let uuid = uuid::Builder::from_random_bytes(random_bytes()?).into_uuid();
    let grant = Grant {
        certname: name.to_string(),
        requester: requester.into(),
        reusable: false,
        validfor: lifetime.as_secs().into(),
        uuid: uuid.to_string(),
    };

    // A token's expiry has whole seconds.
    let expires_at = Timestamp::from_second(later(now, lifetime).as_second())
        .map_err(|error| Problem::invalid("the token's lifetime is too long").caused_by(error))?;

    Ok(Token {
        text: sign(secret, &grant, expires_at),
        expires_at,
    })
}

/// Checks the token's signature, and returns its claims, which are still encoded.
fn verified_claims<'a>(secret: &Secret, token: &'a str) -> Result<&'a str, Rejection> {
    let (signed, signature) = token.rsplit_once('.').ok_or(Rejection::NotAToken)?;
    let (header, claims) = signed.split_once('.').ok_or(Rejection::NotAToken)?;
    if !header.starts_with(JWT_START) {
        return Err(Rejection::NotAToken);
    }

    // The algorithm is always ours, whatever the header says.
    let signature = BASE64.decode(signature).unwrap_or_default();
    hmac::verify(&key(secret), signed.as_bytes(), &signature).map_err(|_| Rejection::WrongSignature)?;
    Ok(claims)
}

/// Returns the grant and when it expires.
fn decode_claims(encoded: &str) -> Option<(Grant, Timestamp)> {
    let claims: Value = serde_json::from_slice(&BASE64.decode(encoded).ok()?).ok()?;
    let grant = serde_json::from_str(claims["data"].as_str()?).ok()?;

    let expiry_second = variables::shown(&claims["exp"]).parse().ok()?;
    Some((grant, Timestamp::from_second(expiry_second).ok()?))
}

/// Checks that a challenge password is a valid single-use token for `name`.
pub fn check(secret: &Secret, password: &Secret, name: &str, now: Timestamp) -> Result<Grant, Rejection> {
    let claims = verified_claims(secret, password.expose_secret().trim())?;
    let (grant, expires_at) = decode_claims(claims).ok_or(Rejection::WrongForm)?;

    if grant.certname.contains('/') {
        return Err(Rejection::ForPattern);
    }
    if grant.certname != name {
        return Err(Rejection::ForAnotherName(grant.certname));
    }
    if grant.reusable {
        return Err(Rejection::Reusable);
    }
    if expires_at <= now {
        return Err(Rejection::Expired(expires_at));
    }
    Ok(grant)
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);
    const THEN: Timestamp = Timestamp::constant(1_800_000_000, 0);

    fn verdict(token: &Secret, name: &str, now: Timestamp) -> Result<String, String> {
        let checked = check(&"secret".into(), token, name, now);
        checked
            .map(|grant| grant.requester)
            .map_err(|rejection| rejection.to_string())
    }

    fn minted(secret: &str) -> Secret {
        mint(&secret.into(), &"web1.test".parse().unwrap(), "ada", MINUTE, THEN)
            .unwrap()
            .text
    }

    #[test]
    fn a_token_holds_for_its_own_name_until_it_expires() {
        let token = minted("secret");
        assert_eq!(verdict(&token, "web1.test", later(THEN, MINUTE / 2)), Ok("ada".into()));
        assert_eq!(
            verdict(&token, "web1.tes", THEN),
            Err("its token is for `web1.test`".into())
        );
        assert_eq!(
            verdict(&token, "web1.test", later(THEN, MINUTE)),
            Err("its token expired at 2027-01-15T08:01:00Z".into())
        );
    }

    #[test]
    fn a_minted_token_has_the_parts_and_types_of_the_gems_own() {
        let parts = |token: &str| -> [Value; 3] {
            let part = |at| serde_json::from_slice::<Value>(&BASE64.decode(token.split('.').nth(at).unwrap()).unwrap());
            let claims = part(1).unwrap();
            [
                part(0).unwrap(),
                serde_json::from_str(claims["data"].as_str().unwrap()).unwrap(),
                claims,
            ]
        };
        let [header, grant, claims] = parts(minted("secret").expose_secret());
        let [gems_header, gems_grant, gems_claims] = parts(include_str!("../../../tests/fixtures/puppet/gem.token"));
        let types = |map: &Value| {
            let fields = map.as_object().unwrap().iter();
            std::collections::BTreeMap::from_iter(
                fields.map(|(name, value)| (name.clone(), std::mem::discriminant(value))),
            )
        };
        assert_eq!(header["alg"], gems_header["alg"]);
        assert_eq!(
            (types(&grant), types(&claims)),
            (types(&gems_grant), types(&gems_claims))
        );
        // The gem refuses any other spelling.
        let uuid = grant["uuid"].as_str().unwrap();
        assert_eq!(uuid.parse::<uuid::Uuid>().unwrap().hyphenated().to_string(), uuid);
        assert_eq!(claims["exp"], "1800000060");
    }

    #[test]
    fn a_token_that_the_gem_itself_made_holds() {
        let token = include_str!("../../../tests/fixtures/puppet/gem.token").into();
        assert_eq!(
            verdict(&token, "web1.test", Timestamp::constant(1_798_218_000, 0)),
            Ok("gem".into())
        );
    }

    #[test]
    fn a_token_with_another_secret_or_no_signature_grants_nothing() {
        let good = minted("secret");
        let claims = good.expose_secret().split('.').nth(1).unwrap();
        let unsigned = format!("{}.{claims}.", BASE64.encode(r#"{"alg":"none"}"#));
        for token in [minted("another"), unsigned.into()] {
            assert_eq!(
                verdict(&token, "web1.test", THEN).unwrap_err(),
                "its token was not made with puppet.token_secret"
            );
        }
        assert_eq!(
            verdict(&"a.b.c".into(), "web1.test", THEN).unwrap_err(),
            "its challenge password is not a token"
        );
    }

    #[test]
    fn reusable_and_pattern_tokens_are_left_to_a_person() {
        for (certname, reusable, why) in [("web1.test", true, "reusable"), ("/web/", false, "pattern")] {
            let grant = Grant {
                certname: certname.into(),
                requester: "ada".into(),
                reusable,
                validfor: 60.into(),
                uuid: uuid::Uuid::nil().to_string(),
            };
            let token = sign(&"secret".into(), &grant, later(THEN, MINUTE));
            assert!(verdict(&token, "web1.test", THEN).unwrap_err().contains(why));
        }
    }
}
