//! Machines with a swtpm, whose certificate is from a CA of its own.

use super::*;
use crate::programs::{Daemon, make_ssh_key, program, run};
use crate::support::rig::text;
use crate::support::{column, wait_until};

struct Machine {
    _swtpm: Daemon,
    site: Site,
}

impl Machine {
    fn start() -> Self {
        let mut site = Site::without_config();
        let home = site.root().display().to_string();
        let ca = format!(
            "statedir = {home}\nsigningkey = {home}/ca.key\nissuercert = {home}/ca.pem\ncertserial = {home}/serial\n"
        );
        site.write("ca.conf", &ca);
        site.write(
            "ca.options",
            "--platform-manufacturer Test\n--platform-version 1\n--platform-model Test\n",
        );
        let setup = format!(
            "create_certs_tool = swtpm_localca\ncreate_certs_tool_config = {home}/ca.conf\ncreate_certs_tool_options = {home}/ca.options\n"
        );
        site.write("setup.conf", &setup);
        let make = format!("--tpm2 --tpmstate {home} --create-ek-cert --config {home}/setup.conf");
        run(program(&site, "swtpm_setup").args(make.split(' '))).expect(0, "");

        let serve = format!(
            "socket --tpm2 --tpmstate dir={home} --server type=unixio,path={home}/tpm \
             --ctrl type=unixio,path={home}/tpm.ctrl --flags not-need-init,startup-clear"
        );
        let swtpm = Daemon::start(&site, program(&site, "swtpm").args(serve.split(' ')), "swtpm.log");
        wait_until("swtpm listens", || {
            site.path("tpm").exists() && site.path("tpm.ctrl").exists()
        });
        site.env
            .insert("TPM2TOOLS_TCTI".into(), format!("swtpm:path={home}/tpm"));
        make_ssh_key(&site, "key");
        Self { _swtpm: swtpm, site }
    }
}

#[test]
fn a_listed_tpm_is_handed_over_with_no_operator_with_either_key_and_another_tpm_is_held() {
    let [ours, other] = [(); 2].map(|()| Machine::start());

    for flags in ["--host-key key", "--host-key key --tpm-key-type p256"] {
        let rig = Rig::new(Site::new(BY_RULE));
        expect(&ours.site, &rig, flags);

        call(&ours.site, &rig, &format!("--prove tpm --wait {flags}")).expect(0, "is done");
        assert_eq!(
            rig.callback("1")["proofs"][0]["subject"],
            rig.json(&["expected"])[0]["tpm_key"]
        );
        assert_eq!(column(&rig.json(&["hosts", "local:fleet"]), "name"), ["node1"]);

        call(&other.site, &rig, &format!("--prove tpm {flags}")).expect(0, "is pending");
        rig.run(&["show", "2"]).expect(0, "which is in no expected list");
    }
}

#[test]
fn with_a_ca_file_only_a_tpm_of_that_maker_is_taken() {
    let [ours, other] = [(); 2].map(|()| Machine::start());
    let rig = Rig::new(Site::new(&format!(
        "{BY_RULE}[proof.tpm]\nca_file = {:?}",
        ours.site.path("ca.pem")
    )));

    call(&other.site, &rig, "--host-key key --prove tpm").expect(1, "no CA in proof.tpm.ca_file issued");
    call(&ours.site, &rig, "--host-key key --prove tpm --tpm-key-type p256").expect(1, "sent no certificate");
    call(&ours.site, &rig, "--host-key key --prove tpm,ssh").expect(0, "is pending");

    // The key is the one that other tools know the TPM by.
    let hash = "tpm2_nvread 0x01c00002 | openssl x509 -inform der -pubkey -noout | openssl pkey -pubin -outform der | sha256sum";
    let proofs = &rig.callback("1")["proofs"];
    run(program(&ours.site, "sh").args(["-c", hash])).expect(0, text(&proofs[0]["subject"]));
    assert_eq!(column(proofs, "kind"), ["tpm", "ssh"]);
}

#[test]
fn a_machine_with_no_tpm_is_told_what_it_lacks() {
    let rig = Rig::new(Site::new(BY_RULE));
    let mut machine = Site::without_config();
    let missing = machine.path("no-tpm");
    machine
        .env
        .insert("TPM2TOOLS_TCTI".into(), format!("device:{}", missing.display()));
    make_ssh_key(&machine, "key");

    call(&machine, &rig, "--prove tpm --host-key key").expect(1, "has a TPM 2.0 that is switched on");
    assert_eq!(column(&rig.json(&["callbacks"]), "id"), [""; 0]);
}
