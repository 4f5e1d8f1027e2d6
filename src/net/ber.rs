//! Reads BER and DER from outside. Use this, and never yasna's own `parse_` functions.

use x509_parser::asn1_rs::{FromBer, Header, Length};
use yasna::{ASN1Error, ASN1ErrorKind, ASN1Result, BERReader};

const MAX_DEPTH: usize = 32;

pub fn parse<'a, T>(bytes: &'a [u8], read: impl for<'b> FnOnce(BERReader<'a, 'b>) -> ASN1Result<T>) -> ASN1Result<T> {
    yasna::parse_ber(checked(bytes)?, read)
}

/// Takes only DER, in which each value has one encoding.
pub fn parse_der<'a, T>(
    bytes: &'a [u8],
    read: impl for<'b> FnOnce(BERReader<'a, 'b>) -> ASN1Result<T>,
) -> ASN1Result<T> {
    yasna::parse_der(checked(bytes)?, read)
}

/// yasna 0.6 adds a length to its position unchecked, so a huge one makes it panic or loop.
fn checked(bytes: &[u8]) -> ASN1Result<&[u8]> {
    if !lengths_fit(bytes, MAX_DEPTH) {
        return Err(ASN1Error::new(ASN1ErrorKind::Invalid));
    }
    Ok(bytes)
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
    use proptest::prelude::*;

    /// Nested sequences of byte strings, in DER.
    fn any_der() -> impl Strategy<Value = Vec<u8>> {
        let leaf = prop::collection::vec(any::<u8>(), 0..300)
            .prop_map(|bytes| yasna::construct_der(|writer| writer.write_bytes(&bytes)));
        leaf.prop_recursive(4, 16, 4, |member| {
            prop::collection::vec(member, 0..4).prop_map(|members| {
                yasna::construct_der(|writer| {
                    writer.write_sequence(|sequence| {
                        members.iter().for_each(|member| sequence.next().write_der(member));
                    });
                })
            })
        })
    }

    proptest! {
        #![proptest_config(crate::domain::seeded())]

        #[test]
        fn der_is_read_whole_and_no_part_of_it_is(der in any_der(), place: prop::sample::Index) {
            prop_assert_eq!(super::parse_der(&der, |reader| reader.read_der()), Ok(der.clone()));
            prop_assert!(super::parse(&der[..place.index(der.len())], |reader| reader.read_der()).is_err());
        }

        #[test]
        fn a_huge_length_anywhere_gives_an_error_or_the_same_bytes(
            mut bytes in any_der(), place: prop::sample::Index, length in u64::MAX - 1000..,
        ) {
            let place = place.index(bytes.len());
            bytes.splice(place..=place, [0x88].into_iter().chain(length.to_be_bytes()));

            let members = super::parse(&bytes, |reader| reader.collect_sequence_of(|member| member.read_der()));
            prop_assert!(members.ok().is_none_or(|members| bytes.ends_with(&members.concat())));
        }
    }

    #[test]
    fn a_value_with_no_length_is_not_der() {
        assert!(super::parse_der(&[0x30, 0x80, 0x05, 0, 0, 0], |reader| reader.read_der()).is_err());
    }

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
