//! The flags with which `call` and `identity` find this machine's keys.

use std::path::PathBuf;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};

use crate::app::identity::{EndorsementKeyType, Machine};
use crate::config::values::BaseUrl;

#[derive(Args)]
pub struct KeyArgs {
    /// The SSH host key, beside its .pub file [default: the first of sshd's Ed25519, ECDSA and RSA keys]
    #[arg(long, value_name = "PATH")]
    host_key: Option<PathBuf>,
    /// Which of the TPM's endorsement keys to use [default: rsa, if the TPM has it]
    #[arg(long, value_name = "TYPE", value_parser = PossibleValuesParser::new(["rsa", "p256"]).try_map(|text| text.parse::<EndorsementKeyType>()))]
    tpm_key_type: Option<EndorsementKeyType>,
}

impl KeyArgs {
    pub fn machine(self, metadata_url: Option<BaseUrl>) -> Machine {
        Machine {
            host_key_file: self.host_key,
            endorsement_key_type: self.tpm_key_type,
            metadata_url,
        }
    }
}
