//! Tests that leadership can end, and be taken up again.

use crate::domain::callback::{CallbackId, State};
use crate::engine::testing::TestEngine;

const MAX_TICKS: usize = 20_000;

/// Moves the clock on, second by second, until the callback is done. Returns whether it was within `ticks`.
async fn is_done_within(engine: &TestEngine, id: CallbackId, ticks: usize) -> bool {
    for _ in 0..ticks {
        engine.advance(1);
        // A write, so that whatever the loops have asked of the store comes first.
        if engine.write(move |db| db.callback(id)).await.state == State::Done {
            return true;
        }
    }
    false
}

#[tokio::test]
async fn an_engine_launches_only_while_it_leads() {
    let engine = TestEngine::with_stopped_clock("");
    engine.runtime.become_leader(None).await;
    assert!(is_done_within(&engine, engine.approved(1).await, MAX_TICKS).await);

    engine.runtime.stop_work();
    let waiting = engine.approved(2).await;
    assert!(!is_done_within(&engine, waiting, 100).await);
    assert_eq!(engine.runner.launches(), 1);

    engine.runtime.become_leader(None).await;
    assert!(is_done_within(&engine, waiting, MAX_TICKS).await);
}
