//! Each way of calling reaches the same queue, whatever the path's spelling and the transport.

use reqwest::Method;
use serde_json::json;

use super::*;

const PASSWORD: &str = "a%b#c;d: é";
const KEY: &str = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIB+/";

/// The requests of `awx.awx.job_launch` with a user name and password. Returns the job's id.
fn launch_as_the_collection(gate: &Gate, api: &str, end: &str) -> String {
    let login = gate
        .server
        .post_from(IP, &format!("{api}/tokens{end}"))
        .basic_auth("provisioner", Some(PASSWORD));
    let (status, made) = send(login.json(&json!({"description": "", "application": null, "scope": "write"})));
    assert_eq!(status, 201, "{made}");
    let token = made["token"].as_str().unwrap();

    let (_, found) = send(
        gate.get(&format!("{api}/job_templates{end}?name=Provision+Servers"))
            .bearer_auth(token),
    );
    assert_eq!(found["count"], 1);
    assert_fields(
        &found["results"][0],
        json!({"name": "Provision Servers", "ask_variables_on_launch": true}),
    );
    let link = found["results"][0]["related"]["launch"].as_str().unwrap();
    assert_eq!(link, format!("{api}/job_templates/1/launch/"));

    let launch = gate
        .server
        .post_from(IP, &format!("{}{end}", link.trim_end_matches('/')))
        .bearer_auth(token);
    let (status, job) = send(launch.json(&json!({"extra_vars": clean()})));
    assert_eq!((status, &job["status"]), (201, &json!("pending")), "{job}");

    let logout = client_at(IP).request(
        Method::DELETE,
        format!("{}{api}/tokens/{}{end}", gate.server.url, made["id"]),
    );
    assert_eq!(send(logout.basic_auth("provisioner", Some(PASSWORD))).0, 204);
    job["id"].to_string()
}

fn every_dialect_gives_the_same_claims(gate: &Gate) {
    gate.adopt("provisioner", PASSWORD);
    let post = |path: String| gate.server.post_from(IP, &path);
    let [native, phone, stock] = ["native", "phone", "stock"].map(|name| gate.site.token(&[name]));
    for end in ["/", ""] {
        assert_eq!(
            send(post(format!("/v1/callbacks{end}")).bearer_auth(&native).json(&clean())).0,
            202
        );
        let phone_home = post(format!("/v1/phone-home{end}?type=RHEL&mac={MAC}")).basic_auth("any", Some(&phone));
        assert_eq!(send(phone_home.body("hostname=web01")).0, 202);
        for api in ["/api/v2", "/api/controller/v2", "/awx/api/v2"] {
            launch_as_the_collection(gate, api, end);
            let body = json!({"host_config_key": stock, "extra_vars": clean().to_string()});
            assert_eq!(
                send(post(format!("{api}/job_templates/7/callback{end}")).json(&body)).0,
                201
            );
        }
    }
    let records = gate.records();
    assert_eq!(
        column(&json!(records), "source"),
        ["callback", "phone-home", "awx-launch", "awx-callback"]
    );
    assert_eq!(column(&json!(records), "calls"), ["2", "2", "6", "6"]);
    for record in records {
        assert_fields(
            &record,
            json!({"server_type": "RHEL", "ip": IP, "mac": MAC, "host_name": "prov_00155d0b0c0f"}),
        );
    }
}

#[test]
fn every_dialect_works_over_http_under_any_prefix_with_or_without_a_final_slash() {
    every_dialect_gives_the_same_claims(&Gate::open());
}

#[test]
fn every_dialect_works_with_a_generated_certificate() {
    let gate = Gate::with_listener("tls = true");
    assert!(gate.server.url.starts_with("https://"));
    every_dialect_gives_the_same_claims(&gate);
}

#[test]
fn every_dialect_works_with_the_sites_own_certificate() {
    let site = Site::without_config();
    site.configure(&format!("{}\n{TYPES}", own_certificate(&site)));
    let gate = Gate::on(site);
    assert!(gate.server.url.starts_with("https://"));
    every_dialect_gives_the_same_claims(&gate);
}

