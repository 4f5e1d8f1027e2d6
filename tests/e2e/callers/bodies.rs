//! Request bodies in every shape and encoding, rightly or wrongly labelled.

use serde_json::{Value, json};

use super::*;

const JSON: &str = "application/json";
const FORM: &str = "application/x-www-form-urlencoded";

fn post_raw(gate: &Gate, content_type: &str, body: impl Into<Vec<u8>>) -> (u16, Value) {
    send(
        gate.request_from(IP)
            .header("content-type", content_type)
            .body(body.into()),
    )
}

#[test]
fn extra_vars_may_be_a_map_or_a_string_of_json_or_yaml() {
    let gate = Gate::open();
    let id = taken(gate.post(&clean()));
    for variables in [
        clean(),
        json!(clean().to_string()),
        json!(with("url:port", 1).to_string()),
        json!(format!("server_type: RHEL\nipaddress: {IP}\nmacaddress: {MAC}")),
        json!(format!(
            "---\r\n# first boot\r\nserver_type: 'RHEL'\r\nipaddress: [{IP}]\r\nmacaddress:\r\n- {MAC}\r\n"
        )),
        json!(format!(
            "{{ macaddress: \"{MAC}\",\n  server_type: RHEL, ipaddress: {IP} }}"
        )),
    ] {
        assert_eq!(taken(gate.post(&json!({"extra_vars": variables}))), id, "{variables}");
    }
    for beside in [
        json!(null),
        json!(""),
        json!("---"),
        json!({}),
        json!({"server_type": "rhel"}),
    ] {
        assert_eq!(taken(gate.post(&with("extra_vars", beside.clone()))), id, "{beside}");
    }
}

#[test]
fn yaml_does_not_turn_a_type_or_a_mac_into_a_number() {
    let gate = Gate::open();
    for (server_type, mac, canonical) in [
        ("8.10", "52:54:00:12:34:56", "52:54:00:12:34:56"),
        ("no", "005056123456", "00:50:56:12:34:56"),
        ("010", "5254001234e5", "52:54:00:12:34:e5"),
    ] {
        let id = taken(gate.post(&json!({"extra_vars": format!("server_type: {server_type}\nmacaddress: {mac}")})));
        assert_fields(
            &gate.site.callback(&id),
            json!({"server_type": server_type, "mac": canonical}),
        );
    }
}

#[test]
fn a_bodys_shape_counts_for_more_than_its_label() {
    let gate = Gate::open();
    let id = taken(gate.post(&clean()));
    let form = format!("server_type=RHEL&ipaddress={IP}&macaddress={}", MAC.replace(':', "%3A"));
    let part = |(name, value): (&String, &Value)| {
        format!(
            "--b\r\nContent-Disposition: form-data; name={name}\r\n\r\n{}\r\n",
            value.as_str().unwrap()
        )
    };
    let multipart = clean().as_object().unwrap().iter().map(part).collect::<String>() + "--b--\r\n";
    for (label, body) in [
        (FORM, form.clone()),
        (JSON, format!("{form}\r\n")),
        (FORM, clean().to_string()),
        ("text/plain", format!("\n{:#}\n", clean())),
        (JSON, format!("'{}'", clean())),
        (
            JSON,
            json!({"Server_Type": "RHEL", "IPAddress": IP, "mac_address": MAC}).to_string(),
        ),
        (
            FORM,
            format!("extra_vars=server_type%3A+RHEL&ipaddress[]={IP}&macaddress={MAC}"),
        ),
        ("multipart/form-data; boundary=\"b\"", multipart),
    ] {
        assert_eq!(taken(post_raw(&gate, label, body.clone())), id, "{body}");
    }
}

#[test]
fn a_body_is_decoded_by_its_byte_order_mark_or_its_charset() {
    let gate = Gate::open();
    let text = with("server_type", "Büro").to_string();
    let id = taken(post_raw(&gate, JSON, text.clone()));
    for saved in as_windows_saves(&format!("{text}\n")) {
        assert_eq!(taken(post_raw(&gate, JSON, saved)), id);
    }
    let latin: Vec<u8> = text.chars().map(|c| c as u8).collect();
    assert_eq!(
        taken(post_raw(
            &gate,
            "application/json; charset=\"ISO-8859-1\"",
            latin.clone()
        )),
        id
    );
    assert_refused(post_raw(&gate, JSON, latin), 400, "not UTF-8");
    let unmarked: Vec<u8> = clean().to_string().encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_refused(post_raw(&gate, JSON, unmarked), 400, "not UTF-8");
}

#[test]
fn a_broken_body_is_refused_with_its_fix() {
    let gate = Gate::open();
    let variables = |text: &str| json!({"extra_vars": text}).to_string();
    for (body, fix) in [
        (
            variables("server_type=RHEL ipaddress=192.0.2.10"),
            r#"send it like {"server_type": "RHEL""#,
        ),
        (
            r#"{"extra_vars": "{"server_type": "RHEL"}"}"#.into(),
            "check the quoting",
        ),
        ("{server_type:RHEL}".into(), "double quotes"),
        (variables("{server_type:RHEL}"), "server_type is missing"),
        (variables("server_type: a\nserver_type: b"), "twice"),
        (json!({"extra_vars": ["RHEL"]}).to_string(), "not a map"),
        (
            with("extra_vars", json!({"server_type": "broken"})).to_string(),
            "disagree",
        ),
        ("server_type=RHEL&server_type=broken".into(), "disagree"),
        ("extra_vars=System.Collections.Hashtable".into(), "ConvertTo-Json"),
        ("System.Collections.Hashtable".into(), "ConvertTo-Json"),
        (json!([clean()]).to_string(), "one JSON object"),
        (json!(clean().to_string()).to_string(), "one JSON object"),
        (format!("{{\"ipaddress\": {}", "[".repeat(200)), "nested too deeply"),
        (
            variables(&format!("ipaddress: {}{}", "[".repeat(40), "]".repeat(40))),
            "nested too deeply",
        ),
        (String::new(), "no server_type, ipaddress or macaddress"),
    ] {
        assert_refused(post_raw(&gate, JSON, body), 400, fix);
    }
    assert_refused(
        post_raw(&gate, "multipart/form-data; boundary=b", "--b\r\nhalf"),
        400,
        "malformed",
    );
    assert_refused(gate.post(&with("padding", "x".repeat(66_000))), 413, "64 KiB");
    assert!(gate.records().is_empty());
}
