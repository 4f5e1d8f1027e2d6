//! Mistakes in the config, and what `doctor` says of the CA.

use crate::support::puppet::FakeCa;

#[test]
fn doctor_passes_a_sound_set_up_and_names_each_missing_permission() {
    let ca = FakeCa::start();
    let site = ca.site("sign_tokens = true");
    site.run(&["doctor"])
        .expect(0, "hostgate.test may sign, deny and clean")
        .expect(0, "hostgate.test expires in");
    for (call, words) in [
        ("GET certificate_statuses", "GET /puppet-ca/v1/certificate_statuses"),
        ("PUT", "PUT /puppet-ca/v1/certificate_status"),
        ("DELETE", "DELETE /puppet-ca/v1/certificate_status"),
    ] {
        ca.state().refusals = vec![(call, 403)];
        site.run(&["doctor"])
            .expect(1, &format!("does not let hostgate.test {words}; allow"));
    }
    ca.state().refusals = vec![("", 404)];
    site.run(&["doctor"]).expect(1, "does not answer as a Puppet CA does");
}

#[test]
fn doctor_names_the_setting_whose_file_is_wrong() {
    let (ca, other) = (FakeCa::start(), FakeCa::start());
    let (certificate, key) = other.admit("hostgate.test");
    for (files, code, words) in [
        (
            vec![("ca.pem", other.authority.as_str())],
            1,
            "puppet.ca_file must be its CA's certificate",
        ),
        (vec![("cert.pem", "nonsense")], 1, "puppet.cert_file: "),
        (vec![("key.pem", "nonsense")], 1, "not an unencrypted private key"),
        (
            vec![("key.pem", &key)],
            1,
            "puppet.private_key must be the key of puppet.cert_file",
        ),
        (
            vec![("cert.pem", &certificate), ("key.pem", &key)],
            1,
            "puppet.cert_file must be signed by it",
        ),
        (vec![("secret", "")], 1, "puppet.token_secret: cannot read"),
        (vec![("secret", "hunter2")], 0, "short enough to guess"),
    ] {
        let site = ca.site("");
        files
            .iter()
            .for_each(|(name, text)| drop(site.write(&format!("puppet/{name}"), text)));
        site.run(&["doctor"]).expect(code, words);
    }
}

#[test]
fn mistakes_in_the_tables_name_the_fix() {
    let ca = FakeCa::start();
    for (keys, words) in [
        ("enviroment = \"x\"", "did you mean `environment`?"),
        ("os_type = \"bsd\"", "`linux`"),
        ("certname = \"web*\"", "is not a certname"),
        ("certname = \"db.test\"\nallow_certnames = [\"web*\"]", "fits none of"),
        ("extension_requests = { pp_rol = \"web\" }", "did you mean pp_role?"),
        (
            "extension_requests = { pp_role = [\"web\"] }",
            "must be a single string",
        ),
        (
            "extension_requests = { pp_software_version = 1.10 }",
            "write it in quotes",
        ),
        (
            "extension_requests = { \"1.2.3.4\" = \"x\" }",
            "the CA will not sign 1.2.3.4",
        ),
        (
            "extension_requests = { 1.3.6.1.4.1.34380.1.2.1 = \"x\" }",
            "write an OID in quotes",
        ),
        ("custom_attributes = { challengePassword = \"hunter2\" }", "is a secret"),
        ("challenge_password = \"env:PSK\"", "set `autosign = false`"),
        (
            "package_url = \"http://mirror.test/release.deb\"",
            "give an https:// URL",
        ),
        ("open_source = false\npackage = \"x\"", "picks the package"),
        ("[types.web]\ncommand = [\"true\"]", "exactly one of"),
    ] {
        let ran = ca
            .site(&format!("[types.web.puppet]\n{keys}"))
            .run(&["types"])
            .expect(2, words);
        assert!(!ran.err.contains("hunter2"));
    }
    for (more, old, new, words) in [
        ("", "https://", "http://", "only HTTPS"),
        ("sign_tokens = true", "token_secret =", "# ", "without `token_secret`"),
        (
            "[types.web.puppet]",
            "token_secret =",
            "# ",
            "or set `autosign = false`",
        ),
    ] {
        let site = ca.site(more);
        site.edit_config(old, new);
        site.run(&["types"]).expect(2, words);
    }
}
