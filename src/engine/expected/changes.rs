//! An admin imports a list, removes one, or awaits one of its machines again.

use std::collections::HashMap;

use super::Expected;
use super::update::{match_open_callbacks, replace_rows};
use crate::config::Config;
use crate::domain::audit::AuditAction;
use crate::domain::callback::State;
use crate::domain::expected::csv_file::NumberedMachine;
use crate::domain::expected::{
    ExpectedList, ExpectedMachine, ExpectedRow, Field, ListName, ListSource, MAX_ROWS, Mistakes, too_many_rows,
};
use crate::domain::text::{clipped, nearest, printable, quoted};
use crate::domain::{Code, Problem, ProblemKind, Result};
use crate::engine::callbacks::recorded_reason;
use crate::engine::matching;
use crate::files;
use crate::protocol::{ImportExpected, ListChange, ListedMachine, RemoveExpected, ResetExpected};
use crate::store::Db;

const MAX_LISTS: usize = 1000;
const MAX_FILE_NAME_LENGTH: usize = 200;

impl Expected {
    pub async fn import(&self, by: String, request: ImportExpected) -> Result<ListChange> {
        let ImportExpected {
            list,
            file,
            server_type,
            rows,
            reason,
        } = request;
        let config = self.config.get();
        refuse_list_of_source(&config, &list)?;

        let name = list.clone();
        let known = self.store.read(move |db| db.expected_list(&name)).await?;
        let server_type = server_type.or(known.and_then(|known| known.server_type));
        let list_type = server_type.clone();
        let machines = files::blocking(move || checked_rows(&config, rows, list_type.as_deref())).await?;
        let file = printable(&clipped(&file, MAX_FILE_NAME_LENGTH)).into_owned();

        self.change(move |db| {
            if db.expected_list(&list)?.is_none() && db.expected_lists()?.len() >= MAX_LISTS {
                let message = format!(
                    "there are {MAX_LISTS} lists, which is the limit; drop one with `hostgate expected remove`"
                );
                return Err(Problem::refused(message));
            }

            let list = ExpectedList {
                read_at: Some(db.now()),
                server_type,
                ..ExpectedList::new(list, ListSource::Csv, file)
            };
            let change = replace_rows(db, &list, machines)?;
            let entry = format!("{change} from {}: {}", list.origin, recorded_reason(reason.as_deref()));
            db.audit(&by, AuditAction::ImportList, &list.name, &entry)?;
            Ok(change)
        })
        .await
    }

    pub async fn remove(&self, by: String, RemoveExpected { list, reason }: RemoveExpected) -> Result<ListChange> {
        refuse_list_of_source(&self.config.get(), &list)?;

        self.change(move |db| {
            require_list(db, &list)?;
            let removed: u64 = db.expected_counts(&list)?.values().sum();
            let unsent = match db.count_write_backs(&list)? {
                0 => String::new(),
                count => format!(", and {count} write-backs that NetBox had not accepted"),
            };

            db.drop_expected_list(&list)?;
            match_open_callbacks(db)?;
            let entry = format!("{removed} rows{unsent}: {}", recorded_reason(reason.as_deref()));
            db.audit(&by, AuditAction::RemoveList, &list, &entry)?;
            Ok(ListChange {
                removed,
                ..ListChange::none(list)
            })
        })
        .await
    }

    pub async fn reset(
        &self,
        by: String,
        ResetExpected { list, name, reason }: ResetExpected,
    ) -> Result<ListedMachine> {
        self.change(move |db| {
            let row = find_row(db, &list, &name)?;
            require_resettable(db, &row)?;
            db.audit(
                &by,
                AuditAction::ResetRow,
                &row.label(),
                &recorded_reason(reason.as_deref()),
            )?;

            matching::free_row(db, row)?;
            match_open_callbacks(db)?;
            find_row(db, &list, &name).map(Into::into)
        })
        .await
    }

    /// Saves a change to the lists, and has the rules look at the callbacks that it matched.
    pub(super) async fn change<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Db) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let save = move |db: &Db| {
            let had_lists = db.has_expected_lists()?;
            Ok((work(db)?, had_lists != db.has_expected_lists()?))
        };
        let (result, was_first_or_last_list) = self.store.write(save).await?;

        // A callback is called unexpected only while there are lists.
        if was_first_or_last_list {
            self.revisions.all_rows_changed();
        }
        self.signals.deferred_decision.notify_one();
        Ok(result)
    }
}

