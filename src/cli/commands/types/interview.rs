//! The questions that `hostgate types add` asks on a terminal. Nothing is changed until the last is answered.

use std::path::Path;

use crate::app::{Session, add_type};
use crate::cli::questions::{Item, ask, choose_any, choose_one, confirm, explain};
use crate::domain::host::LOCAL_PREFIX;
use crate::domain::new_type::{NewHandover, NewType, Runs, parse_groups, parse_variables};
use crate::domain::text::{clipped, joined, quoted};
use crate::domain::type_choices::{Choice, Kind, Needs, TemplateChoice, TypeChoices};
use crate::domain::variables::Assignment;
use crate::domain::{Code, Problem, Result};
use crate::platform::split_command_line;
use crate::protocol::ListTypeChoices;
use crate::secrets::SecretRef;

/// Returns None if the operator says no.
pub async fn run(session: &Session, name: Option<&str>, replace: bool) -> Result<Option<NewType>> {
    let with_existing = |name: &str| Ok((name.to_owned(), add_type::existing_type(&session.home, name)?));
    let (name, existing) = match name {
        Some(name) => with_existing(name.trim())?,
        None => ask("Name of the type, as machines will send it", "", with_existing).await?,
    };
    if let Some(existing) = &existing
        && !replace
        && !confirm(&format!("The type {existing} exists. Overwrite it?"), false).await?
    {
        return Ok(None);
    }

    let request = ListTypeChoices { check_templates: true };
    let choices = session.ask_slow("reading the controller", request).await?;
    let mut interview = Interview {
        session,
        choices: choices.as_ref(),
        picked: Vec::new(),
    };

    let mut new_type = interview.ask_what_runs(&name).await?;
    new_type.replace = existing.is_some();
    interview.ask_handover(&mut new_type).await?;

    let verb = if new_type.replace { "Overwrite" } else { "Add" };
    let creation = if new_type.create_inventory {
        " Its provisioning inventory will be created."
    } else {
        ""
    };
    explain(&format!("Type {name} {}.{creation}", new_type.summary()));
    Ok(confirm(&format!("{verb} it?"), true).await?.then_some(new_type))
}

/// A role can be given while the question waits, which saves answering everything again.
pub async fn wants_another_try(problem: &Problem) -> Result<bool> {
    if problem.code != Code::BackendPermissionMissing {
        return Ok(false);
    }
    explain(&problem.message);
    confirm("Try again with the same answers?", false).await
}

struct Interview<'a> {
    session: &'a Session,
    /// None with no controller.
    choices: Option<&'a TypeChoices>,
    /// What has been chosen on the controller so far.
    picked: Vec<(Kind, &'a Choice)>,
}

#[derive(Clone, Copy)]
enum Job<'a> {
    Template(&'a TypeChoices, &'a TemplateChoice),
    Playbook,
    Command,
}

#[derive(Clone, Copy)]
enum Destination<'a> {
    Nowhere,
    Local,
    Controller(&'a Choice),
}

impl<'a> Interview<'a> {
    /// The line for something on the controller. It cannot be chosen if the type could not name it beside the others.
    fn item<T>(&self, choices: &TypeChoices, kind: Kind, choice: &'a Choice, value: T) -> Item<T> {
        let together = [&self.picked[..], &[(kind, choice)]].concat();
        let conflict = || choices.organization_for(&together).err().map(|problem| problem.message);
        Item {
            value,
            label: choice.label(choices.of_kind(kind)),
            detail: choice.detail.clone(),
            fault: choice.fault.clone().or_else(conflict),
        }
    }

    fn pick(&mut self, new_type: &mut NewType, kind: Kind, choice: &'a Choice) -> Result<()> {
        self.picked.push((kind, choice));
        if let Some(choices) = self.choices {
            new_type.organization = choices.organization_for(&self.picked)?;
        }
        Ok(())
    }

