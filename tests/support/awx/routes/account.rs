//! Who is calling, and the tokens that prove it.

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use serde_json::json;

use crate::support::awx::http::{Answer, Reply, Request};
use crate::support::awx::state::State;
use crate::support::awx::{PASSWORD, Tokens, USERNAME, job_rows, query, rows};

/// Missing, wrong and revoked credentials all get the same 401.
pub fn authenticate(state: &State, request: &Request) -> Result<(), Reply> {
    let known = match request
        .authorization
        .as_deref()
        .and_then(|header| header.split_once(' '))
    {
        Some(("Bearer", token)) => state.valid_tokens.values().any(|valid| valid == token),
        Some(("Basic", pair)) => {
            state.settings.basic_auth && pair == BASE64_STANDARD.encode(format!("{USERNAME}:{PASSWORD}"))
        }
        _ => false,
    };
    if known { Ok(()) } else { Err(Reply::unauthorized()) }
}

pub fn me(state: &mut State, _: &Request, _: u64) -> Answer {
    let me = json!({ "id": 1, "type": "user", "username": USERNAME, "is_superuser": state.settings.superuser });
    Ok(Reply::ok(
        json!({ "count": 1, "next": null, "previous": null, "results": [me] }),
    ))
}

pub fn tokens(state: &mut State, request: &Request, _: u64) -> Answer {
    let expires = state.time(Timestamp::now() + state.settings.tokens_end_in);
    let row = |id: &u64| {
        json!({
            "id": id,
            "type": "o_auth2_access_token",
            "user": 1,
            "description": "",
            "token": "************",
            "application": null,
            "scope": "write",
            "expires": expires,
            "summary_fields": { "user": job_rows::user(USERNAME) },
        })
    };
    query::list(&rows::TOKEN, request, state.valid_tokens.keys().map(row))
}

pub fn create_token(state: &mut State, request: &Request, _: u64) -> Answer {
    if state.settings.tokens == Tokens::Refused {
        let reason = "(access_denied) OAuth2 Tokens cannot be created by users associated with an external \
                      authentication provider (ldap)";
        return Err(Reply::detail(403, reason));
    }
    let body = request.payload()?;
    let (id, token) = state.issue_token();
    let row = json!({
        "id": id,
        "type": "o_auth2_access_token",
        "url": format!("{}{id}/", request.path()),
        "description": body["description"].as_str().unwrap_or_default(),
        "token": token,
        "scope": "write",
        "expires": "3026-04-27T11:55:17.269765Z",
    });
    Ok(Reply::json(201, row))
}

pub fn revoke_token(state: &mut State, _: &Request, id: u64) -> Answer {
    state.valid_tokens.remove(&id);
    Ok(Reply::empty(204))
}
