//! Calls that people write by hand with curl and PowerShell.

use serde_json::json;

use super::{Gate, MAC, Scheme, onboard};
use crate::programs::{powershell, run};

#[test]
fn curl_calls_by_each_route() {
    let claims = json!({"server_type": "RHEL", "ipaddress": "127.0.0.1", "macaddress": MAC});
    for route in [
        "v1/callbacks",
        "api/v2/job_templates/7/launch/",
        "api/v2/job_templates/7/callback",
    ] {
        let gate = Gate::open(Scheme::Https, &["--type", "RHEL"]);
        let mut curl = gate.program("curl");
        curl.args(["--silent", "--show-error", "--fail-with-body", "--cacert"])
            .arg(gate.certificate_file());
        match route.rsplit('/').find(|last| !last.is_empty()).unwrap() {
            "callbacks" => curl.args(["--oauth2-bearer", &gate.token, "--data", &claims.to_string()]),
            "launch" => curl
                .args(["--user", &format!("image:{}", gate.token)])
                .args(["--json", &json!({"extra_vars": claims}).to_string()]),
            _ => curl.args(["--data-urlencode", &format!("host_config_key={}", gate.token)]),
        };

        run(curl.arg(format!("{}/{route}", gate.server.url))).expect(0, "");
        onboard(&gate.site, "127.0.0.1");
    }
}

#[test]
fn powershell_launches_the_template_with_a_windows_mac() {
    let gate = Gate::open(Scheme::Https, &[]);
    let script = format!(
        "$claims = @{{ server_type = 'rhel'; ipaddress = '127.0.0.1'; macaddress = '52-54-00-AB-CD-EF' }}
        $job = Invoke-RestMethod -Method Post -Uri '{}/api/v2/job_templates/7/launch/' -SkipCertificateCheck `
            -Headers @{{ Authorization = 'Bearer {}' }} -ContentType application/json `
            -Body (@{{ extra_vars = $claims }} | ConvertTo-Json)
        \"the job is $($job.status)\"",
        gate.server.url, gate.token
    );

    run(&mut powershell(&gate.site, &script)).expect(0, "the job is pending");
    assert_eq!(onboard(&gate.site, "127.0.0.1")["mac"], MAC);
}