    async fn ask_what_runs(&mut self, name: &str) -> Result<NewType> {
        let mut items = Vec::new();
        if let Some(choices) = self.choices {
            for template in &choices.templates {
                items.push(self.item(
                    choices,
                    template.into(),
                    &template.choice,
                    Job::Template(choices, template),
                ));
            }
        }
        explain(match self.choices {
            None => "What should run on a new machine? For AWX's templates, run `hostgate login URL` first.",
            Some(_) if items.is_empty() => {
                "What should run on a new machine? The controller shows no template; the account needs Execute on one."
            }
            Some(_) => "What should run on a new machine?",
        });
        items.push(Item::new(Job::Playbook, "a playbook", "run on this machine"));
        items.push(Item::new(Job::Command, "a command", "run on this machine"));
        items.sort_by_key(|item| item.fault.is_some());

        match choose_one("Run", &items, None).await? {
            Job::Template(choices, template) => self.ask_about_template(name, choices, template).await,
            Job::Playbook => self.ask_about_playbook(name).await,
            Job::Command => Ok(NewType::new(
                name,
                ask("Program and arguments", "", |line| {
                    Runs::command(split_command_line(line))
                })
                .await?,
            )),
        }
    }

    async fn ask_about_playbook(&self, name: &str) -> Result<NewType> {
        let find = |path: &str| add_type::find_playbook(&self.session.home, Path::new(path)).map(|_| path.into());
        let mut new_type = NewType::new(name, Runs::Playbook(ask("Playbook file", "", find).await?));

        explain("How does it log in to the machine? Leave these empty to use Ansible's own settings.");
        new_type.user = ask("User", "", optional).await?;
        let key: Option<SecretRef> = ask("SSH key, as keyring:NAME, file:PATH or env:NAME", "", optional).await?;
        new_type.private_key = key.map(|reference| reference.to_string());
        Ok(new_type)
    }

    async fn ask_about_template(
        &mut self,
        name: &str,
        choices: &'a TypeChoices,
        template: &'a TemplateChoice,
    ) -> Result<NewType> {
        let mut new_type = NewType::new(name, template.runs());
        self.pick(&mut new_type, template.into(), &template.choice)?;
        let needs = template.needs();

        if needs.takes_credentials && !choices.credentials.is_empty() {
            self.ask_credentials(&mut new_type, choices, &needs).await?;
        }
        if !needs.required_variables.is_empty() {
            explain("Its survey requires these answers, which every machine of the type will get.");
        }
        for variable in &needs.required_variables {
            let parse = |value: &str| {
                let (name, value) = (variable.clone(), required(value)?);
                parse_variables([Assignment { name, value }])
            };
            new_type.extra_vars.extend(ask(variable, "", parse).await?);
        }

        let inventory = match needs.fixed_inventory {
            Some(inventory) => inventory,
            None => self.ask_provisioning_inventory(&mut new_type, choices).await?,
        };
        new_type.inventory = Some(inventory).filter(|name| *name != choices.default_inventory);
        Ok(new_type)
    }

    async fn ask_credentials(&mut self, new_type: &mut NewType, choices: &'a TypeChoices, needs: &Needs) -> Result<()> {
        let item = |credential| self.item(choices, Kind::Credential, credential, credential);
        let mut items: Vec<_> = choices.credentials.iter().map(item).collect();
        items.sort_by_key(|item| item.fault.is_some());

        explain(&match needs.own_credentials.as_slice() {
            [] => "Which credentials should the job use? The template has none of its own.".into(),
            own => format!(
                "Which credentials should the job use? With none, it uses {}.",
                own.join(", ")
            ),
        });
        for credential in choose_any("Credentials, with commas between", &items).await? {
            self.pick(new_type, Kind::Credential, credential)?;
            new_type.credentials.push(credential.name.clone());
        }
        Ok(())
    }

    async fn ask_provisioning_inventory(&mut self, new_type: &mut NewType, choices: &'a TypeChoices) -> Result<String> {
        let item = |inventory| self.item(choices, Kind::Inventory, inventory, Some(inventory));
        let mut items = vec![Item::new(None, "create a new inventory", "")];
        items.extend(choices.inventories.iter().map(item));
        let is_default = |item: &Item<Option<&Choice>>| {
            item.fault.is_none()
                && item
                    .value
                    .is_some_and(|choice| choice.name == choices.default_inventory)
        };
        items.sort_by_key(|item| (!is_default(item), item.fault.is_some()));

        explain("Which inventory holds a machine while it is provisioned? Keep it for these temporary hosts alone.");
        if let Some(inventory) = choose_one("Provisioning inventory", &items, Some(0)).await? {
            self.pick(new_type, Kind::Inventory, inventory)?;
            return Ok(inventory.name.clone());
        }

        let is_free = |name: &str| choices.find(Kind::Inventory, name, new_type.organization.as_deref()) == Ok(None);
        let parse = |name: &str| {
            if is_free(name) {
                return required(name);
            }
            Err(Problem::invalid(format!(
                "{} exists already; choose another name",
                quoted(name)
            )))
        };
        let default = Some(choices.default_inventory.as_str()).filter(|name| is_free(name));
        let name = ask("Name of the new inventory", default.unwrap_or_default(), parse).await?;
        new_type.create_inventory = true;
        Ok(name)
    }

