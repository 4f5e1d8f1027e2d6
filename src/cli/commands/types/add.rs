//! `hostgate types add` writes a new server type to the config, and checks it.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use ipnet::IpNet;

use super::interview;
use crate::app::{Session, add_type};
use crate::cli::table::Table;
use crate::cli::{Exit, Options, input, print};
use crate::domain::connection::User;
use crate::domain::health::{Finding, Level};
use crate::domain::new_type::{NewHandover, NewType, Runs, parse_variables};
use crate::domain::provision::Group;
use crate::domain::time::parse_duration;
use crate::domain::variables::Variables;
use crate::domain::{Problem, Result, address};
use crate::platform::split_command_line;
use crate::protocol::AddedType;

/// Add a server type to the config and check it; with no flags, offer what the controller has
#[derive(Args)]
#[command(after_help = "Examples:\n  hostgate types add\n  \
                        hostgate types add web --template \"Provision Linux\" --create-inventory \
                        --handover-inventory Production --group web\n  \
                        hostgate types add lab --playbook site.yml --handover-inventory local:fleet")]
pub struct Add {
    /// The name that machines send as their server type
    name: Option<String>,
    /// Overwrite a type of this name: what it runs, its credentials, inventory and hand-over
    #[arg(long)]
    replace: bool,
    #[command(flatten)]
    flags: Flags,
}

/// With any of these, no question is asked.
#[derive(Args, Default, PartialEq)]
struct Flags {
    #[command(flatten)]
    runs: RunsArgs,
    #[command(flatten)]
    controller: ControllerArgs,
    #[command(flatten)]
    handover: HandoverArgs,
    #[command(flatten)]
    other: OtherArgs,
}

#[derive(Args, Default, PartialEq)]
#[group(multiple = false)]
#[command(next_help_heading = "What it runs; give one")]
struct RunsArgs {
    /// A job template on the controller
    #[arg(long, value_name = "NAME")]
    template: Option<String>,
    /// A workflow template on the controller
    #[arg(long, value_name = "NAME")]
    workflow: Option<String>,
    /// A playbook, run on this machine
    #[arg(long, value_name = "FILE")]
    playbook: Option<PathBuf>,
    /// A program and its arguments, run on this machine with no shell
    #[arg(long, value_name = "LINE")]
    command: Option<String>,
}

#[derive(Args, Default, PartialEq)]
#[command(next_help_heading = "On the controller")]
struct ControllerArgs {
    /// A credential that replaces the job template's own of that kind; may be repeated
    #[arg(long = "credential", value_name = "NAME", conflicts_with_all = ["workflow", "playbook", "command"])]
    credentials: Vec<String>,
    /// The provisioning inventory, which holds the temporary hosts [default: awx.inventory]
    #[arg(long, value_name = "NAME", conflicts_with_all = ["playbook", "command"])]
    inventory: Option<String>,
    /// Create the provisioning inventory if the controller does not have it
    #[arg(long, conflicts_with_all = ["playbook", "command"])]
    create_inventory: bool,
    /// Where to look names up and create the inventory [default: awx.organization]
    #[arg(long, value_name = "NAME")]
    organization: Option<String>,
}

#[derive(Args, Default, PartialEq)]
#[command(next_help_heading = "Hand-over")]
struct HandoverArgs {
    /// The lasting inventory of a provisioned machine: one on the controller, or local:NAME
    #[arg(long, value_name = "NAME")]
    handover_inventory: Option<String>,
    /// A group of that inventory to put it in; may be repeated
    #[arg(long = "group", value_name = "GROUP", requires = "handover_inventory")]
    groups: Vec<Group>,
    /// Let a hand-over create the groups that do not exist
    #[arg(long, requires = "handover_inventory")]
    create_groups: bool,
    /// Its name there, such as web{n:02} [default: the type's name and a number]
    #[arg(long, value_name = "PATTERN", requires = "handover_inventory")]
    name_pattern: Option<String>,
    /// A variable for the lasting host; may be repeated
    #[arg(long = "handover-var", value_name = "NAME=VALUE", requires = "handover_inventory")]
    handover_vars: Vec<String>,
    /// Allow automatic approval although the name is built from what the machine claims
    #[arg(long, requires = "handover_inventory")]
    trust_claims: bool,
}

