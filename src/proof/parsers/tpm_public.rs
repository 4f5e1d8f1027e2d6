//! Reads a TPM2B_PUBLIC, the form in which a TPM gives out a public key.

pub const SHA256: u16 = 0x000b;
const RSA: u16 = 0x0001;
const ECC: u16 = 0x0023;
const NULL: u16 = 0x0010;
const NIST_P256: u16 = 0x0003;
/// AES, 128 bits, CFB.
const SYMMETRIC: [u16; 3] = [0x0006, 128, 0x0043];
const RSA_BITS: u16 = 2048;
/// The TPM writes it as zero.
const RSA_EXPONENT: [u8; 3] = [1, 0, 1];

#[derive(Debug, PartialEq)]
pub enum PublicKey {
    Rsa { modulus: Vec<u8>, exponent: Vec<u8> },
    P256 { x: [u8; 32], y: [u8; 32] },
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    fn number(&mut self) -> Option<u16> {
        Some(u16::from_be_bytes(self.take(2)?.try_into().ok()?))
    }

    fn require(&mut self, numbers: &[u16]) -> Option<()> {
        numbers
            .iter()
            .all(|wanted| self.number() == Some(*wanted))
            .then_some(())
    }

    fn sized(&mut self) -> Option<&'a [u8]> {
        let count = self.number()?;
        self.take(count.into())
    }

    /// Some TPMs leave out leading zeros.
    fn coordinate(&mut self) -> Option<[u8; 32]> {
        let given = self.sized()?;
        let mut padded = [0; 32];
        padded[32usize.checked_sub(given.len())?..].copy_from_slice(given);
        Some(padded)
    }
}

/// The key without its length, which is what its name is a hash of.
pub fn area_named_by_sha256(tpm2b_public: &[u8]) -> Option<&[u8]> {
    let mut whole = Reader(tpm2b_public);
    let area = whole.sized().filter(|_| whole.0.is_empty())?;
    (area.get(2..4)? == SHA256.to_be_bytes()).then_some(area)
}

/// Only a key with the algorithms of the standard templates, which are those that a credential is made with.
pub fn endorsement_key(tpm2b_public: &[u8]) -> Option<PublicKey> {
    let mut fields = Reader(area_named_by_sha256(tpm2b_public)?);
    let key_type = fields.number()?;
    let _name_algorithm_and_attributes = fields.take(6)?;
    let _policy = fields.sized()?;
    fields.require(&SYMMETRIC)?;

    let key = match key_type {
        RSA => {
            fields.require(&[NULL, RSA_BITS, 0, 0])?;
            let modulus = fields
                .sized()
                .filter(|modulus| modulus.len() == usize::from(RSA_BITS / 8))?;
            PublicKey::Rsa {
                modulus: modulus.into(),
                exponent: RSA_EXPONENT.into(),
            }
        }
        ECC => {
            fields.require(&[NULL, NIST_P256, NULL])?;
            PublicKey::P256 {
                x: fields.coordinate()?,
                y: fields.coordinate()?,
            }
        }
        _ => return None,
    };
    fields.0.is_empty().then_some(key)
}