#[test]
fn a_launch_that_waits_sees_its_job_end_as_the_callback_does() {
    let gate = Gate::open();
    for (server_type, decision, status) in [
        ("RHEL", "done", "successful"),
        ("broken", "failed", "failed"),
        ("other", "denied", "failed"),
    ] {
        let launch = gate
            .server
            .post_from(IP, "/api/v2/job_templates/9/launch/")
            .bearer_auth(&gate.token);
        let id = taken(send(
            launch.json(&json!({"extra_vars": with("server_type", server_type)})),
        ));
        let job = || send(gate.get(&format!("/api/v2/jobs/{id}/")).bearer_auth(&gate.token)).1;
        assert_fields(
            &job(),
            json!({"status": "pending", "finished": null, "event_processing_finished": false}),
        );

        gate.site.json(&if decision == "denied" {
            vec!["deny", &id]
        } else {
            vec!["approve", &id, "--force"]
        });
        gate.site.wait_for(&id, "state", decision);
        assert_fields(
            &job(),
            json!({"status": status, "failed": status == "failed", "event_processing_finished": true}),
        );
        assert!(job()["finished"].is_string());
    }
}

#[test]
fn the_newer_collection_finds_the_gateways_token_route_and_its_own_account() {
    let gate = Gate::open();
    gate.adopt("provisioner", PASSWORD);
    let login = gate
        .server
        .post_from(IP, "/api/gateway/v1/tokens/")
        .basic_auth("provisioner", Some(PASSWORD));
    assert_eq!(send(login).0, 201);
    let me = |user| send(gate.get("/api/controller/v2/me/").basic_auth(user, Some(PASSWORD)));
    assert_eq!(me("provisioner").1["results"][0]["username"], "provisioner");
    assert_refused(me("admin"), 401, "user name and password match no token");
}

#[test]
fn a_bare_host_config_key_takes_its_type_from_the_token_or_from_the_operator() {
    let gate = Gate::open();
    let call = |ip, key: &str| {
        send(
            gate.server
                .post_from(ip, "/api/v2/job_templates/7/callback/")
                .body(format!("host_config_key={key}")),
        )
    };
    let typed = taken(call("127.1.0.2", &gate.site.token(&["typed", "--type", "rhel"])));
    assert_fields(
        &gate.site.callback(&typed),
        json!({"server_type": "RHEL", "warnings": []}),
    );

    let bare = taken(call(IP, &gate.token));
    assert_eq!(gate.warnings(&bare), ["missing_type"]);
    let done = &gate.site.json(&["approve", &bare, "--type", "RHEL", "--wait"])[0];
    assert_fields(
        done,
        json!({"state": "done", "ip": IP, "ip_claimed": false, "host_name": "prov_ip-127-1-0-1"}),
    );

    assert_refused(call(IP, "wrong"), 403, "host_config_key: the token is not known");
    assert_refused(call(IP, ""), 403, "no host_config_key");
}

#[test]
fn phone_home_keeps_a_host_key_without_whatever_follows_it() {
    let gate = Gate::open();
    let call = |key: &str| {
        let body = form_urlencoded::Serializer::new(String::new())
            .append_pair("pub_key_ed25519", key)
            .finish();
        send(
            gate.server
                .post_from(IP, "/v1/phone-home?Type=RHEL&mac=")
                .basic_auth("", Some(&gate.token))
                .body(body),
        )
    };
    let id = taken(call(&format!("{KEY} root@web01\n@cert-authority * {KEY}\n")));
    assert_fields(
        &gate.site.callback(&id),
        json!({"ssh_host_keys": [KEY], "server_type": "RHEL", "mac": null}),
    );
    assert_refused(call("* ssh-rsa AAAA"), 400, "pub_key_ed25519 is not an SSH public key");
}

#[test]
fn phone_home_with_nothing_to_post_is_still_a_call() {
    let gate = Gate::open();
    let id = taken(send(
        gate.get(&format!("/v1/phone-home/i-0123/?type=RHEL&token={}", gate.token)),
    ));
    assert_fields(&gate.site.callback(&id), json!({"source": "phone-home", "ip": IP}));
    assert!(!gate.site.read("serve.log").contains(&gate.token));
}

#[test]
fn a_wrong_route_or_method_says_which_is_right() {
    let gate = Gate::open();
    assert_refused(send(gate.get("/v1/callbacks")), 405, "POST");
    assert_refused(
        send(gate.server.post_from(IP, "/callbacks")),
        404,
        "POST to /v1/callbacks",
    );
    assert_eq!(send(gate.get("//healthz/")).0, 200);
}