    async fn ask_handover(&mut self, new_type: &mut NewType) -> Result<()> {
        let inventory = match choose_one("Hand over to", &self.destinations(new_type), Some(0)).await? {
            Destination::Nowhere => return Ok(()),
            Destination::Controller(inventory) => {
                self.pick(new_type, Kind::Inventory, inventory)?;
                inventory.name.clone()
            }
            Destination::Local => {
                let parse = |name: &str| {
                    let inventory = format!("{LOCAL_PREFIX}{}", name.trim_start_matches(LOCAL_PREFIX));
                    self.check_with(new_type, NewHandover::new(&new_type.name, &inventory))?;
                    Ok(inventory)
                };
                ask("Name of that inventory", "fleet", parse).await?
            }
        };

        let mut handover = NewHandover::new(&new_type.name, &inventory);
        self.ask_groups(new_type, &mut handover).await?;

        explain("What is each machine called there? {n:02} is the next free number, with two digits.");
        let parse = |pattern: &str| {
            let name_pattern = pattern.into();
            self.check_with(
                new_type,
                NewHandover {
                    name_pattern,
                    ..handover.clone()
                },
            )
        };
        new_type.handover = Some(ask("Name pattern", &handover.name_pattern, parse).await?);
        Ok(())
    }

    fn destinations(&self, new_type: &NewType) -> Vec<Item<Destination<'a>>> {
        explain("Where does a machine go once it is provisioned?");

        let mut items = vec![Item::new(Destination::Nowhere, "nowhere", "it ends in no inventory")];
        if let Some(choices) = self.choices {
            for inventory in &choices.inventories {
                let mut item = self.item(choices, Kind::Inventory, inventory, Destination::Controller(inventory));
                item.fault = choices
                    .handover_fault(inventory, new_type.inventory.as_deref())
                    .or(item.fault);
                items.push(item);
            }
        }
        items.push(Item::new(Destination::Local, "a local inventory", "hostgate keeps it"));
        items.sort_by_key(|item| item.fault.is_some());
        items
    }

    async fn ask_groups(&self, new_type: &NewType, handover: &mut NewHandover) -> Result<()> {
        const LONGEST_LIST: usize = 600;

        let known = add_type::groups_of(&self.session.client, new_type, &handover.inventory).await?;
        explain(&match known.as_slice() {
            [] => format!("Which groups does it join? {} has none yet.", handover.inventory),
            known => format!(
                "Which groups does it join? There are: {}",
                clipped(&known.join(", "), LONGEST_LIST)
            ),
        });

        loop {
            handover.groups = ask("Groups, with commas between", "", parse_groups).await?;
            let missing = handover.missing_groups(&known);
            if missing.is_empty() {
                return Ok(());
            }
            if confirm(
                &format!("Create {} at the first hand-over?", joined(missing, ", ")),
                true,
            )
            .await?
            {
                handover.create_groups = true;
                return Ok(());
            }
        }
    }

    /// Returns the hand-over if the config would load with it.
    fn check_with(&self, new_type: &NewType, handover: NewHandover) -> Result<NewHandover> {
        let trial = NewType {
            handover: Some(handover.clone()),
            ..new_type.clone()
        };
        add_type::check(&self.session.home, &trial).map(|()| handover)
    }
}

fn required(answer: &str) -> Result<String> {
    if answer.is_empty() {
        return Err(Problem::invalid("this needs an answer"));
    }
    Ok(answer.into())
}

fn optional<T: std::str::FromStr<Err = Problem>>(answer: &str) -> Result<Option<T>> {
    (!answer.is_empty()).then(|| answer.parse()).transpose()
}
