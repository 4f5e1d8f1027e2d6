//! What `TPM2_MakeCredential` does, for endorsement keys of the standard RSA-2048 and P-256 templates.
//!
//! It is in part 1 of the TPM 2.0 specification, under "Credential Protection".

use aws_lc_rs::cipher::{AES_128, EncryptingKey, EncryptionContext, UnboundCipherKey};
use aws_lc_rs::encoding::{AsDer, PublicKeyX509Der};
use aws_lc_rs::error::Unspecified;
use aws_lc_rs::kdf::{self, KbkdfCtrHmacAlgorithmId, SskdfDigestAlgorithmId};
use aws_lc_rs::rsa::{OAEP_SHA256_MGF1SHA256, OaepPublicEncryptingKey, PublicEncryptingKey, PublicKeyComponents};
use aws_lc_rs::{agreement, digest, hmac, rand, signature};

use crate::domain::Result;
use crate::domain::proof::TpmKey;
use crate::proof::malformed;
use crate::proof::parsers::tpm_public::{self, PublicKey, SHA256};
use crate::secrets::hashing::sha256;

const LABEL: &[u8] = b"IDENTITY\0";
/// How tpm2-tools' file of a credential starts: a magic number, and its version.
const FILE_HEADER: &[u8] = &[0xba, 0xdc, 0xc0, 0xde, 0, 0, 0, 1];
const UNCOMPRESSED_POINT: &[u8] = &[4];

pub(super) struct EndorsementKey {
    pub id: TpmKey,
    public: PublicKey,
}

type Seed = [u8; 32];

impl EndorsementKey {
    pub fn read(tpm2b_public: &[u8]) -> Result<Self> {
        let unusable = || malformed("ek is not the TPM2B_PUBLIC of an RSA-2048 or P-256 endorsement key");
        let public = tpm_public::endorsement_key(tpm2b_public).ok_or_else(unusable)?;
        let id = sha256(subject_public_key_info(&public).map_err(|_| unusable())?.as_ref()).parse()?;
        Ok(Self { id, public })
    }

    /// The TPM gives up `secret` only if it also holds `attestation_key`, which is a TPM2B_PUBLIC.
    pub fn make_credential(&self, attestation_key: &[u8], secret: &[u8]) -> Result<Vec<u8>> {
        let area = tpm_public::area_named_by_sha256(attestation_key)
            .ok_or_else(|| malformed("ak is not the TPM2B_PUBLIC of a key that is named by SHA-256"))?;
        let name = [&SHA256.to_be_bytes(), digest::digest(&digest::SHA256, area).as_ref()].concat();

        self.protect(&name, secret)
            .map_err(|_| malformed("nothing can be encrypted to that endorsement key"))
    }

    fn protect(&self, name: &[u8], secret: &[u8]) -> Result<Vec<u8>, Unspecified> {
        let (seed, encrypted_seed) = self.share_seed()?;

        let mut encrypted = sized(secret);
        let cipher = UnboundCipherKey::new(&AES_128, &derive::<16>(&seed, "STORAGE", name)?)?;
        // The specification fixes the IV at zero. Each key is used once.
        EncryptingKey::cfb128(cipher)?.less_safe_encrypt(&mut encrypted, EncryptionContext::Iv128([0; 16].into()))?;

        let integrity_key = hmac::Key::new(hmac::HMAC_SHA256, &derive::<32>(&seed, "INTEGRITY", &[])?);
        let integrity = hmac::sign(&integrity_key, &[&encrypted, name].concat());
        let protected = [sized(integrity.as_ref()), encrypted].concat();
        Ok([FILE_HEADER, &sized(&protected), &sized(&encrypted_seed)].concat())
    }

    /// A new seed, and the bytes from which the TPM recovers it.
    fn share_seed(&self) -> Result<(Seed, Vec<u8>), Unspecified> {
        let mut seed = Seed::default();
        match &self.public {
            PublicKey::Rsa { modulus, exponent } => {
                rand::fill(&mut seed)?;
                let key: PublicEncryptingKey = PublicKeyComponents {
                    n: modulus,
                    e: exponent,
                }
                .try_into()?;
                let mut encrypted = vec![0; modulus.len()];
                OaepPublicEncryptingKey::new(key)?.encrypt(
                    &OAEP_SHA256_MGF1SHA256,
                    &seed,
                    &mut encrypted,
                    Some(LABEL),
                )?;
                Ok((seed, encrypted))
            }
            PublicKey::P256 { x, y } => {
                let own = agreement::PrivateKey::generate(&agreement::ECDH_P256)?;
                let own_point = own.compute_public_key()?;
                let (own_x, own_y) = own_point
                    .as_ref()
                    .get(1..)
                    .and_then(|both| both.split_at_checked(32))
                    .ok_or(Unspecified)?;
                let peer =
                    agreement::UnparsedPublicKey::new(&agreement::ECDH_P256, [UNCOMPRESSED_POINT, x, y].concat());
                let algorithm = kdf::get_sskdf_digest_algorithm(SskdfDigestAlgorithmId::Sha256).ok_or(Unspecified)?;

                let info = [LABEL, own_x, x].concat();
                agreement::agree(&own, peer, Unspecified, |shared| {
                    kdf::sskdf_digest(algorithm, shared, &info, &mut seed)
                })?;
                Ok((seed, [sized(own_x), sized(own_y)].concat()))
            }
        }
    }
}

fn subject_public_key_info(key: &PublicKey) -> Result<PublicKeyX509Der<'static>, Unspecified> {
    match key {
        PublicKey::Rsa { modulus, exponent } => PublicKeyComponents {
            n: modulus,
            e: exponent,
        }
        .as_der(),
        PublicKey::P256 { x, y } => {
            let point = [UNCOMPRESSED_POINT, x, y].concat();
            signature::ParsedPublicKey::new(&signature::ECDSA_P256_SHA256_ASN1, point)?.as_der()
        }
    }
}

/// The specification's KDFa.
fn derive<const BYTES: usize>(seed: &Seed, label: &str, context: &[u8]) -> Result<[u8; BYTES], Unspecified> {
    let algorithm = kdf::get_kbkdf_ctr_hmac_algorithm(KbkdfCtrHmacAlgorithmId::Sha256).ok_or(Unspecified)?;
    let info = [label.as_bytes(), &[0], context, &(8 * BYTES as u32).to_be_bytes()].concat();
    let mut key = [0; BYTES];
    kdf::kbkdf_ctr_hmac(algorithm, seed, &info, &mut key)?;
    Ok(key)
}

/// A TPM2B: the bytes, after their count.
fn sized(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u16).to_be_bytes(), bytes].concat()
}
