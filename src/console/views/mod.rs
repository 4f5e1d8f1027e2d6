//! The registry of views. Each view is one file in this folder and one line below.
//!
//! The tabs, their digit keys, the help, the key reference and the snapshot tests all follow from it.

use super::event::Id;
use super::list::{AnyList, List};
use super::view::ViewInfo;

/// Declares each view's module, and lists the views in `TABS` and `NESTED`.
///
/// `cargo fmt` does not find modules that a macro declares, so run `cargo fmt -- src/console/views/*.rs`.
macro_rules! register_views {
    (
        tabs: [$($tab_module:ident::$tab:ident,)*]
        nested: [$($nested_module:ident::$nested:ident,)*]
    ) => {
        $(pub mod $tab_module;)*
        $(pub mod $nested_module;)*

        pub const TABS: &[Tab] = &[$(Tab {
            info: ViewInfo::of::<$tab_module::$tab>(),
            new_list: |id| List::boxed(id, $tab_module::$tab),
        }),*];
        const NESTED: &[ViewInfo] = &[$(ViewInfo::of::<$nested_module::$nested>()),*];
    };
}

register_views! {
    // Unit structs. The first has the key 1, and so on. Add a new one at the end, so that no key changes.
    tabs: [
        callbacks::Callbacks,
        jobs::Jobs,
        inventories::Inventories,
        types::Types,
        cleanup::Cleanup,
        audit::Audit,
        templates::Templates,
        expected::Expected,
    ]
    // Views with no tab, which a command opens with `App::open_view`. They may have fields.
    nested: [
        hosts::Hosts,
        groups::Groups,
        refusals::Refusals,
        nodes::Nodes,
        results::Results,
        job_details::JobDetails,
        expected_rows::ExpectedRows,
        rules::Rules,
        rule_tests::RuleTests,
    ]
}

pub struct Tab {
    pub info: ViewInfo,
    pub new_list: fn(Id) -> Box<dyn AnyList>,
}

pub fn all() -> impl Iterator<Item = ViewInfo> {
    TABS.iter().map(|tab| tab.info).chain(NESTED.iter().copied())
}

/// What most views need.
mod prelude {
    pub use crate::console::app::App;
    pub use crate::console::commands::CommandResult;
    pub use crate::console::fetch::{FetchOptions, Query, Refresh};
    pub use crate::console::focus::Focus;
    pub use crate::console::keys::{Binding, Command, CustomCommand, Group, Key};
    pub use crate::console::style::{Fact, Text, Tone, advice, fact, or_dash, plain};
    pub use crate::console::table::{Column, SortKey};
    pub use crate::console::time::DisplayClock;
    pub use crate::console::view::View;
    pub use crate::protocol::Revisions;
}
