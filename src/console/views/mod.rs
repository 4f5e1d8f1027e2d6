//! The registry of views. Each view is one file in this folder and one line below.
//!
//! The tabs, their digit keys, the help, the key reference and the snapshot tests all follow from it.

use super::event::Id;
use super::keys::Key;
use super::list::{AnyList, List};
use super::view::ViewInfo;

/// Declares each view's module, and lists the views in `TABS` and `NESTED`.
///
/// `cargo fmt` does not find modules that a macro declares, so run `cargo fmt -- src/console/views/*.rs`.
macro_rules! register_views {
    (
        tabs: [$($key:literal $tab_module:ident::$tab:ident $about:literal,)*]
        nested: [$($nested_module:ident::$nested:ident,)*]
    ) => {
        $(pub mod $tab_module;)*
        $(pub mod $nested_module;)*

        pub const TABS: &[Tab] = &[$(Tab {
            info: ViewInfo::of::<$tab_module::$tab>(),
            about: $about,
            new_list: |id| List::boxed(id, <$tab_module::$tab>::default()),
        }),*];
        pub const TAB_KEYS: &[Key] = &[$(Key::Char($key)),*];
        const NESTED: &[ViewInfo] = &[$(ViewInfo::of::<$nested_module::$nested>()),*];
    };
}

register_views! {
    // In the order of an operator's day. A view keeps its digit wherever it stands.
    tabs: [
        '0' now::Now "What waits, failed, is overdue or is down",
        '1' callbacks::Callbacks "Every machine that has called in",
        '8' expected::Expected "Lists of expected machines, such as an order",
        '2' jobs::Jobs "Jobs of every backend, whoever started them",
        '7' templates::Templates "Templates and workflows to launch",
        '3' inventories::Inventories "Inventories, with their hosts and groups",
        '5' cleanup::Cleanup "Temporary hosts to purge, sweep or keep",
        '6' audit::Audit "Who did what, and past outages",
        '4' types::Types "Server types and their health",
    ]
    // Views with no tab, which a command opens with `App::open_view`.
    nested: [
        hosts::Hosts,
        found::Found,
        report::ShiftReport,
        groups::Groups,
        refusals::Refusals,
        replicas::Replicas,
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
    /// For the palette.
    pub about: &'static str,
    pub new_list: fn(Id) -> Box<dyn AnyList>,
}

pub fn all() -> impl Iterator<Item = ViewInfo> {
    TABS.iter().map(|tab| tab.info).chain(NESTED.iter().copied())
}

/// What most views need.
mod prelude {
    pub use crate::console::app::App;
    pub use crate::console::commands::CommandResult;
    pub use crate::console::fetch::{FetchOptions, Query, Refresh, WholeRefresh};
    pub use crate::console::focus::Focus;
    pub use crate::console::keys::{Binding, Command, CustomCommand, Group, Key};
    pub use crate::console::style::{Fact, Text, Tone, advice, fact, or_dash, plain};
    pub use crate::console::table::{Column, SortKey};
    pub use crate::console::time::DisplayClock;
    pub use crate::console::view::View;
    pub use crate::protocol::Revisions;
}
