//! Lists every binding with the screens that it works on, for `hostgate keys` and for hints.

use super::{Binding, Group, Key, KeyContext, Keymap, table};
use crate::domain::access::Role;
use crate::domain::text::joined;

const INTRODUCTION: &str = "# Keys\n\n`hostgate keys` prints this page from the console's key table. In the console, \
                            `?` shows the keys of the screen that you are on. An action that has a name can be given \
                            [another key](console.md#keys-colours-and-the-mouse).\n";

struct Entry {
    binding: &'static Binding,
    screens: String,
}

fn entries() -> Vec<Entry> {
    let mut entries = Vec::new();
    for binding in table::OPTIONAL {
        let contexts = KeyContext::all().filter(|context| context.commands.contains(&binding.command));
        let screens = joined(contexts.map(|context| context.name), ", ");
        entries.push(Entry { binding, screens });
    }

    let mut add_all = |bindings: &'static [Binding], screens: &str| {
        for binding in bindings {
            let screens = screens.to_owned();
            entries.push(Entry { binding, screens });
        }
    };
    for context in KeyContext::all() {
        add_all(context.own_keys, context.name);
    }
    add_all(table::IN_LISTS, "lists");
    add_all(table::OUTSIDE_DIALOGS, "anywhere");
    add_all(table::MOTIONS, "anywhere");

    entries
}

/// The hint for an action's key that was pressed on a screen where it does nothing.
pub fn where_it_works(keymap: &Keymap, key: Key) -> Option<String> {
    let is_action_of_key =
        |entry: &Entry| entry.binding.needs > Role::Viewer && keymap.keys_of(entry.binding).contains(&key);
    let screens = joined(
        entries()
            .into_iter()
            .filter(is_action_of_key)
            .map(|entry| entry.screens),
        ", ",
    );
    (!screens.is_empty()).then(|| format!("{} works in {screens}", key.name()))
}

/// The key reference, in Markdown.
pub fn reference() -> String {
    let entries = entries();
    let mut page = INTRODUCTION.to_owned();

    for group in Group::ORDER {
        page += &format!("\n## {group}\n\n| Keys | Name | Does | Where | Least role |\n|---|---|---|---|---|\n");
        for Entry { binding, screens } in entries.iter().filter(|entry| entry.binding.group == group) {
            let keys = joined(
                Keymap::default()
                    .key_names(binding)
                    .split(' ')
                    .map(|name| format!("`{name}`")),
                " ",
            );
            let name = binding
                .command
                .name()
                .map(|name| format!("`{name}`"))
                .unwrap_or_default();
            page += &format!(
                "| {keys} | {name} | {} | {screens} | {} |\n",
                binding.help, binding.needs
            );
        }
    }
    page
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_key_reference_is_the_one_that_the_table_gives() {
        assert_eq!(
            include_str!("../../../docs/keys.md"),
            reference(),
            "run `cargo run -- keys > docs/keys.md`"
        );
    }
}
