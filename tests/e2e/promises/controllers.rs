//! Controllers as sites really have them: nested groups, AAP's gateway, and proxies.

use std::time::Duration;

use serde_json::{Value, json};

use crate::support::awx::{FakeAwx, Fault, Host, Options, PRODUCTION};
use crate::support::rig::{LAUNCH, Rig, row, text};
use crate::support::site::Site;
use crate::support::{assert_contains, column};
use crate::team::shared::{at_once, rows};

fn behind_gateway() -> FakeAwx {
    FakeAwx::start_with(Options {
        gateway: true,
        ..Options::default()
    })
}

fn groups(hosts: &Value, name: &str) -> Vec<String> {
    rows(&row(hosts, "name", name)["groups"])
        .iter()
        .map(|group| text(group).to_owned())
        .collect()
}

#[test]
fn find_and_hosts_give_the_same_groups_with_their_parents() {
    let awx = FakeAwx::start();
    let site = Site::on_awx(&awx, "");
    awx.add_host(PRODUCTION, Host::new("app01").in_group("web"));
    // A host's own row names five groups at most.
    awx.add_host(
        PRODUCTION,
        (1..=7).fold(Host::new("app02"), |host, number| host.in_group(&format!("g{number}"))),
    );
    for (parent, child) in [("linux", "web"), ("servers", "linux"), ("servers", "web")] {
        awx.nest_group(PRODUCTION, parent, child);
    }

    let (listed, found) = (site.json(&["hosts", "Production"]), site.json(&["find", "app0"]));
    assert_eq!(groups(&listed, "app01"), ["linux", "servers", "web"]);
    assert_eq!(groups(&listed, "app02").len(), 7);
    for name in ["app01", "app02"] {
        assert_eq!(groups(&found, name), groups(&listed, name));
    }
    assert_eq!(
        column(
            &site.json(&["hosts", "Production", "--filter", "group:servers"]),
            "name"
        ),
        ["app01"]
    );
}

#[test]
fn a_403_is_shown_in_the_controllers_own_words() {
    let refusals = [
        (
            "/hosts/",
            "detail",
            "You have already reached the maximum number of 50 hosts allowed for your organization.",
        ),
        ("/hosts/", "details", "The token has the read scope only."),
        (LAUNCH, "details", "License is missing."),
    ];
    at_once(refusals, |(route, key, words)| {
        let awx = behind_gateway();
        let rig = Rig::new(Site::on_awx(&awx, ""));
        awx.fault("POST", route, Fault::Json(403, json!({key: words})));
        let failed = rig.ends(&rig.start("RHEL", 1), "failed", words);
        assert!(!text(&failed["reason"]).contains("details"), "{failed:#}");
    });
}

#[test]
fn a_403_on_a_delete_is_shown_in_the_controllers_own_words() {
    let awx = behind_gateway();
    let rig = Rig::new(Site::on_awx(&awx, ""));
    awx.fault(
        "DELETE",
        "",
        Fault::Json(403, json!({"details": "The token has the read scope only."})),
    );
    rig.wait_for(&rig.start("RHEL", 1), "reason", "read scope");
}

#[test]
fn a_token_that_may_only_read_is_named_as_a_cause() {
    let (awx, rig) = Rig::on_awx("");
    awx.configure(|settings| settings.write_scope = false);
    rig.run(&["doctor"]).expect(1, "scope");
    rig.provision("RHEL", 1).1.expect(1, "scope");
}

#[test]
fn login_takes_an_address_from_the_controllers_web_pages() {
    let pages = [
        (true, "/execution/jobs"),
        (true, "/execution/jobs/playbook/7/output?page=1"),
        (true, "/overview"),
        (true, "/access/users"),
        (false, "/#/jobs/playbook/7/output"),
    ];
    for (gateway, page) in pages {
        let (awx, site) = (
            FakeAwx::start_with(Options {
                gateway,
                ..Options::default()
            }),
            Site::new(""),
        );
        site.write("awx-token", &awx.token());
        site.run(&["login", &format!("{}{page}", awx.url()), "--secret", "file:awx-token"])
            .expect(0, "logged in");
        assert_contains(&site.read("config.toml"), &format!("url = \"{}\"", awx.url()));
        site.run(&["inventories"]).expect(0, "Production");
    }
}

#[test]
fn a_proxy_that_is_down_is_named_without_its_password() {
    // It keeps a port on which nothing listens.
    let proxy = FakeAwx::start();
    proxy.go_down();
    let address = proxy.url().replace("http://", "");
    for variable in ["HTTPS_PROXY", "https_proxy", "ALL_PROXY"] {
        let mut site = Site::new("[awx]\nurl = \"https://aap.invalid\"\ntoken = \"file:awx-token\"");
        site.write("awx-token", "unused");
        site.env
            .insert(variable.into(), format!("http://ada:planted-password@{address}"));
        let ran = site.run(&["inventories"]).expect(1, "proxy").expect(1, &address);
        assert!(!ran.err.contains("planted-password"), "{ran:#?}");
    }
}

fn warnings(site: &Site) -> Value {
    rows(&site.json(&["doctor"]))
        .iter()
        .filter(|finding| finding["status"] == "warning")
        .cloned()
        .collect()
}

#[test]
fn behind_the_gateway_doctor_warns_of_managed_nodes_and_of_a_token_that_ends_soon() {
    let awx = behind_gateway();
    let site = Site::on_awx(&awx, "");
    awx.configure(|settings| settings.tokens_end_in = Duration::from_hours(45 * 24));
    let advice = warnings(&site);
    assert_contains(text(&row(&advice, "check", "subscription")["message"]), "managed node");
    assert!(!column(&advice, "check").contains(&"token".into()), "{advice:#}");

    awx.configure(|settings| settings.tokens_end_in = Duration::from_hours(20 * 24));
    assert!(column(&warnings(&site), "check").contains(&"token".into()));
}

#[test]
fn doctor_does_not_speak_of_a_subscription_to_awx() {
    let awx = FakeAwx::start();
    assert!(!column(&warnings(&Site::on_awx(&awx, "")), "check").contains(&"subscription".into()));
}
