//! The registry of commands, in the order of `hostgate --help`. Each command is one file in this folder.
//!
//! A command that is only a group of subcommands is an enum, and has `#[command(subcommand)]` on its line here.
//!
//! rustfmt does not find modules that a macro declares. Format them with `cargo fmt -- src/cli/commands/*.rs`.

super::command::register_commands! {
    demo::Demo,
    serve::Serve,
    login::Login,
    logout::Logout,
    #[command(subcommand)] secret::Secret,
    doctor::Doctor,
    provision::Provision,
    status::Status,
    #[command(subcommand)] token::Token,
    snippet::Snippet,
    callbacks::Callbacks,
    show::Show,
    approve::Approve,
    deny::Deny,
    pause::Pause,
    resume::Resume,
    jobs::Jobs,
    logs::Logs,
    cancel::Cancel,
    relaunch::Relaunch,
    inventories::Inventories,
    hosts::Hosts,
    find::Find,
    types::Types,
    purge::Purge,
    audit::Audit,
    #[command(subcommand)] stack::Stack,
    #[command(subcommand)] salt::Salt,
    #[command(subcommand)] puppet::Puppet,
    backup::Backup,
    restore::Restore,
    keys::Keys,
    completions::Completions,
    man::Man,
    demo_job::DemoJob,
    call::Call,
}
