//! Tests of what becomes of callbacks that nobody decides, on a clock that the test moves.

use crate::domain::audit::NoticeKind;
use crate::domain::callback::State;
use crate::engine::testing::TestEngine;

#[tokio::test]
async fn a_pending_callback_expires_after_expire_after_and_an_approved_one_does_not() {
    let engine = TestEngine::new("[listener]\nexpire_after = \"1h\"");
    let pending = engine.pending(1).await;
    let approved = engine.approved(2).await;

    engine.advance(3599);
    engine.parts().queue.handle_overdue().await.unwrap();
    assert_eq!(engine.callback(pending).await.state, State::Pending);

    engine.advance(2);
    engine.parts().queue.handle_overdue().await.unwrap();
    assert_eq!(
        engine.callback(pending).await.reason.as_deref(),
        Some("nobody decided within 1h")
    );
    assert_eq!(engine.callback(pending).await.state, State::Expired);
    assert_eq!(engine.callback(approved).await.state, State::Queued);
}

#[tokio::test]
async fn the_webhook_is_told_once_of_a_callback_that_waits() {
    let engine = TestEngine::new("[notify]\nwebhook = \"file:webhook-url\"\nwaiting_after = \"5m\"");
    engine.pending(1).await;

    let mut counts = Vec::new();
    for seconds in [299, 2, 600] {
        engine.advance(seconds);
        engine.parts().queue.handle_overdue().await.unwrap();
        let notices = engine.read(|db| db.notices(10)).await;
        counts.push(
            notices
                .iter()
                .filter(|(_, notice)| notice.event == NoticeKind::HostWaiting)
                .count(),
        );
    }

    assert_eq!(counts, [0, 1, 1]);
}
