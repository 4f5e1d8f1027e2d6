//! Calls that share a commit see each other, although PostgreSQL's driver answers most of their queries from memory.

use std::sync::mpsc;

use futures_util::future::join_all;

use super::*;
use crate::domain::Problem;
use crate::domain::access::TokenId;
use crate::domain::audit::AuditAction;
use crate::store::CallLookup;

const TOKEN: TokenId = TokenId(7);

fn call(key: &str, mac: u8, address: u8) -> Callback {
    let claims = Claims {
        mac: Some(format!("52:54:00:00:00:{mac:02x}").parse().unwrap()),
        addresses: vec![[192, 0, 2, address].into()],
        ..Claims::default()
    };
    let evidence = Evidence {
        token_id: Some(TOKEN),
        ..Evidence::first_seen_at(Timestamp::UNIX_EPOCH)
    };
    Callback::pending(Source::Callback, key.into(), claims, evidence, key.into())
}

/// What a call found: how many were open, whether its key was known, and the related callbacks. And then its own id.
type Seen = (u64, bool, Vec<i64>, i64);

fn admit(db: &Db, mut callback: Callback) -> Result<Seen> {
    let open = db.open_for_token(TOKEN)?;
    let is_known = db.latest_with_key(&callback.key)?.is_some();
    let related = db
        .related_callbacks(&callback)?
        .iter()
        .map(|other| other.id.0)
        .collect();

    db.insert_callback(&mut callback)?;
    db.audit_callback("token", AuditAction::Call, &callback, "")?;
    if callback.key == "refused" {
        return Err(Problem::refused("no"));
    }
    Ok((open, is_known, related, callback.id.0))
}

async fn admit_in_one_commit(store: &Store, calls: Vec<Callback>) -> Vec<Option<Seen>> {
    let (all_queued, wait_for_the_rest) = mpsc::channel();
    let queue = |callback: Callback| {
        let for_lookup = callback.clone();
        store.write_repeatable(
            move || Some(CallLookup::of(&for_lookup)),
            move |db| admit(db, callback.clone()),
        )
    };

    let (_, results, ()) = tokio::join!(
        biased;
        store.write(move |_| Ok(wait_for_the_rest.recv())),
        join_all(calls.into_iter().map(queue)),
        async { all_queued.send(()).unwrap() },
    );
    results.into_iter().map(Result::ok).collect()
}

#[tokio::test]
async fn each_finds_those_before_it_by_key_mac_and_address() {
    let fixture = Fixture::new();
    admit_in_one_commit(&fixture.store, vec![call("old", 9, 9)]).await;

    let calls = [
        ("a", 1, 1),
        ("b", 2, 2),
        ("a", 3, 3),
        ("c", 2, 4),
        ("d", 5, 1),
        ("old", 9, 6),
    ];
    let seen = admit_in_one_commit(&fixture.store, calls.map(|(key, mac, ip)| call(key, mac, ip)).into()).await;

    let wanted = [
        (1, false, vec![], 2),
        (2, false, vec![], 3),
        (3, true, vec![], 4),
        (4, false, vec![3], 5),
        (5, false, vec![2], 6),
        (6, true, vec![1], 7),
    ];
    assert_eq!(seen, wanted.map(Some));
    let totals = |db: &Db| Ok((db.revision()?, db.open_for_token(TOKEN)?, db.last_audit_id()?));
    assert_eq!(fixture.open_again().read(totals).await, Ok((7, 7, 7)));
}

#[tokio::test]
async fn one_that_is_refused_leaves_no_trace_for_the_others() {
    let fixture = Fixture::new();

    let calls = vec![call("a", 1, 1), call("refused", 2, 2), call("b", 2, 2)];
    let seen = admit_in_one_commit(&fixture.store, calls).await;

    assert_eq!(seen, [Some((0, false, vec![], 1)), None, Some((1, false, vec![], 2))]);
    let (changed, revision) = fixture.read(|db| db.callbacks_changed_after(0, 10)).await;
    assert_eq!((names(&changed), revision), (vec!["a", "b"], 2));
}

#[tokio::test]
async fn a_count_of_open_calls_follows_a_decision_in_the_same_write() {
    in_one_write(|db| {
        let first = insert(db, call("a", 1, 1))?;
        assert_eq!(db.open_for_token(TOKEN)?, 1);

        close(db, &first, State::Denied, db.now())?;
        assert_eq!(db.open_for_token(TOKEN)?, 0);
        assert_eq!(db.latest_with_key("a")?.map(|found| found.state), Some(State::Denied));
        Ok(())
    })
    .await;
}