fn refuse_list_of_source(config: &Config, list: &ListName) -> Result<()> {
    let Some(source) = config.expected.get(list) else {
        return Ok(());
    };

    Err(Problem::refused(format!(
        "list {list} is kept in step with {}; change it there, or first remove [expected.{list}] from the config",
        source.origin()
    )))
}

pub(super) fn require_list(db: &Db, name: &ListName) -> Result<()> {
    if db.expected_list(name)?.is_some() {
        return Ok(());
    }

    let lists = db.expected_lists()?;
    let hint = match nearest(name, lists.iter().map(|list| &*list.name)) {
        Some(known) => format!("did you mean {known}?"),
        None => "`hostgate expected lists` shows the lists".into(),
    };
    Err(Problem::not_found(format!("there is no list {name}; {hint}")))
}

/// Gives the machine the list's type if it has none, and checks it against the config.
pub(super) fn check_machine(config: &Config, machine: &mut ExpectedMachine, list_type: Option<&str>) -> Result<()> {
    if machine.server_type.is_none() {
        machine.server_type = list_type.map(str::to_owned);
    }
    machine.check(&config.cleanup.prefix)?;
    config.types.check_row(machine)
}

fn checked_rows(
    config: &Config,
    mut rows: Vec<NumberedMachine>,
    list_type: Option<&str>,
) -> Result<Vec<ExpectedMachine>> {
    if rows.len() > MAX_ROWS {
        return Err(too_many_rows("the file"));
    }
    if let Some(name) = list_type {
        config.types.require(name)?;
    }

    let mut mistakes = Mistakes::default();
    let mut first_lines = HashMap::new();
    for (line, machine) in &mut rows {
        if let Err(problem) = check_machine(config, machine, list_type) {
            // A vendor's Type column usually holds the model.
            let advice = if problem.code == Code::UnknownType {
                "; or leave that column out with --column type="
            } else {
                ""
            };
            mistakes.add(*line, format!("{problem}{advice}"));
        }

        let identifiers = machine
            .identifiers()
            .into_iter()
            .map(|found| (found.kind.label(), found.value));
        let name = machine.name.as_ref().map(|name| ("name", name.to_lowercase()));
        let mut shared = None;
        for (what, value) in identifiers.chain(name) {
            let first = *first_lines
                .entry(format!("{what}{value}").into_boxed_str())
                .or_insert(*line);
            shared = shared.or((first != *line).then_some((what, first)));
        }
        if let Some((what, first)) = shared {
            mistakes.add(
                *line,
                format!("it has the same {what} as line {first}; correct or remove one of them"),
            );
        }
    }

    mistakes.finish()?;
    Ok(rows.into_iter().map(|(_, machine)| machine).collect())
}

/// By its name, or else by any of its identifiers.
fn find_row(db: &Db, list: &ListName, name: &str) -> Result<ExpectedRow> {
    require_list(db, list)?;

    let mut as_identifier = ExpectedMachine::default();
    for field in Field::identifying() {
        // The text is tried as each of them, and can be only some.
        let _ = as_identifier.set(&field, name);
    }
    let candidates = [db.rows_named(name.trim())?, db.rows_with(&as_identifier.identifiers())?].concat();

    let of_list = candidates.into_iter().filter(|row| row.list == *list);
    of_list.min_by_key(|row| !row.is_spent).ok_or_else(|| {
        Problem::not_found(format!(
            "list {list} has no row {}; see `hostgate expected --list {list}`",
            quoted(name)
        ))
    })
}

fn require_resettable(db: &Db, row: &ExpectedRow) -> Result<()> {
    let refuse = |why: String| Err(Problem::refused(format!("row {} {why}", row.label())).with_code(Code::WrongState));
    let Some(id) = row.spent_by() else {
        return refuse("is not spent, so its machine is still awaited".into());
    };

    let state = match db.callback(id) {
        // Retention has dropped it.
        Err(problem) if problem.kind == ProblemKind::NotFound => return Ok(()),
        found => found?.state,
    };
    match state {
        State::Done => Ok(()),
        state if state.is_open() => refuse(format!(
            "is in use by callback {id}, which is {state}; wait for it, or cancel it"
        )),
        state => refuse(format!(
            "is held by callback {id}, which is {state}; free it with `hostgate release {id}`"
        )),
    }
}
