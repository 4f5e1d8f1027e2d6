//! Planted secrets, and a search for them in everything that hostgate writes, prints or starts.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::json;

use super::shared::{API, Api, Webhook, claims, files_under, text};
use crate::support::awx::{FakeAwx, Host, PROVISIONING};
use crate::support::site::{Site, send};
use crate::support::{assert_contains, wait_until};

/// Prints what a job can see of its own, its supervisor's and the engine's arguments, and its environment.
const PRYING: &str = r#"
[types.pry]
command = ["sh", "-c", "env; cat /proc/$$/cmdline /proc/$PPID/cmdline /proc/$(($(ps -o ppid= -p $PPID)))/cmdline; exit 1"]
"#;

#[test]
fn planted_secrets_reach_no_file_log_argument_output_or_webhook() {
    let (awx, hook) = (FakeAwx::start(), Webhook::start());
    let mut site = Site::on_awx(&awx, &format!("{PRYING}{API}"));
    hook.connect(&site, "batch = \"0s\"");
    // They come from the environment, so that no file may hold them.
    for (file, variable) in [("awx-token", "PLANTED_AWX"), ("webhook-url", "PLANTED_HOOK")] {
        site.env.insert(variable.into(), site.read(file));
        site.edit_config(&format!("file:{file}"), &format!("env:{variable}"));
        std::fs::remove_file(site.path(file)).unwrap();
    }
    let variables = json!({"ansible_password": "planted-host-password"});
    awx.add_host(PROVISIONING, Host::new("web9").with_variables(variables));
    hook.answer(500);
    let server = site.serve();
    let (rack, admin) = (site.token(&["rack"]), site.token(&["ada", "--role", "admin"]));
    let api = Api::of(&site);
    let jump = api.jump_host(&admin);
    let adopting = jump.run_with_input(
        &["token", "create", "old", "--from-stdin", "--json"],
        "planted-adopted\n",
    );
    let mut seen = vec![format!("{:?}", adopting.expect(0, "old"))];

    let (on_awx, local) = (server.call(&rack, "RHEL", 1), server.call("planted-adopted", "pry", 2));
    let post = |path: &str| server.post_from("127.0.0.1", path);
    for request in [
        post("/v1/callbacks")
            .bearer_auth("planted-wrong")
            .json(&claims("RHEL", 3)),
        post("/v1/callbacks")
            .basic_auth("old", Some("planted-adopted"))
            .json(&claims("RHEL", 4)),
        post("/v1/callbacks")
            .bearer_auth(&rack)
            .json(&json!({"server_type": "RHEL", "password": "planted-extra"})),
        post("/v1/callbacks")
            .bearer_auth(&rack)
            .body("{\"host_config_key\": planted-unquoted}"),
        post(&format!("/v1/phone-home?token={rack}&type=RHEL")),
        post(&format!("/mistyped/{rack}?token={rack}")),
        post("/api/v2/job_templates/8/callback/").body(format!("host_config_key={rack}")),
        api.get("/metrics").bearer_auth(&admin),
        api.get("/metrics").bearer_auth("planted-wrong"),
    ] {
        seen.push(send(request).1.to_string());
    }
    jump.run(&["approve", &on_awx, &local, "--wait"]).expect(1, "failed");
    site.run(&["logs", &local]).expect(0, "HOSTGATE_HOST=");
    wait_until("the webhook's fault is an alert", || {
        site.json(&["status"])["alerts"] != json!([])
    });
    // Error messages are where secrets tend to slip out.
    let (old_token, posts) = (awx.token(), hook.wait_for_posts(1));
    for is_broken in [false, true] {
        if is_broken {
            awx.revoke_tokens();
        }
        let commands = "status,doctor,types,callbacks --all,callbacks --refused,show 1,show 2,jobs,logs 1,logs 2,\
                        audit,token list,inventories,hosts awx:2,find web9,purge";
        for command in commands.split(',') {
            seen.push(format!("{:?}", site.run(&command.split(' ').collect::<Vec<_>>())));
            seen.push(format!(
                "{:?}",
                jump.run(&command.split(' ').chain(["--json"]).collect::<Vec<_>>())
            ));
        }
    }
    site.run(&["backup", "copy.db"]).expect(0, "");
    assert_contains(text(&posts[0]["text"]), "failed");
    seen.push(json!(posts).to_string());
    seen.extend(awx.requests().into_iter().map(|request| request.target + &request.body));
    let files = [files_under(site.root()), files_under(jump.root())].concat();
    assert!(files.contains(&site.path("state/hostgate.db-wal")) && files.contains(&site.path("serve.log")));
    for file in files {
        seen.push(format!(
            "{file:?}: {}",
            String::from_utf8_lossy(&std::fs::read(&file).unwrap_or_default())
        ));
    }

    for secret in [
        "planted-",
        &old_token,
        &rack,
        &admin,
        &BASE64_STANDARD.encode("old:planted-adopted"),
    ] {
        let leak = seen.iter().find(|place| place.contains(secret));
        assert!(leak.is_none(), "{secret} is in {:.3000}", leak.unwrap());
    }
}
