//! Every request, with the reply that it gets.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use ipnet::IpNet;
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::attention::{AttentionRow, FoundMachine, Stopped};
use super::expected::{ListChange, ListSummary, ListedMachine};
use super::job_detail::JobDetail;
use super::launches::{LaunchPreview, LaunchTarget, TemplateRow};
use super::report::Report;
use super::rows::*;
use super::rules::{RuleRow, RuleTest};
use super::search::{Matches, Search};
use super::status::{Replica, Revisions, Status};
use crate::domain::access::Role;
use crate::domain::audit::{AuditEntry, Refusal};
use crate::domain::callback::{CallbackId, Source};
use crate::domain::choices::Choices;
use crate::domain::expected::ListName;
use crate::domain::expected::csv_file::NumberedMachine;
use crate::domain::health::Finding;
use crate::domain::host::Host;
use crate::domain::job::JobId;
use crate::domain::launch::LaunchSpec;
use crate::domain::provision::ProvisionSpec;
use crate::domain::type_choices::TypeChoices;
use crate::domain::warning::WarningCode;
use crate::domain::{Problem, ProblemKind, Result, is_default, serde_as_text};

/// A request whose reply type is known, so that a client cannot mistake one reply for another.
pub trait Ask: Into<Request> + Send + 'static {
    type Reply: Serialize + DeserializeOwned + Send + 'static;

    fn extract(reply: Reply) -> Option<Self::Reply>;
}

