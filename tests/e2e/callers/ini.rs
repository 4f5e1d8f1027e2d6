//! provision.ini as people and their editors write it.

use super::*;

const PASSWORD: &str = "a%b#c;d=e,é==";

fn original(gate: &Gate) -> String {
    let url = &gate.server.url;
    format!(
        "[provision]\nhostname={url}\nusername=prov\npassword={PASSWORD}\njob_template=Provision Servers\nserver_type=RHEL\n"
    )
}

fn gate_with_password() -> Gate {
    let gate = Gate::open();
    gate.adopt("prov", PASSWORD);
    gate
}

#[test]
fn every_ordinary_form_of_the_file_makes_the_same_call_without_remark() {
    let gate = gate_with_password();
    let text = original(&gate);
    let forms = [
        text.clone(),
        text.trim_end().into(),
        text.replace('\n', " \t\n\n"),
        text.replace('\n', "\r"),
        text.replace("name=", "name = ").replace("word=", "word: "),
        text.replace("password", "Password")
            .replace("[provision]", "[Provision] ; new"),
        text.replace("\nuser", "\n# who\n  ; calls\nuser"),
        text.replace('\n', "\n    "),
        text.replace('%', "%%"),
        text.replace("\nusername", "/api/v2/\nusername"),
        text.replace("username=prov\npassword", "token")
            .replace("job_template=Provision Servers", "password="),
        format!("[other]\npassword=no\n  more\nflag\n{text}[last]\nserver_type=no\n"),
        format!(
            "[DEFAULT]\nserver_type=no\nusername=prov\n{}",
            text.replace("username=prov\n", "")
        ),
    ];
    for form in forms.map(String::into_bytes).into_iter().chain(as_windows_saves(&text)) {
        let ran = call_with(&form, &[]);
        assert_eq!(
            (ran.code, &*ran.out, &*ran.err),
            (0, "callback 1 is pending\n", ""),
            "{form:?}"
        );
    }
}

#[test]
fn quotes_and_trailing_comments_stay_in_the_value_with_a_warning() {
    let gate = gate_with_password();
    for (written, warning) in [
        ("\"RHEL\"", "the quotes"),
        ("RHEL # note", "a comment"),
        ("RHEL ; note", "a comment"),
    ] {
        let ran = call_with(original(&gate).replace("RHEL", written), &["--json"])
            .expect(0, warning)
            .expect(0, "line 6");
        assert_eq!(ran.json()["server_type"], written);
    }
    let ran = call_with(original(&gate).replace(PASSWORD, &format!("'{PASSWORD}'")), &[]);
    assert!(
        !ran.expect(1, "line 4: the quotes are part of the value of password")
            .err
            .contains(PASSWORD)
    );
}

#[test]
fn a_missing_header_or_an_unused_key_is_only_a_warning() {
    let gate = gate_with_password();
    call_with(original(&gate).replace("[provision]\n", ""), &[]).expect(0, "no [provision] line");
    call_with(original(&gate) + "cafile=x", &[]).expect(0, "line 7: this key is not used; did you mean ca_file?");
}

#[test]
fn a_file_that_is_ambiguous_is_refused_by_line_or_key_and_never_quoted() {
    let gate = Gate::open();
    let text = original(&gate);
    let appended_by_powershell = text
        .bytes()
        .chain("token=x".encode_utf16().flat_map(u16::to_le_bytes))
        .collect();
    let texts = [
        (text.repeat(2), "line 7: [provision] is already on line 1"),
        (
            format!("{text}PASSWORD={PASSWORD}"),
            "line 7: password is already set on line 4",
        ),
        (format!("{text}token=x"), "line 7: there is also a password on line 4"),
        (text.replace("password", "  password"), "line 4: it is indented"),
        (text.replace("password=", "password\n"), "line 4: it is not a setting"),
        (text.replace("[provision]", "[provisioning]"), "no [provision] section"),
        (format!("token=x\n{text}"), "line 1: it stands above [provision]"),
        (text.replace(PASSWORD, ""), "password or token is missing"),
        (text.replace("hostname", "#"), "hostname is missing"),
        (text.replace("username", "#"), "username is missing"),
        (text.replace("RHEL", ""), "server_type is missing"),
        (text.replace("http://", "ftp://"), "line 2: hostname"),
        (
            text.replace("\nusername", "/ # lab\nusername"),
            "line 2: what looks like a comment is part of the value",
        ),
        (format!("{text}fingerprint=abc"), "line 7: fingerprint"),
        (String::new(), "no [provision] section"),
    ];
    let encodings = [
        (text.chars().map(|c| c as u8).collect(), "line 4 is not UTF-8"),
        (appended_by_powershell, "not UTF-8"),
    ];
    for (file, cause) in texts
        .map(|(text, cause)| (text.into_bytes(), cause))
        .into_iter()
        .chain(encodings)
    {
        let ran = call_with(file, &[]).expect(2, cause).expect(2, "provision.ini");
        assert!(!ran.err.contains("b#c"), "{}", ran.err);
    }
    gate.site
        .run(&["call", "--ini", "absent.ini"])
        .expect(2, "absent.ini does not exist");
}
