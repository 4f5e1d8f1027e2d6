//! What lets a caller in: tokens, expected keys and vouchers.

use super::*;
use crate::domain::access::{Token, TokenId};
use crate::domain::callback::ExpectedKey;
use crate::domain::{Code, ProblemKind};

fn add_token(db: &Db, name: &str, hash: &str) -> Result<TokenId> {
    let stored = json!({
        "name": name,
        "role": "caller",
        "uses": 0,
        "networks": [],
        "auto_approve": false,
        "relay": false,
        "created_at": db.now(),
        "created_by": "ann",
    });
    let token: Token = serde_json::from_value(stored).unwrap();

    db.insert_token(&token, hash)?;
    Ok(db.live_token_named(name)?.unwrap().0)
}

fn revoke(db: &Db, id: TokenId) -> Result<()> {
    let mut token = db.token(id)?;
    token.revoked_at = Some(db.now());
    db.save_token(id, &token)
}

fn id_with_hash(db: &Db, hash: &str) -> Result<Option<TokenId>> {
    Ok(db.token_with_hash(hash)?.map(|(id, _)| id))
}

#[tokio::test]
async fn a_name_is_free_again_only_once_its_token_is_revoked() {
    let fixture = Fixture::new();
    let first = fixture.write(|db| add_token(db, "rack", "sha256:1")).await;

    let twin = fixture.store.write(|db| add_token(db, "rack", "sha256:2")).await;
    assert_eq!(twin.unwrap_err().code, Code::StoreFailed);

    fixture.write(move |db| revoke(db, first)).await;
    assert_eq!(fixture.read(|db| db.live_token_named("rack")).await, None);
    assert_ne!(fixture.write(|db| add_token(db, "rack", "sha256:2")).await, first);
    assert_eq!(fixture.read(|db| db.tokens()).await.len(), 2);
}

#[tokio::test]
async fn a_hash_finds_its_live_token_before_a_revoked_one() {
    in_one_write(|db| {
        let older = add_token(db, "a", "sha256:1")?;
        let newer = add_token(db, "b", "sha256:1")?;

        revoke(db, newer)?;
        assert_eq!(id_with_hash(db, "sha256:1")?, Some(older));
        assert!(db.revoked_hashes()?.is_empty());

        revoke(db, older)?;
        assert_eq!(id_with_hash(db, "sha256:1")?, Some(newer));
        assert_eq!(db.revoked_hashes()?, ["sha256:1"]);

        assert_eq!(id_with_hash(db, "sha256:2")?, None);
        assert_eq!(db.token(TokenId(99)).unwrap_err().kind, ProblemKind::Unauthorized);
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn an_adopted_token_is_known_by_its_hash() {
    in_one_write(|db| {
        add_token(db, "generated", "sha256:1")?;
        assert!(!db.has_adopted_tokens()?);

        add_token(db, "adopted", "pbkdf2:ff")?;
        assert!(db.has_adopted_tokens()?);
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_revoked_token_is_listed_while_a_call_of_it_is_not_launched() {
    in_one_write(|db| {
        let id = add_token(db, "rack", "sha256:1")?;
        let mut callback = new_callback(db, "a");
        callback.evidence.token_id = Some(id);
        let callback = insert(db, callback)?;
        assert_eq!(db.revoked_tokens_with_open_calls()?, []);

        revoke(db, id)?;
        assert_eq!(db.revoked_tokens_with_open_calls()?, [(id, db.token(id)?)]);

        close(db, &callback, State::Denied, db.now())?;
        assert_eq!(db.revoked_tokens_with_open_calls()?, []);
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn each_store_has_a_salt_of_its_own_and_keeps_it() {
    let fixture = Fixture::new();
    let salt = fixture.read(|db| db.salt()).await;

    assert_eq!(salt.len(), 32);
    assert_eq!(fixture.open_again().read(|db| db.salt()).await.unwrap(), salt);
    assert_ne!(Fixture::new().read(|db| db.salt()).await, salt);
}

#[tokio::test]
async fn a_voucher_is_spent_once_at_each_gate_even_by_two_processes_at_once() {
    let fixture = Fixture::new();
    let other = fixture.open_again();
    let spend = |source, id| move |db: &Db| db.spend_voucher(source, "v", CallbackId(id));

    let (ours, theirs) = tokio::join!(
        fixture.store.write(spend(Source::Puppet, 1)),
        other.write(spend(Source::Puppet, 2)),
    );

    let first = match (ours.unwrap(), theirs.unwrap()) {
        (None, Some(first @ CallbackId(1))) | (Some(first @ CallbackId(2)), None) => first,
        both => panic!("exactly one must have spent it: {both:?}"),
    };
    assert_eq!(fixture.write(spend(Source::Puppet, 3)).await, Some(first));
    assert_eq!(fixture.write(spend(Source::Salt, 4)).await, None);
}

#[tokio::test]
async fn an_expected_key_is_replaced_or_withdrawn() {
    in_one_write(|db| {
        let key = |fingerprint: &str| ExpectedKey {
            fingerprint: fingerprint.into(),
            by: "ann".into(),
            since: db.now(),
        };

        db.set_expected_key(Source::Salt, "minion", Some(&key("old")))?;
        db.set_expected_key(Source::Salt, "minion", Some(&key("new")))?;
        assert_eq!(db.expected_key(Source::Salt, "minion")?, Some(key("new")));
        assert_eq!(db.expected_key(Source::Puppet, "minion")?, None);

        db.set_expected_key(Source::Salt, "minion", None)?;
        assert_eq!(db.expected_key(Source::Salt, "minion")?, None);
        Ok(())
    })
    .await;
}
