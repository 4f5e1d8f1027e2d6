//! Turns an ECDSA signature from SSH's form into the usual DER.

/// SSH writes `r` and `s` each after a length of four bytes, and otherwise as DER does.
pub fn from_ssh(signature: &[u8]) -> Option<Vec<u8>> {
    let (r, rest) = integer(signature)?;
    let (s, rest) = integer(rest)?;

    rest.is_empty().then(|| {
        yasna::construct_der(|writer| {
            writer.write_sequence(|both| {
                both.next().write_bigint_bytes(r, true);
                both.next().write_bigint_bytes(s, true);
            });
        })
    })
}

fn integer(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (length, rest) = bytes.split_first_chunk()?;
    rest.split_at_checked(u32::from_be_bytes(*length).try_into().ok()?)
}
