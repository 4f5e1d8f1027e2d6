//! The one way in for operators' requests.

use std::sync::Arc;

use super::Engine;
use crate::domain::access::{Actor, Role};
use crate::domain::{Problem, Result};
use crate::protocol::{Reply, Request};
use crate::secrets::commands;

impl Engine {
    pub async fn handle(self: &Arc<Self>, actor: Actor, request: Request) -> Result<Reply> {
        actor.require(request.needs())?;
        if actor.role == Role::Viewer {
            return commands::forbidding(self.answer(actor, request)).await;
        }
        if request.needs() == Role::Viewer {
            return self.answer(actor, request).await;
        }
        if self.closing.is_cancelled() {
            return Err(Problem::unavailable("the engine is stopping; try again in a moment"));
        }
        // An action runs to its end even if the client goes away halfway.
        let engine = self.clone();
        let action = self.in_flight.spawn(async move { engine.answer(actor, request).await });
        action
            .await
            .map_err(|error| Problem::unavailable(format!("the action was cut short: {error}")))?
    }

    async fn answer(self: &Arc<Self>, actor: Actor, request: Request) -> Result<Reply> {
        let by = actor.name.clone();
        Ok(match request {
            Request::GetStatus(ask) => Reply::GetStatus(self.status_after(actor, ask.seen).await?.into()),
            Request::ListCallbacks(ask) => Reply::ListCallbacks(self.list_callbacks(ask.window).await?.into()),
            Request::ShowCallback(ask) => Reply::ShowCallback(self.show_callback(ask.id).await?.into()),
            Request::ListRefusals(_) => Reply::ListRefusals(self.list_refusals().await?.into()),
            Request::Preview(ask) => Reply::Preview(self.preview(&actor, ask).await?.into()),
            Request::Approve(ask) => Reply::Approve(self.approve(by, ask).await?.into()),
            Request::Provision(ask) => Reply::Provision(self.provision(actor, ask).await?.into()),
            Request::Deny(ask) => Reply::Deny(self.deny(by, ask).await?.into()),
            Request::Expect(ask) => Reply::Expect(self.expect(by, ask).await?.into()),
            Request::FindAdmitted(ask) => Reply::FindAdmitted(self.find_admitted(ask).await?.into()),
            Request::Revoke(ask) => Reply::Revoke(self.revoke(by, ask).await?.into()),
            Request::Relaunch(ask) => Reply::Relaunch(self.relaunch(actor, ask).await?.into()),
            Request::Cancel(ask) => Reply::Cancel(self.cancel(by, ask).await?.into()),
            Request::SetPause(ask) => Reply::SetPause(self.set_pause(by, ask).await?.into()),
            Request::ListJobs(ask) => Reply::ListJobs(self.list_jobs(ask).await?.into()),
            Request::ShowJob(ask) => Reply::ShowJob(self.show_job(ask.id).await?.into()),
            Request::ReadLog(ask) => Reply::ReadLog(self.read_log(ask).await?.into()),
            Request::SearchLog(ask) => Reply::SearchLog(self.search_log(ask).await?.into()),
            Request::ListInventories(ask) => Reply::ListInventories(self.list_inventories(ask.fresh).await.into()),
            Request::ListHosts(ask) => Reply::ListHosts(self.list_hosts(ask).await?.into()),
            Request::FindLastJob(ask) => Reply::FindLastJob(self.last_job_on(&ask.host).await?.into()),
            Request::FindHosts(ask) => Reply::FindHosts(self.find_hosts(&ask.text).await?.into()),
            Request::ListTypes(ask) => Reply::ListTypes(self.list_types(ask.fresh).await?.into()),
            Request::PreviewPurge(ask) => Reply::PreviewPurge(self.survey(ask).await.into()),
            Request::Purge(ask) => Reply::Purge(self.purge(&by, ask, usize::MAX).await.into()),
            Request::ListAudit(ask) => Reply::ListAudit(self.list_audit(ask.window).await?.into()),
            Request::ListTokens(_) => Reply::ListTokens(self.list_tokens().await?.into()),
            Request::GetTokenSalt(_) => Reply::GetTokenSalt(self.store.read(|db| db.salt()).await?.into()),
            Request::CreateToken(ask) => Reply::CreateToken(self.create_token(by, ask).await?.into()),
            Request::RevokeToken(ask) => Reply::RevokeToken(self.revoke_token(by, ask.name).await?.into()),
            Request::Diagnose(_) => Reply::Diagnose(self.diagnose().await?.into()),
            Request::ReloadConfig(_) => Reply::ReloadConfig(self.reload_config(&by).await?.into()),
        })
    }
}