// clap parses neither the variables nor the key, because its error would print a secret that was typed there.
#[derive(Args, Default, PartialEq)]
#[command(next_help_heading = "Other settings")]
struct OtherArgs {
    /// A variable for the job, such as the answer to a survey; may be repeated
    #[arg(long = "var", value_name = "NAME=VALUE")]
    variables: Vec<String>,
    /// Another name for the type; may be repeated
    #[arg(long = "alias", value_name = "NAME")]
    aliases: Vec<String>,
    /// A network from which a call with no warnings is approved at once; may be repeated
    #[arg(long, value_name = "NETWORK", value_parser = address::network)]
    auto_approve: Vec<IpNet>,
    /// How long the job may run [default: 1h]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    timeout: Option<Duration>,
    /// The user that a playbook logs in as
    #[arg(long, conflicts_with_all = ["template", "workflow", "command"])]
    user: Option<User>,
    /// A reference to the SSH key that a playbook logs in with, such as keyring:NAME
    #[arg(long, value_name = "SECRET", conflicts_with_all = ["template", "workflow", "command"])]
    private_key: Option<String>,
}

impl Add {
    pub async fn run(&self, session: &Session, options: &Options) -> Result<Exit> {
        add_type::require_allowed(session)?;

        let is_interview = self.flags == Flags::default() && input::can_ask(options);
        let new_type = if is_interview {
            interview::run(session, self.name.as_deref(), self.replace).await?
        } else {
            Some(self.described_by_flags()?)
        };
        let Some(new_type) = new_type else {
            print::note("nothing was changed");
            return Ok(Exit::Failure);
        };

        let added = loop {
            let step = session.context.slow_step("adding and checking");
            let outcome = add_type::add(&session.client, &session.home, new_type.clone()).await;
            drop(step);

            match outcome {
                Err(problem) if is_interview && interview::wants_another_try(&problem).await? => {}
                outcome => break outcome?,
            }
        };

        print_result(options, &added)?;
        Ok(Exit::success_if(added.row.health != Level::Error))
    }

    fn described_by_flags(&self) -> Result<NewType> {
        let Flags {
            runs,
            controller,
            handover,
            other,
        } = &self.flags;
        let (Some(name), Some(runs)) = (&self.name, runs.runs()?) else {
            return Err(Problem::invalid(
                "give the type's name and one of --template, --workflow, --playbook and --command; \
                 or run `hostgate types add` with no flags on a terminal, and it asks",
            ));
        };

        Ok(NewType {
            credentials: controller.credentials.clone(),
            inventory: controller.inventory.clone(),
            create_inventory: controller.create_inventory,
            organization: controller.organization.clone(),
            extra_vars: variables(&other.variables)?,
            aliases: other.aliases.clone(),
            auto_approve: other.auto_approve.clone(),
            timeout: other.timeout,
            user: other.user.clone(),
            private_key: other.private_key.clone(),
            handover: handover.handover(name)?,
            replace: self.replace,
            ..NewType::new(name, runs)
        })
    }
}

impl RunsArgs {
    fn runs(&self) -> Result<Option<Runs>> {
        let words = self.command.as_deref().map(split_command_line);
        let command = words.map(Runs::command).transpose()?;
        Ok(command
            .or(self.template.clone().map(Runs::Template))
            .or(self.workflow.clone().map(Runs::Workflow))
            .or(self.playbook.clone().map(Runs::Playbook)))
    }
}

impl HandoverArgs {
    fn handover(&self, type_name: &str) -> Result<Option<NewHandover>> {
        let Some(inventory) = &self.handover_inventory else {
            return Ok(None);
        };

        let defaults = NewHandover::new(type_name, inventory);
        Ok(Some(NewHandover {
            groups: self.groups.clone(),
            create_groups: self.create_groups,
            name_pattern: self.name_pattern.clone().unwrap_or(defaults.name_pattern),
            vars: variables(&self.handover_vars)?,
            trust_claims: self.trust_claims,
            inventory: defaults.inventory,
        }))
    }
}

fn variables(assignments: &[String]) -> Result<Variables> {
    let parsed: Result<Vec<_>> = assignments.iter().map(|text| text.parse()).collect();
    parse_variables(parsed?)
}

fn print_result(options: &Options, added: &AddedType) -> Result<()> {
    if options.json {
        return print::json(added);
    }

    print::line(&format!("{} in {}", added.sentence(), added.config.display()))?;
    let cells = |finding: &Finding| {
        [
            finding.status.to_string(),
            finding.check.clone(),
            finding.message.clone(),
        ]
    };
    Table::new(options, ["STATUS", "CHECK", "RESULT"], cells).print(&added.row.findings, "")?;

    if added.row.health == Level::Error {
        print::note("the type cannot run until that is mended; `hostgate types` checks it again");
    }
    Ok(())
}
