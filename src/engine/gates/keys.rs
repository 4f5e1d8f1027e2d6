//! Expects a key that has yet to arrive at a gate, and revokes one that was let in.

use super::Gates;
use crate::backends::Gate;
use crate::domain::audit::AuditAction;
use crate::domain::callback::ExpectedKey;
use crate::domain::pending::Action;
use crate::domain::text::quoted;
use crate::domain::{Problem, Result};
use crate::engine::callbacks::recorded_reason;
use crate::protocol::{Expect, FindAdmitted, Revoke};
use crate::store::Db;

impl Gates {
    pub async fn expect(
        &self,
        by: String,
        Expect {
            source,
            name,
            fingerprint,
        }: Expect,
    ) -> Result<()> {
        self.config.get().backends.gate(source)?;

        let save = move |db: &Db| {
            if db.expected_key(source, &name)?.map(|known| known.fingerprint) == fingerprint {
                return Ok(());
            }

            let key = fingerprint.as_deref().unwrap_or("none any more");
            db.audit(&by, AuditAction::Expect, &name, &format!("{source} key: {key}"))?;

            let expected = fingerprint.map(|fingerprint| ExpectedKey {
                fingerprint,
                by,
                since: db.now(),
            });
            db.set_expected_key(source, &name, expected.as_ref())
        };
        self.store.write(save).await
    }

    pub async fn find_admitted(&self, FindAdmitted { source, name }: FindAdmitted) -> Result<Option<String>> {
        self.config.get().backends.gate(source)?.admitted(&name).await
    }

    /// Returns the fingerprint of what was revoked, or `None` if nothing held the name.
    pub async fn revoke(&self, by: &str, request: Revoke) -> Result<Option<String>> {
        let config = self.config.get();
        let gate = config.backends.gate(request.source)?;
        let reason = recorded_reason(request.reason.as_deref());

        let _one_at_a_time = self.lock(request.source).await;
        self.revoke_and_record(gate, by, &request.name, request.fingerprint, &reason)
            .await
    }

    /// The caller holds the gate's lock. With a `shown` fingerprint, no other key is revoked.
    pub(super) async fn revoke_and_record(
        &self,
        gate: &dyn Gate,
        by: &str,
        name: &str,
        shown: Option<String>,
        reason: &str,
    ) -> Result<Option<String>> {
        let Some(held) = gate.admitted(name).await? else {
            return Ok(None);
        };
        if shown.is_some_and(|shown| shown != held) {
            return Err(Problem::refused(format!(
                "{} now has the fingerprint {held}; look again",
                quoted(name)
            )));
        }

        let source = gate.source();
        let action = Action::Revoke {
            source,
            name: name.into(),
            fingerprint: held.clone(),
        };
        let id = self.actions.save_intent(by, reason, action).await?;

        // A lost reply may hide that it was done, so only the read-back counts.
        let answer = gate.revoke(name).await;
        let still_held = match gate.admitted(name).await {
            Ok(still_held) => still_held,
            Err(problem) => {
                self.actions.give_up_ownership(id).await?;
                return Err(problem);
            }
        };

        let result = if still_held.as_ref() == Some(&held) {
            Err(answer
                .err()
                .unwrap_or_else(|| Problem::refused(format!("{source} changed nothing; try again"))))
        } else {
            Ok(format!("{source} {held}: {reason}"))
        };
        self.actions.save_result(id, result.clone()).await?;
        result.map(|_| Some(held))
    }
}