/// Declares each request as a struct, with its variants of `Request` and `Reply` and its `Ask`. A request is sent under
/// its name in snake case, or under the name after `as`.
macro_rules! requests {
    ($(
        $(#[$doc:meta])*
        $name:ident $(as $wire_name:literal)? {
            $($(#[$field_doc:meta])* $field:ident: $type:ty),* $(,)?
        } -> $reply:ty;
    )*) => {
        #[derive(Debug, Clone, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
        #[serde(rename_all = "snake_case")]
        #[strum(serialize_all = "snake_case")]
        pub enum Request { $($(#[serde(rename = $wire_name)] #[strum(serialize = $wire_name)])? $name($name)),* }

        #[derive(Debug, Serialize, Deserialize)]
        #[serde(rename_all = "snake_case")]
        pub enum Reply { $($(#[serde(rename = $wire_name)])? $name(Box<$reply>)),* }

        $(
            $(#[$doc])*
            #[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
            pub struct $name { $($(#[$field_doc])* pub $field: $type),* }

            impl From<$name> for Request {
                fn from(request: $name) -> Self {
                    Self::$name(request)
                }
            }

            impl Ask for $name {
                type Reply = $reply;

                fn extract(reply: Reply) -> Option<$reply> {
                    if let Reply::$name(reply) = reply { Some(*reply) } else { None }
                }
            }
        )*
    };
}

requests! {
    /// With `seen`, the engine waits a few seconds for a revision to change before it answers.
    GetStatus { seen: Option<Revisions> } -> Status;
    ListCallbacks { window: Window } -> Page<CallbackRow>;
    SearchCallbacks { search: Search } -> Matches<CallbackRow>;
    SearchAudit { search: Search } -> Matches<AuditEntry>;
    SearchExpectedRows { list: ListName, search: Search } -> Matches<ListedMachine>;
    /// What needs an operator now, and then what is in progress or has just ended.
    ListAttention {} -> Vec<AttentionRow>;
    GetReport { since: Timestamp } -> Report;
    /// Says that a failure has been seen. A job stands for its callback.
    Acknowledge { subject: Subject, note: Option<String> } -> CallbackRow;
    AddNote { subject: Subject, text: String } -> Effect;
    /// Pauses a type, and cancels all of it that is queued or running.
    Stop { server_type: String, reason: Option<String> } -> Stopped;
    /// Spares the temporary hosts with this name or id from sweeps and purges, for `period` or until that is lifted.
    KeepHost { host: String, keep: bool, period: Option<Duration>, reason: Option<String> } -> Vec<PurgeRow>;
    /// By part of a name, address or MAC, in every inventory and among the callbacks.
    FindMachines { text: String } -> Listing<FoundMachine>;
    ShowCallback { id: CallbackId } -> CallbackDetail;
    ListRefusals {} -> Vec<Refusal>;
    ListReplicas {} -> Vec<Replica>;
    /// What approving or relaunching would do, without doing it.
    Preview {
        subject: Subject,
        server_type: Option<String>,
        consult_backend: bool,
        #[serde(default, skip_serializing_if = "is_default")]
        choices: Box<Choices>,
        /// How many machines will get a number from the same name pattern before this one.
        #[serde(default, skip_serializing_if = "is_default")]
        ahead: u32,
    } -> DecisionPreview;
    Approve {
        id: CallbackId,
        server_type: Option<String>,
        reason: Option<String>,
        force: bool,
        /// What the operator was shown. If the plan or the warnings have changed since, nothing is approved.
        seen: Option<Seen>,
        #[serde(default, skip_serializing_if = "is_default")]
        choices: Box<Choices>,
    } -> CallbackRow;
    /// Opens a callback and approves it at once. No secret travels with it.
    Provision { #[serde(rename = "order")] provision_spec: Box<ProvisionSpec>, reason: Option<String> } -> CallbackRow;
    Deny { id: CallbackId, reason: Option<String> } -> CallbackRow;
    /// Has the engine approve exactly this key when it arrives at its gate. With none, no key is expected any more.
    Expect { source: Source, name: String, fingerprint: Option<String> } -> ();
    /// The fingerprint of the key or certificate that holds this name.
    FindAdmitted { source: Source, name: String } -> Option<String>;
    /// Revokes that key or certificate, unless it no longer has `fingerprint`. The reply is the fingerprint revoked.
    Revoke { source: Source, name: String, fingerprint: Option<String>, reason: Option<String> } -> Option<String>;
    Relaunch {
        subject: Subject,
        server_type: Option<String>,
        reason: Option<String>,
        failed_hosts: bool,
        seen: Option<Seen>,
        #[serde(default, skip_serializing_if = "is_default")]
        choices: Box<Choices>,
    } -> Effect;
    /// Frees the lasting name and the expected row of a callback that failed or was canceled.
    Release { id: CallbackId, reason: Option<String> } -> Effect;
    Cancel { subject: Subject, reason: Option<String> } -> Effect;
    SetPause { server_type: Option<String>, paused: bool, reason: Option<String> } -> PauseChange;
    /// With `fresh`, asks the backends first.
    ListJobs { window: Window, fresh: bool } -> Page<JobRow>;
    ShowJob { id: JobId } -> JobRow;
    ReadLog { job: JobId, place: LogPlace } -> LogChunk;
    /// The offset of the nearest matching line that starts at or after `from`, or `backwards`, before it.
    SearchLog {
        job: JobId,
        #[serde(rename = "quarry")]
        query: LogQuery,
        from: u64,
        backwards: bool,
    } -> Option<u64>;
    ListInventories { fresh: bool } -> Listing<InventoryRow>;
    /// `inventory` is a name or an id from the list of inventories.
    ListHosts { inventory: String, fresh: bool } -> Vec<Host>;
    /// By part of a name, address or MAC, in every inventory.
    FindHosts {
        text: String,
        /// With an inventory's name, `text` is the whole name of one of its hosts.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        named_in: Option<String>,
    } -> Listing<Host>;
    /// The last job that ran on a host, which is named by its id from a list of hosts.
    FindLastJob { host: String } -> Option<JobId>;
    ListTypes { fresh: bool } -> Vec<TypeRow>;
    /// One job with its variables, its nodes, and its results by host, which are whole only with `all_hosts`.
    DescribeJob { id: JobId, all_hosts: bool } -> JobDetail;
    /// The controller's job templates and workflows.
    ListTemplates { fresh: bool } -> Vec<TemplateRow>;
    /// The hosts that a launch would run on, whatever its answers are.
    MatchHosts { spec: Box<LaunchSpec> } -> Vec<LaunchTarget>;
    /// Makes every check of a launch, and launches nothing.
    PreviewLaunch { spec: Box<LaunchSpec> } -> LaunchPreview;
    Launch {
        spec: Box<LaunchSpec>,
        reason: Option<String>,
        /// From the preview that the operator confirmed.
        seen: Option<String>,
        /// Any text. However often an operator sends the same key, at most one job is started.
        key: Option<String>,
    } -> JobRow;
    /// With `fresh`, reads their sources first.
    ListExpectedLists { fresh: bool } -> Vec<ListSummary>;
    /// The rows of one list, or of all.
    ListExpectedRows { list: Option<ListName>, window: Window } -> Page<ListedMachine>;
    /// Makes these the rows of the list, all or none. `server_type` is for the rows that name none.
    ImportExpected {
        list: ListName,
        file: String,
        server_type: Option<String>,
        rows: Vec<NumberedMachine>,
        reason: Option<String>,
    } -> ListChange;
    RemoveExpected { list: ListName, reason: Option<String> } -> ListChange;
    /// Awaits a row's machine again. `name` may also be its serial, MAC or UUID.
    ResetExpected { list: ListName, name: String, reason: Option<String> } -> ListedMachine;
    ListRules {} -> Vec<RuleRow>;
    /// What the rules would make of these callbacks, or with none, of the open ones. It changes nothing.
    TestRules { ids: Vec<CallbackId> } -> Vec<RuleTest>;

    /// The temporary hosts, each with why it is stale or kept.
    PreviewPurge as "survey" { older_than: Option<Duration>, fresh: bool } -> Listing<PurgeRow>;
    /// Removes what is still stale, among `only` if that is given.
    Purge { older_than: Option<Duration>, only: Option<Vec<String>>, reason: Option<String> } -> Listing<PurgeRow>;
    ListAudit { window: Window } -> Page<AuditEntry>;
    ListTokens {} -> Vec<TokenRow>;
    /// The salt with which a client hashes a new token. The secret itself never travels.
    GetTokenSalt {} -> String;
    CreateToken { grant: Grant, hash: String } -> TokenRow;
    RevokeToken { name: String } -> TokenRow;
    Diagnose {} -> Vec<Finding>;
    ReloadConfig {} -> ();
    /// What the controller offers for a new type; none with no controller. `check_templates` reads their prompts too.
    ListTypeChoices { check_templates: bool } -> Option<TypeChoices>;
    /// The groups of a lasting inventory, which is named as a type's hand-over would name it.
    ListGroups { inventory: String, organization: Option<String> } -> Vec<String>;
    /// Creates the provisioning inventory of a type that is about to be added.
    CreateInventory { name: String, organization: String, server_type: String } -> ();
    /// Runs the checks of one type.
    CheckType { name: String } -> TypeRow;
}

impl Request {
    /// The name under which it is sent, such as `list_jobs`.
    pub fn kind(&self) -> &'static str {
        self.into()
    }

    /// The least role that may make this request.
    pub fn needs(&self) -> Role {
        use Request::*;
        match self {
            GetStatus(_) | ListCallbacks(_) | ShowCallback(_) | ListRefusals(_) | Preview(_) | ListJobs(_)
            | ShowJob(_) | ReadLog(_) | SearchLog(_) | ListInventories(_) | ListHosts(_) | FindHosts(_)
            | ListTypes(_) | PreviewPurge(_) | ListAudit(_) | ListTokens(_) | Diagnose(_) | FindAdmitted(_)
            | FindLastJob(_) | ListReplicas(_) => Role::Viewer,
            Approve(_) | Provision(_) | Deny(_) | Relaunch(_) | Cancel(_) | SetPause(_) | Purge(_) | Expect(_)
            | Revoke(_) => Role::Operator,
            DescribeJob(_) | ListTemplates(_) | MatchHosts(_) | PreviewLaunch(_) => Role::Viewer,
            Release(_) | Launch(_) => Role::Operator,
            SearchCallbacks(_)
            | SearchAudit(_)
            | SearchExpectedRows(_)
            | ListAttention(_)
            | GetReport(_)
            | FindMachines(_) => Role::Viewer,
            Acknowledge(_) | AddNote(_) | Stop(_) | KeepHost(_) => Role::Operator,
            ListExpectedLists(_) | ListExpectedRows(_) | ListRules(_) | TestRules(_) => Role::Viewer,
            // A row can steer a rule.
            ImportExpected(_) | RemoveExpected(_) | ResetExpected(_) => Role::Admin,
            // A token can approve by itself, and the config says what code runs.
            GetTokenSalt(_) | CreateToken(_) | RevokeToken(_) | ReloadConfig(_) => Role::Admin,
            ListTypeChoices(_) | ListGroups(_) | CreateInventory(_) | CheckType(_) => Role::Admin,
        }
    }

    /// Whether it belongs to a change of the config, and so is refused over the network.
    pub fn is_local_only(&self) -> bool {
        use Request::*;
        matches!(
            self,
            ListTypeChoices(_) | ListGroups(_) | CreateInventory(_) | CheckType(_)
        )
    }
}

/// A position in a long list. Only the engine knows what it means.
pub type Cursor = u128;
pub const FROM_THE_TOP: Cursor = u64::MAX as Cursor;

/// Which part of a long list is wanted.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Window {
    /// The newest rows, and the oldest of those that need attention.
    Newest { limit: usize },
    /// Open callbacks, or active jobs.
    Open,
    /// The rows after a page's `next`.
    Older { cursor: Cursor, limit: usize },
    /// What changed since a page's `revision`.
    Changed { since: u64, limit: usize },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Page<T> {
    pub rows: Vec<T>,
    pub revision: u64,
    pub next: Option<Cursor>,
}

/// Rows gathered from several places, with what went wrong at the ones that gave none.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Listing<T> {
    pub rows: Vec<T>,
    pub problems: Vec<Problem>,
}

impl<T> FromIterator<Result<Vec<T>>> for Listing<T> {
    fn from_iter<I: IntoIterator<Item = Result<Vec<T>>>>(parts: I) -> Self {
        let mut listing = Self {
            rows: Vec::new(),
            problems: Vec::new(),
        };

        for part in parts {
            match part {
                Ok(rows) => listing.rows.extend(rows),
                Err(problem) if listing.problems.contains(&problem) => {}
                Err(problem) => listing.problems.push(problem),
            }
        }
        listing
    }
}

/// What `cancel` and `relaunch` act on. A callback that has no job yet can only be named by its own id.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Subject {
    Job(JobId),
    Callback(CallbackId),
}

serde_as_text!(Subject);

impl Subject {
    /// Adds a hint to the error for a number that is no callback's id, because people copy a job's number from AWX.
    pub fn or_a_job(id: CallbackId, mut problem: Problem) -> Problem {
        if problem.kind == ProblemKind::NotFound {
            problem.message += &format!(", or write a job's id as awx:{id}");
        }
        problem
    }
}

impl FromStr for Subject {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self> {
        text.parse()
            .map(Self::Callback)
            .or_else(|_| text.parse().map(Self::Job))
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Job(id) => id.fmt(f),
            Self::Callback(id) => id.fmt(f),
        }
    }
}

/// What a preview showed, so that the engine can refuse to act if that has changed since.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Seen {
    /// A hash of the whole plan.
    pub plan: Option<String>,
    pub warnings: Vec<WarningCode>,
    /// The lasting name, which the hash leaves out. Without it, a `{n}` may turn out to be any free number.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
}

/// Which part of a job's output to read. The numbers are byte offsets.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LogPlace {
    End,
    From(u64),
    Around(u64),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LogQuery {
    Text(String),
    FailedTask,
}

/// The role and the limits of a new token.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Grant {
    pub name: String,
    pub role: Role,
    pub server_type: Option<String>,
    pub lifetime: Option<Duration>,
    pub max_uses: Option<u32>,
    pub networks: Vec<IpNet>,
    pub auto_approve: bool,
    pub relay: bool,
}

impl Grant {
    /// A token for machines, with no limits.
    pub fn caller(name: &str) -> Self {
        Self {
            name: name.into(),
            role: Role::Caller,
            server_type: None,
            lifetime: None,
            max_uses: None,
            networks: Vec::new(),
            auto_approve: false,
            relay: false,
        }
    }
}
