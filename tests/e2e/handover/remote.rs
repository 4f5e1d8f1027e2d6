//! What an operator may choose for a machine from over the network.

use super::*;
use crate::team::shared::{API, Api};

#[test]
fn variables_groups_and_adoptions_need_the_types_leave() {
    let allowed = "allow_vars = [\"*\"]\nallow_groups = [\"rack*\"]\nallow_adopt = [\"old-*\"]\n";
    let (awx, rig) = with_group_web(&format!(
        "{TO_WEB}[types.open]\ntemplate = \"Provision Linux\"\n{allowed}{TO_WEB}{API}"
    ));
    for group in ["rack7", "bastions"] {
        awx.add_group(PRODUCTION, group);
    }
    for host in ["old-1", "db01"] {
        awx.add_host(PRODUCTION, Host::new(host));
    }
    let jump = Api::of(&rig).jump_host(&rig.token(&["ada", "--role", "operator"]));
    let id = rig.call("RHEL", 1);
    let approve = |flags: &str| jump.run_line(&format!("approve {id} {flags}"));

    for (flags, key) in [
        ("--var rack=r7", "allow_vars"),
        ("--group rack7", "allow_groups"),
        ("--without-group web", "allow_groups"),
        ("--name old-1 --adopt", "allow_adopt"),
        ("--type open --var ansible_ssh_common_args=x", "allow_vars"),
        ("--type open --group bastions", "allow_groups"),
        ("--type open --name db01 --adopt", "allow_adopt"),
    ] {
        approve(flags).expect(1, key);
    }
    assert!(awx.launches().is_empty());

    approve("--type open --var rack=r7 --group rack7 --name OLD-1 --adopt --wait").expect(0, "now old-1");
    assert_eq!(awx.members(PRODUCTION, "rack7"), ["old-1"]);
    jump.run(&["show", &id]).expect(0, "rack = r7 (by ada)");
}
