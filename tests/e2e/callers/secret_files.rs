//! Secrets as people save and pipe them, and `hostgate secret` as far as it goes without a keyring.

use std::io::Write;
use std::process::Stdio;

use super::*;
use crate::team::shared::{API, Api};

/// A server, and the token of an operator called ada.
fn server_for_operators() -> (Gate, String) {
    let gate = Gate::with_listener(&format!("{API}tls = false"));
    let token = gate.site.token(&["ada", "--role", "viewer"]);
    (gate, token)
}

/// Runs `status` on a laptop that reads its token from `reference`, and has `saved` in the file `token`.
fn status_with(gate: &Gate, reference: &str, saved: &[u8]) -> Ran {
    let mut laptop = Site::new(&format!(
        "[server]\nurl = \"{}\"\ntoken = \"{reference}\"",
        Api::of(&gate.site).url
    ));
    laptop
        .env
        .insert("CREDENTIALS_DIRECTORY".into(), laptop.root().display().to_string());
    std::fs::write(laptop.path("token"), saved).unwrap();
    laptop.run(&["status"])
}

const REFERENCES: [&str; 3] = ["file:token", "credential:token", "command:cat token"];

fn ways_to_save(token: &str) -> Vec<Vec<u8>> {
    let padded = [
        token.to_owned(),
        format!("\n{token}\n \n\n"),
        format!("{token} \r\n\r\n"),
    ];
    padded
        .map(String::into_bytes)
        .into_iter()
        .chain(as_windows_saves(&format!("{token}\n")))
        .collect()
}

fn run_with_bytes(site: &Site, args: &[&str], input: &[u8]) -> Ran {
    std::fs::write(site.path("input"), input).unwrap();
    let output = site
        .command(args)
        .stdin(std::fs::File::open(site.path("input")).unwrap())
        .output()
        .unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran {
        code: output.status.code().unwrap(),
        out: text(output.stdout),
        err: text(output.stderr),
    }
}

#[test]
#[cfg(unix)]
fn a_token_is_read_however_its_file_was_saved() {
    let (gate, token) = server_for_operators();
    for reference in REFERENCES {
        for saved in ways_to_save(&token) {
            status_with(&gate, reference, &saved).expect(0, "ada");
        }
    }
}

#[test]
#[cfg(unix)]
fn a_token_file_that_cannot_be_used_is_named_with_the_cause_and_never_quoted() {
    let (gate, token) = server_for_operators();
    for reference in REFERENCES {
        for (saved, cause) in [
            (format!("{token}\n# made in May\n").into_bytes(), "it has 2 lines"),
            (format!("\x1b[32m{token}\x1b[0m\n").into_bytes(), "control character"),
            (token.encode_utf16().flat_map(u16::to_le_bytes).collect(), "not UTF-8"),
            ([token.as_bytes(), b"\xe9"].concat(), "not UTF-8"),
            (b" \r\n\r\n".to_vec(), "is empty"),
            (token.repeat(30_000).into_bytes(), "limit of 1 MiB"),
        ] {
            let ran = status_with(&gate, reference, &saved)
                .expect(1, cause)
                .expect(1, "cannot read the secret");
            assert!(!ran.err.contains(&token));
        }
    }
}

#[test]
fn a_controllers_token_is_read_however_it_was_saved_and_a_second_line_is_named() {
    let awx = crate::support::awx::FakeAwx::start();
    let site = Site::on_awx(&awx, "");
    for saved in ways_to_save(&awx.token()) {
        std::fs::write(site.path("awx-token"), saved).unwrap();
        site.run(&["inventories"]).expect(0, "Provisioning Servers");
    }

    site.write("awx-token", &format!("{}\n# made in May\n", awx.token()));
    site.run(&["inventories"]).expect(1, "it has 2 lines");
    site.run(&["login", &awx.url(), "--secret", "file:awx-token"])
        .expect(1, "it has 2 lines");
}

#[test]
fn a_piped_secret_is_read_however_it_was_saved() {
    let gate = Gate::open();
    for (number, saved) in ways_to_save("PASSWORD").into_iter().enumerate() {
        let name = format!("image-{number}");
        let adopted = run_with_bytes(&gate.site, &["token", "create", &name, "--from-stdin"], &saved);
        assert!(!adopted.expect(0, "adopted").err.contains("more than one line"));

        // A password may end in a space.
        let password = if saved.starts_with(b"PASSWORD ") {
            "PASSWORD "
        } else {
            "PASSWORD"
        };
        taken(send(
            gate.server
                .post_from(IP, "/v1/callbacks")
                .basic_auth("", Some(password))
                .json(&clean()),
        ));
        gate.site.json(&["token", "revoke", &name]);
    }
}

#[test]
fn of_several_piped_lines_the_first_is_taken_with_a_warning_unless_it_is_a_comment() {
    let gate = Gate::open();
    let adopt = |input: &str| {
        gate.site
            .run_with_input(&["token", "create", "image", "--from-stdin"], input)
    };
    adopt("# the password\nletmein\n").expect(2, "it has 2 lines");
    adopt(&"x".repeat(2 << 20)).expect(2, "limit of 1 MiB");

    adopt("letmein\nuser: image\n").expect(0, "the first is taken");
    taken(gate.server.post_callback(IP, "letmein", &clean()));
}

#[test]
fn a_piped_secret_is_taken_while_its_writer_keeps_the_pipe_open() {
    let site = Site::new(TYPES);
    let mut adopting = site.command(&["token", "create", "image", "--from-stdin"]);
    let mut child = adopting.stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut pipe = child.stdin.take().unwrap();
    pipe.write_all(b"letmein\n").unwrap();

    assert!(crate::support::eventually(|| child.try_wait().unwrap().ok_or("it still runs".into())).success());
}

#[test]
fn the_listener_takes_a_token_that_was_sent_with_its_files_line_ends() {
    let gate = Gate::open();
    let call = |password: String| {
        send(
            gate.server
                .post_from(IP, "/v1/callbacks")
                .basic_auth("", Some(password))
                .json(&clean()),
        )
    };
    taken(call(format!("\u{feff}{} \r\n\r\n", gate.token)));
    assert_refused(call(format!("{}\n# rack 7", gate.token)), 401, "more than one line");
}

#[test]
fn a_password_for_a_machine_must_be_one_line() {
    let site = Site::new("[types.web]\nplaybook = \"site.yml\"");
    site.write("password", "letmein\nuser: root\n");
    site.run(&[
        "provision",
        "--type",
        "web",
        "--host",
        "127.0.0.1",
        "--password",
        "file:password",
    ])
    .expect(1, "it has 2 lines");
}

#[test]
#[cfg(target_os = "linux")]
fn secret_commands_take_no_value_as_an_argument_and_change_nothing_when_read_only() {
    let site = Site::without_config();
    let ran = site
        .run(&["secret", "set", "web-key", "letmein"])
        .expect(2, "standard input");
    assert!(!ran.err.contains("letmein"));
    site.run(&["secret", "set", "env:WEB_KEY"])
        .expect(2, "only for keyring:NAME");
    site.run(&["secret", "check", "keyring:"])
        .expect(2, "name must be plain text");

    for action in ["set", "delete"] {
        site.run(&["secret", action, "web-key", "--read-only"])
            .expect(1, "read-only");
    }
    if cfg!(target_os = "linux") {
        site.run(&["secret", "check", "web-key", "--read-only"])
            .expect(1, "keyring is not usable");
    }
}
