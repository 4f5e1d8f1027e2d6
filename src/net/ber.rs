//! Reads BER and DER from outside. Use this, and never yasna's own `parse_` functions.

use x509_parser::asn1_rs::{FromBer, Header, Length};
use yasna::{ASN1Error, ASN1ErrorKind, ASN1Result, BERReader};

const MAX_DEPTH: usize = 32;

/// yasna 0.6 adds a length to its position unchecked, so a huge one makes it panic or loop. They are checked first.
pub fn parse<'a, T>(bytes: &'a [u8], read: impl for<'b> FnOnce(BERReader<'a, 'b>) -> ASN1Result<T>) -> ASN1Result<T> {
    if !lengths_fit(bytes, MAX_DEPTH) {
        return Err(ASN1Error::new(ASN1ErrorKind::Invalid));
    }
    yasna::parse_ber(bytes, read)
}

fn lengths_fit(mut bytes: &[u8], depth_left: usize) -> bool {
    while !bytes.is_empty() {
        let Ok((rest, header)) = Header::from_ber(bytes) else {
            return false;
        };
        // The members of a value with no length follow it, and are checked in turn.
        let length = if let Length::Definite(length) = header.length() {
            length
        } else {
            0
        };
        let Some((content, after)) = rest.split_at_checked(length) else {
            return false;
        };

        if header.is_constructed() && (depth_left == 0 || !lengths_fit(content, depth_left - 1)) {
            return false;
        }
        bytes = after;
    }
    true
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_length_that_would_overflow_is_an_error_at_any_depth() {
        let huge = [0x04, 0x88, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xf6];

        for before in [&[][..], &[0x30, 0x80], &[0x30, 0x0c, 0x30, 0x80]] {
            let bytes = [before, &huge].concat();
            assert!(super::parse(&bytes, |reader| reader.read_der()).is_err());
            assert!(super::parse(&bytes, |reader| reader.collect_sequence_of(|member| member.read_der())).is_err());
        }
        assert_eq!(
            super::parse(&[0x30, 0x80, 0x05, 0, 0, 0], |reader| reader.read_der()).map(|der| der.len()),
            Ok(6)
        );
    }
}
