//! The `code` of a JSON error. Scripts branch on it, so a released code never changes its spelling or its meaning.

use serde::Serialize;
use strum::{Display, EnumIter, EnumString};

use super::ProblemKind;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Display, EnumString, EnumIter)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Code {
    // For a problem that has no code of its own.
    Invalid,
    NotFound,
    Refused,
    Forbidden,
    Unauthorized,
    Unavailable,

    // Files and secrets.
    /// A file or folder could not be read or written.
    FileError,
    /// A secret could not be read from the variable, file, command or keyring entry that its reference names.
    SecretUnreadable,
    /// The OS keyring is locked, is not running or did not answer.
    KeyringUnusable,

    // The store.
    /// The store cannot be written, most often because its disk is full.
    StoreFull,
    /// The store, or a record in it, cannot be read; restore a backup.
    StoreDamaged,
    /// The store failed for another reason, and nothing was changed.
    StoreFailed,
    /// The store did not confirm a change, which may or may not have been saved; check before repeating it.
    CommitUnknown,
    /// The store's PostgreSQL does not answer, and nothing was changed; work resumes by itself once it does.
    StoreUnreachable,
    /// The store's PostgreSQL refuses hostgate, or is not fit to be its store; the message says what to mend.
    StoreUnusable,

    // The config and its server types.
    /// config.toml has a mistake, whose line the message names.
    ConfigInvalid,
    /// The config has no server type of that name.
    UnknownType,
    /// The config already has a type or an alias of that name.
    TypeExists,
    /// The request belongs to a change of the config, which is never made over the network.
    LocalOnly,
    /// A request from over the network sets a variable, group or connection setting that its type does not allow.
    NotAllowedByType,

    // Tokens and roles.
    /// The token is not one that this hostgate issued.
    TokenUnknown,
    /// The request has no token, or none in a form that can be read.
    TokenMissing,
    /// The token's lifetime is over.
    TokenExpired,
    /// An admin has revoked the token.
    TokenRevoked,
    /// The token is limited to networks that the request did not come from.
    TokenWrongNetwork,
    /// The token's role does not allow the request, or a person's token was sent to the listener.
    TokenWrongRole,
    /// The console or command was started with `--read-only`.
    ReadOnly,
    /// The address has had too many failed logins; wait a minute, and check the token.
    LoginThrottled,
    /// The token has been used as often as it may be.
    TokenSpent,
    /// The token is limited to another server type than the call names.
    TokenWrongType,
    /// The token has as many open callbacks as `max_open_per_token` allows.
    TooManyOpenCallbacks,

    // Callbacks and jobs.
    /// SSH to the machine, or through its bastion, did not work within the connection's time-out.
    SshUnreachable,
    /// The machine or its bastion showed another SSH host key than the one that was pinned or first seen.
    SshHostKeyMismatch,
    /// The callback has warnings, which `--force` accepts.
    HasWarnings,
    /// The plan or the warnings changed after the operator saw them.
    PlanChanged,
    /// The lasting inventory has a host of that name; choose another name, or adopt that host.
    HostExists,
    /// The name cannot be a lasting host's, or another callback has reserved it.
    NameUnusable,
    /// The callback is in a state in which this cannot be done to it.
    WrongState,
    /// The job had already ended.
    JobEnded,
    /// A launch got no answer and may have started a job.
    LaunchUnknown,
    /// The config has no table for the backend or the gate that this needs.
    BackendNotSetUp,
    /// The engine is shutting down, and takes no more actions.
    EngineStopping,
    /// The callback has already been approved or denied, or it has expired.
    CallbackNotPending,
    /// The plan needs the approval of a second person, and this request cannot be it.
    SecondApproverNeeded,
    /// An expected list has a mistake, whose line the message names, or is over a limit.
    ListInvalid,

    // Proof of identity.
    /// The proof or the offer cannot be read, or is over its limit.
    ProofMalformed,
    /// The proof is not genuine, or was made for another listener, challenge, address or host key.
    ProofInvalid,
    /// The challenge or the cloud's document has expired; make a new proof.
    ProofExpired,
    /// The proof's challenge has been used before.
    ProofReplayed,
    /// The config has no table for that kind of proof, or its `ca_file` cannot be used.
    ProofNotSetUp,
    /// The type has `require_proof`, and the machine has no known proof of such a kind.
    ProofRequired,

    // Launching a template.
    /// An answer or a variable is missing, or is not what the survey allows; the message names each one.
    AnswerInvalid,
    /// The template, or a node of the workflow, would ignore a field of the launch.
    FieldIgnored,
    /// The launch has no limit, which `--all-hosts` accepts.
    LimitMissing,
    /// The limit matches no enabled host of the inventory.
    LimitMatchesNothing,
    /// The launch would run on temporary hosts, which only an approval may do.
    ProvisioningInventory,
    /// A launch from over the network names a template or a variable that `launchable` or `launch_vars` does not.
    NotLaunchable,

    // Requests to the listener and the operator API.
    /// The listener has no such route.
    UnknownRoute,
    /// The route takes another HTTP method.
    WrongMethod,
    /// The body is over the port's limit, or was cut short.
    BodyTooLarge,
    /// The body took too long to arrive; send the request again.
    BodyTooSlow,
    /// The body cannot be read as JSON, as a form or as multipart.
    BodyMalformed,
    /// The call has none of `server_type`, `ipaddress` and `macaddress`.
    FieldMissing,
    /// A field of the call has a value that cannot be used; the message names the field.
    FieldInvalid,
    /// A trusted proxy passed the call on without the caller's address, and the call has no `ipaddress`.
    CallerAddressMissing,
    /// The client and the engine do not understand each other's requests; use the same version for both.
    VersionMismatch,
    /// The hostgate server could not be reached, did not answer in time, or has a certificate that is not trusted.
    ServerUnreachable,
    /// What answered at the server's address is not hostgate's operator API, or its reply was too large.
    ServerUnexpectedReply,
    /// hostgate cannot listen on the configured address.
    CannotListen,
    /// The port has as many connections as it allows; try again shortly.
    TooManyConnections,
    /// The request's headers did not arrive in time; send it again.
    HeadersTooSlow,

    // AWX, Salt, Puppet and webhooks.
    /// No connection to the backend could be made, or it broke.
    BackendUnreachable,
    /// The backend did not answer in time.
    BackendTimeout,
    /// The backend's TLS certificate is not trusted.
    BackendTls,
    /// The config has no credential for the controller, so `hostgate login` must be run.
    BackendNotLoggedIn,
    /// The backend refused hostgate's token, password or client certificate.
    BackendCredentialRefused,
    /// hostgate's account on the backend lacks a role or a permission.
    BackendPermissionMissing,
    /// The backend understood the request and refused it.
    BackendRefused,
    /// The backend, or a proxy in front of it, reported an error of its own, such as a 502.
    BackendServerError,
    /// The backend asked hostgate to send fewer requests.
    BackendRateLimited,
    /// The reply is not one that the backend gives, so the URL may be wrong or a proxy may have answered.
    BackendUnexpectedReply,
    /// A reply or a list from the backend is over hostgate's limit.
    BackendReplyTooLarge,
    /// The controller shows no template, inventory or credential with the configured name.
    ControllerObjectNotFound,
    /// Several templates, inventories or credentials on the controller have the configured name.
    ControllerNameAmbiguous,
    /// The template's settings would let a job run on other hosts, or without what hostgate sends.
    TemplateUnsafe,
    /// The playbook or the program of a local job was not found.
    JobProgramNotFound,
    /// The Salt master holds another key for the minion than the one that was approved.
    MinionKeyChanged,
    /// A certificate, CA bundle or private key cannot be used for TLS.
    CertificateUnusable,
    // Commands.
    /// A signal such as Ctrl-C, or a cancel, stopped the command before it had done this.
    Interrupted,
    /// Another run is using the stack's working folder.
    StackBusy,
    /// OpenTofu or Terraform failed; the message has its first error, and the job's output has the rest.
    StackToolFailed,
}

impl Code {
    pub fn is_about_proof(self) -> bool {
        matches!(
            self,
            Self::ProofMalformed | Self::ProofInvalid | Self::ProofExpired | Self::ProofReplayed | Self::ProofNotSetUp
        )
    }
}

impl From<ProblemKind> for Code {
    fn from(kind: ProblemKind) -> Self {
        match kind {
            ProblemKind::Invalid => Self::Invalid,
            ProblemKind::NotFound => Self::NotFound,
            ProblemKind::Refused => Self::Refused,
            ProblemKind::Forbidden => Self::Forbidden,
            ProblemKind::Unauthorized => Self::Unauthorized,
            ProblemKind::Unavailable => Self::Unavailable,
        }
    }
}
