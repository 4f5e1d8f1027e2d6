//! The flags with which `approve` and `relaunch` change the plan of one machine.

use clap::Args;

use crate::domain::choices::{Choices, variables_from};
use crate::domain::handover::GroupChanges;
use crate::domain::provision::{Group, HostName};
use crate::domain::{Problem, Result};

#[derive(Args)]
#[command(next_help_heading = "For these machines alone")]
pub struct ChoiceArgs {
    // clap does not parse these, because its error would repeat a value that may be a secret.
    /// A variable for the jobs, which is saved with the callback; may be repeated
    #[arg(long = "var", value_name = "NAME=VALUE")]
    variables: Vec<String>,
    /// The lasting host's name, in place of the one from the type's pattern
    #[arg(long)]
    name: Option<HostName>,
    /// A group for the lasting host, besides those of its type; may be repeated
    #[arg(long = "group", value_name = "GROUP")]
    groups: Vec<Group>,
    /// A group of its type that the lasting host is not to join; may be repeated
    #[arg(long = "without-group", value_name = "GROUP")]
    without_groups: Vec<Group>,
    /// Take over the lasting host that has this name already, as for a rebuilt machine
    #[arg(long)]
    adopt: bool,
}

impl ChoiceArgs {
    /// `machines` is how many the command names.
    pub fn into_choices(self, machines: usize) -> Result<Choices> {
        if self.name.is_some() && machines > 1 {
            return Err(Problem::invalid(
                "--name is for one machine, and several are given; give them one at a time",
            ));
        }

        let assignments = self.variables.iter().map(|text| text.parse()).collect::<Result<_>>();
        Ok(Choices {
            name: self.name,
            groups: GroupChanges {
                add: self.groups,
                remove: self.without_groups,
            },
            adopt: self.adopt,
            variables: assignments
                .and_then(variables_from)
                .map_err(|problem| problem.about("--var"))?,
            from_start: false,
        })
    }
}
