//! Every operator's request enters here, has its role checked, and goes to the part that answers it.

use std::sync::Arc;

use tracing::Instrument;

use super::runtime::Parts;
use super::services::under_lease;
use super::{Engine, auth};
use crate::domain::access::{Actor, Role};
use crate::domain::{Code, Problem, Result, Retry};
use crate::protocol::{Reply, Request, SetPause};
use crate::secrets::commands;

/// The leader finishes the action, as it would after a crash.
fn lease_ended() -> Problem {
    let why = "this hostgate lost the store's database during the action, which may have been done; check before you \
               repeat it";
    Problem::unavailable(why)
        .with_code(Code::CommitUnknown)
        .with_retry(Retry::Never)
}

impl Engine {
    pub async fn handle(self: &Arc<Self>, actor: Actor, request: Request) -> Result<Reply> {
        let span = tracing::debug_span!("request", kind = request.kind(), actor = actor.name);
        let clock = &self.runtime.services.clock;
        let started = clock.instant();

        // Boxed, since this future holds that of every request, and is too large to nest in each caller's own.
        let answer = Box::pin(self.authorize_and_answer(actor, request));
        let result = answer.instrument(span.clone()).await;

        let ms = clock.elapsed(started).as_millis();
        match &result {
            Ok(_) => tracing::debug!(parent: &span, ms, "a request was answered"),
            Err(problem) => {
                let causes: Vec<String> = problem.causes().map(ToString::to_string).collect();
                tracing::debug!(parent: &span, ms, code = %problem.code, %problem, ?causes, "a request failed");
            }
        }
        result
    }

    async fn authorize_and_answer(self: &Arc<Self>, actor: Actor, request: Request) -> Result<Reply> {
        auth::authorize(&actor, &request)?;

        if actor.role == Role::Viewer {
            // A viewer must not be able to make the engine run a `command:` secret.
            return commands::forbidding(self.answer(actor, request)).await;
        }
        if request.needs() == Role::Viewer {
            return self.answer(actor, request).await;
        }
        self.run_action(actor, request).await
    }

    /// An action runs to its end even if the client goes away halfway, and a shutdown waits for it.
    async fn run_action(self: &Arc<Self>, actor: Actor, request: Request) -> Result<Reply> {
        let tasks = &self.runtime.services.tasks;
        if tasks.is_closing() {
            let why = "the engine is stopping; try again in a moment";
            return Err(Problem::unavailable(why).with_code(Code::EngineStopping));
        }

        let engine = self.clone();
        let action = async move {
            let answer = under_lease(
                engine.runtime.services.store.lease()?,
                Box::pin(engine.answer(actor, request)),
            );
            answer.await.unwrap_or_else(|| Err(lease_ended()))
        };
        match tasks.in_flight.spawn(action.in_current_span()).await {
            Ok(result) => result,
            Err(error) => Err(Problem::unavailable(format!("the action was cut short: {error}")).caused_by(error)),
        }
    }

