//! Tests of a gate's requests over time, with a fake gate and a clock that the test moves.

use std::sync::atomic::Ordering;

use crate::backends::GateState;
use crate::domain::audit::AuditAction;
use crate::domain::callback::{CallbackId, Source, State};
use crate::engine::testing::TestEngine;

const FIRST: CallbackId = CallbackId(1);

async fn poll(engine: &TestEngine) {
    engine
        .parts()
        .gates
        .mirror_and_approve(Source::Puppet, None)
        .await
        .unwrap();
}

/// An engine with one request, whose approval got no answer.
async fn with_unanswered_approval() -> TestEngine {
    let engine = TestEngine::new("");
    engine.gate.add_request("web1");
    poll(&engine).await;

    engine.gate.is_down.store(true, Ordering::Relaxed);
    engine.approve(FIRST).await.unwrap_err();
    engine.gate.is_down.store(false, Ordering::Relaxed);
    engine
}

#[tokio::test]
async fn a_voucher_lets_in_only_the_first_request_that_carries_it() {
    let engine = TestEngine::new("");
    *engine.gate.voucher.lock() = Some("one token".into());
    engine.gate.add_request("web1");
    engine.gate.add_request("web2");

    poll(&engine).await;

    assert_eq!(engine.callback(FIRST).await.state, State::Done);
    assert_eq!(engine.gate.requests.lock()["web2"], GateState::Waiting);
    assert_eq!(
        engine.callback(CallbackId(2)).await.evidence.auto_approval,
        "not approved automatically: its token was already used, by callback 1"
    );
}

#[tokio::test]
async fn an_unanswered_approval_that_the_gate_acted_on_is_recorded_as_the_operators() {
    let engine = with_unanswered_approval().await;

    engine.gate.requests.lock().insert(
        "web1".into(),
        GateState::Approved {
            by: "the gate's account".into(),
        },
    );
    poll(&engine).await;

    assert_eq!(engine.callback(FIRST).await.decision.unwrap().by, "operator");
}

#[tokio::test]
async fn an_unanswered_approval_that_the_gate_never_acted_on_is_withdrawn_after_two_minutes() {
    let engine = with_unanswered_approval().await;

    engine.advance(119);
    poll(&engine).await;
    assert!(engine.callback(FIRST).await.deciding.is_some());

    engine.advance(1);
    poll(&engine).await;
    assert_eq!(engine.callback(FIRST).await.deciding, None);
    assert_eq!(engine.trail(FIRST).await, [AuditAction::Call, AuditAction::Error]);
}

#[tokio::test]
async fn a_request_that_still_waits_at_its_gate_does_not_expire() {
    let engine = TestEngine::new("[listener]\nexpire_after = \"1h\"");
    engine.gate.add_request("web1");
    poll(&engine).await;

    engine.advance(7200);
    engine.parts().queue.handle_overdue().await.unwrap();

    assert_eq!(engine.callback(FIRST).await.state, State::Pending);
}
