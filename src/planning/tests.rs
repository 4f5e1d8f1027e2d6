//! The rules of planning, on plain values.

use std::num::NonZeroU16;
use std::time::Duration;

use serde_json::json;

use super::{ServerType, Types};
use crate::domain::Code;
use crate::domain::callback::{self, Callback, Source};
use crate::domain::connection::{Connection, Logins};
use crate::domain::host::InventoryRef;
use crate::domain::plan::{Action, JobSpec};
use crate::domain::provision::ProvisionSpec;
use crate::domain::variables::Variables;

fn playbook_type(name: &str) -> ServerType {
    let action = Action::Playbook {
        path: "site.yml".into(),
        directory: ".".into(),
        allow_localhost: false,
    };
    let job_spec = JobSpec {
        action,
        inventory: Some(InventoryRef::local()),
        extra_vars: Variables::new(),
        timeout: Duration::from_secs(60),
        controller: None,
        connection: Connection::default(),
        logins: Logins::default(),
    };

    ServerType::new(name, job_spec)
}

fn salt_type(name: &str, patterns: &[&str]) -> ServerType {
    let mut server_type = playbook_type(name);
    server_type.job_spec.action = Action::SaltStates { states: Vec::new() };
    server_type.patterns = patterns.iter().map(ToString::to_string).collect();
    server_type
}

fn call() -> Callback {
    callback::tests::sample(1, "52:54:00:ab:cd:ef", "192.0.2.10")
}

fn minion(id: &str) -> Callback {
    Callback {
        source: Source::Salt,
        host_name: id.into(),
        ..call()
    }
}

/// A `provision` request for 192.0.2.20, after `change` has been made to it.
fn provision(change: impl FnOnce(&mut ProvisionSpec)) -> Callback {
    let mut spec = ProvisionSpec::new("web".into(), "192.0.2.20".parse().unwrap());
    change(&mut spec);

    Callback {
        source: Source::Provision,
        provision_spec: Some(spec),
        ..call()
    }
}

#[test]
fn a_type_is_found_by_any_of_its_names_in_any_letter_case() {
    let mut rhel = playbook_type("RHEL");
    rhel.aliases.push("Rocky".into());
    let types = Types::from(vec![playbook_type("Debian"), rhel]);

    assert_eq!(types.canonical(" rocky "), "RHEL");
    assert_eq!(types.canonical("AIX"), "AIX");

    let problem = types.require("Debain").unwrap_err();
    assert_eq!(problem.code, Code::UnknownType);
    assert!(problem.message.ends_with("did you mean Debian?"), "{problem}");
}

#[test]
fn a_minion_gets_the_type_with_the_longest_pattern_and_the_earlier_of_two_equal_ones() {
    let types = Types::from(vec![
        salt_type("any", &["*"]),
        salt_type("web", &["web*"]),
        salt_type("also web", &["we?*"]),
        salt_type("canary", &["w*", "web9*"]),
    ]);
    let proposed = |id| types.proposed(&minion(id)).unwrap().name.as_str();

    assert_eq!(proposed("db1"), "any");
    assert_eq!(proposed("web1"), "web");
    assert_eq!(proposed("web9"), "canary");
}

#[test]
fn a_type_plans_only_for_machines_that_come_its_way() {
    assert!(playbook_type("web").plan_for(&call(), None).is_ok());
    assert!(playbook_type("web").plan_for(&minion("web1"), None).is_err());
    assert!(salt_type("web", &[]).plan_for(&minion("web1"), None).is_ok());
    assert!(salt_type("web", &[]).plan_for(&call(), None).is_err());
}

#[test]
fn ansibles_connection_variables_move_into_the_connection() {
    let mut web = playbook_type("web");
    web.job_spec.connection.port = NonZeroU16::new(2222);
    let variables = json!({"ansible_port": 22, "ansible_user": "second", "ansible_ssh_user": "first", "role": "web"});
    web.job_spec.extra_vars = variables.as_object().unwrap().clone();

    let job_spec = web.plan_for(&call(), None).unwrap().job_spec;

    assert_eq!(job_spec.connection.port, NonZeroU16::new(2222));
    assert_eq!(job_spec.connection.user.as_deref(), Some("first"));
    assert_eq!(json!(job_spec.extra_vars), json!({"role": "web"}));
}

#[test]
fn a_request_from_over_the_network_sets_only_what_its_type_allows() {
    let mut web = playbook_type("web");
    web.remote_limits.variables.push("role".parse().unwrap());
    let plan = |remote, variable: &str| {
        web.plan_for(
            &provision(|spec| {
                spec.remote = remote;
                spec.variables.insert(variable.parse().unwrap(), "x".into());
            }),
            None,
        )
    };

    assert_eq!(plan(true, "role").unwrap().address.as_deref(), Some("192.0.2.20"));
    assert_eq!(plan(true, "repo").unwrap_err().code, Code::NotAllowedByType);
    assert!(plan(false, "repo").is_ok());

    let as_root = provision(|spec| {
        spec.remote = true;
        spec.connection.user = "root".parse().ok();
    });
    assert_eq!(web.plan_for(&as_root, None).unwrap_err().code, Code::NotAllowedByType);
}