    async fn answer(&self, actor: Actor, request: Request) -> Result<Reply> {
        let Parts {
            jobs,
            cleaner,
            attempts,
            auth,
            proofs: _,
            setup,
            gates,
            queue,
            expected,
            launches,
            queries,
        } = &self.runtime.parts;
        let by = actor.name.clone();

        Ok(match request {
            Request::Approve(ask) => {
                Reply::Approve(queries.callback_row(queue.approve(actor, ask).await?).await?.into())
            }
            Request::Deny(ask) => Reply::Deny(queries.callback_row(queue.deny(by, ask).await?).await?.into()),
            Request::Provision(ask) => {
                Reply::Provision(queries.callback_row(queue.provision(actor, ask).await?).await?.into())
            }
            Request::Release(ask) => Reply::Release(queue.release(by, ask).await?.into()),
            Request::Preview(ask) => Reply::Preview(queue.preview(&actor, ask).await?.into()),
            Request::SetPause(ask) => Reply::SetPause(queue.set_pause(by, ask).await?.into()),
            Request::Acknowledge(ask) => {
                Reply::Acknowledge(queries.callback_row(queue.acknowledge(by, ask).await?).await?.into())
            }
            Request::AddNote(ask) => Reply::AddNote(queue.add_note(by, ask).await?.into()),
            Request::Stop(ask) => {
                let pause = SetPause {
                    server_type: Some(ask.server_type.clone()),
                    paused: true,
                    reason: ask.reason.clone(),
                };
                let pause = queue.set_pause(by.clone(), pause).await?;
                Reply::Stop(attempts.stop_type(by, ask, pause).await?.into())
            }
            Request::ListReplicas(_) => Reply::ListReplicas(queries.list_replicas().into()),
            Request::ListRefusals(_) => Reply::ListRefusals(queue.list_refusals().await?.into()),

            Request::Relaunch(ask) => Reply::Relaunch(attempts.relaunch(actor, ask).await?.into()),
            Request::Cancel(ask) => Reply::Cancel(attempts.cancel(by, ask).await?.into()),

            Request::Expect(ask) => Reply::Expect(gates.expect(by, ask).await?.into()),
            Request::FindAdmitted(ask) => Reply::FindAdmitted(gates.find_admitted(ask).await?.into()),
            Request::Revoke(ask) => Reply::Revoke(gates.revoke(&by, ask).await?.into()),

            Request::ListJobs(ask) => Reply::ListJobs(queries.list_jobs(ask).await?.into()),
            Request::ShowJob(ask) => Reply::ShowJob(jobs.show(ask.id).await?.into()),
            Request::DescribeJob(ask) => Reply::DescribeJob(queries.describe_job(ask).await?.into()),
            Request::ReadLog(ask) => Reply::ReadLog(jobs.read_output(ask).await?.into()),
            Request::SearchLog(ask) => Reply::SearchLog(jobs.search_output(ask).await?.into()),

            Request::ListTemplates(ask) => {
                Reply::ListTemplates(launches.list_templates(&actor, ask.fresh).await?.into())
            }
            Request::MatchHosts(ask) => Reply::MatchHosts(launches.match_hosts(&actor, &ask.spec).await?.into()),
            Request::PreviewLaunch(ask) => Reply::PreviewLaunch(launches.preview(&actor, &ask.spec).await?.into()),
            Request::Launch(ask) => Reply::Launch(launches.launch(&actor, ask).await?.into()),

            Request::ListExpectedLists(ask) => Reply::ListExpectedLists(expected.list_lists(ask.fresh).await?.into()),
            Request::ListExpectedRows(ask) => Reply::ListExpectedRows(expected.list_rows(ask).await?.into()),
            Request::ImportExpected(ask) => Reply::ImportExpected(expected.import(by, ask).await?.into()),
            Request::RemoveExpected(ask) => Reply::RemoveExpected(expected.remove(by, ask).await?.into()),
            Request::ResetExpected(ask) => Reply::ResetExpected(expected.reset(by, ask).await?.into()),
            Request::ListRules(_) => Reply::ListRules(queries.list_rules().await?.into()),
            Request::TestRules(ask) => Reply::TestRules(queries.test_rules(ask.ids).await?.into()),

            Request::PreviewPurge(ask) => Reply::PreviewPurge(cleaner.preview_purge(ask).await.into()),
            Request::KeepHost(ask) => Reply::KeepHost(cleaner.keep_host(by, ask).await?.into()),
            Request::Purge(ask) => Reply::Purge(cleaner.purge(&by, ask).await.into()),

            Request::GetStatus(ask) => Reply::GetStatus(queries.status(actor, ask.seen).await?.into()),
            Request::ListCallbacks(ask) => Reply::ListCallbacks(queries.list_callbacks(ask.window).await?.into()),
            Request::SearchCallbacks(ask) => Reply::SearchCallbacks(queries.search_callbacks(ask.search).await?.into()),
            Request::SearchAudit(ask) => Reply::SearchAudit(queries.search_audit(ask.search).await?.into()),
            Request::SearchExpectedRows(ask) => {
                Reply::SearchExpectedRows(queries.search_expected_rows(ask).await?.into())
            }
            Request::ListAttention(_) => Reply::ListAttention(queries.list_attention().await?.into()),
            Request::GetReport(ask) => Reply::GetReport(queries.report(actor, ask.since).await?.into()),
            Request::FindMachines(ask) => Reply::FindMachines(queries.find_machines(&ask.text).await?.into()),
            Request::ShowCallback(ask) => Reply::ShowCallback(queries.show_callback(ask.id).await?.into()),
            Request::ListAudit(ask) => Reply::ListAudit(queries.list_audit(ask.window).await?.into()),
            Request::ListInventories(ask) => Reply::ListInventories(queries.list_inventories(ask.fresh).await.into()),
            Request::ListHosts(ask) => Reply::ListHosts(queries.list_hosts(ask).await?.into()),
            Request::FindHosts(ask) => {
                Reply::FindHosts(queries.find_hosts(&ask.text, ask.named_in.as_deref()).await?.into())
            }
            Request::FindLastJob(ask) => Reply::FindLastJob(queries.last_job_on(&ask.host).await?.into()),
            Request::ListTypes(ask) => Reply::ListTypes(queries.list_types(ask.fresh).await?.into()),
            Request::Diagnose(_) => Reply::Diagnose(queries.diagnose(&self.home.store_file()).await?.into()),

            Request::ListTokens(_) => Reply::ListTokens(auth.list_tokens().await?.into()),
            Request::GetTokenSalt(_) => Reply::GetTokenSalt(auth.token_salt().await?.into()),
            Request::CreateToken(ask) => Reply::CreateToken(auth.create_token(by, ask).await?.into()),
            Request::RevokeToken(ask) => Reply::RevokeToken(auth.revoke_token(by, ask.name).await?.into()),

            Request::ListTypeChoices(ask) => Reply::ListTypeChoices(setup.list_choices(ask).await?.into()),
            Request::ListGroups(ask) => Reply::ListGroups(setup.list_groups(ask).await?.into()),
            Request::CreateInventory(ask) => Reply::CreateInventory(setup.create_inventory(&by, ask).await?.into()),
            Request::CheckType(ask) => Reply::CheckType(queries.check_one_type(&ask.name).await?.into()),

            Request::ReloadConfig(_) => Reply::ReloadConfig(self.runtime.reloader.reload(&by).await?.into()),
        })
    }
}
