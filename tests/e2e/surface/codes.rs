//! The codes of errors. No run of the binary meets them all, so they are read from the source.

use super::lists::Facts;
use crate::docs::tables::codes_in_source;

#[test]
fn every_error_code_is_kept() {
    let mut facts = Facts::default();
    for code in codes_in_source("src/domain/problem_code.rs", "Code") {
        facts.add(code);
    }
    facts.pin("error-codes");
}
