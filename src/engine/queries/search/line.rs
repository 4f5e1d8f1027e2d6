//! The line of text that stands for one row in a search. It has all that a filter or a sort needs.
//!
//! A line is `ID GROUP PLACE STARTED TIME NAME \x1e HAYSTACK \n`. The five numbers have a fixed width, in base 64.

use std::ops::Range;

use jiff::Timestamp;

use crate::protocol::SortKey;
use crate::protocol::filter::field_text;

const NAME_END: u8 = 0x1e;
const FIRST_DIGIT: u8 = b'0';
/// Within its block.
const ID: Range<usize> = 0..2;
const GROUP: Range<usize> = 2..3;
/// Seven digits hold a time in milliseconds until the year 2109.
const PLACE: Range<usize> = 3..10;
const STARTED: Range<usize> = 10..17;
const TIME: Range<usize> = 17..24;
const LARGEST_NUMBER: u64 = (1 << 42) - 1;

/// What a line says of its row besides the haystack.
#[derive(Default)]
pub struct Head {
    pub id: u64,
    /// The usual order is by group, and then by `place`.
    pub group: u8,
    pub place: u64,
    pub started: Timestamp,
    /// The name to sort by, if the haystack's field does not start with it.
    pub name: String,
}

pub fn millis(time: Timestamp) -> u64 {
    u64::try_from(time.as_millisecond()).unwrap_or_default()
}

pub fn write(lines: &mut String, first_id: u64, head: &Head, time: Timestamp, haystack: &str) {
    let numbers = [
        (ID, head.id - first_id),
        (GROUP, head.group.into()),
        (PLACE, head.place),
        (STARTED, millis(head.started)),
        (TIME, millis(time)),
    ];
    for (digits, number) in numbers {
        let digit = |shift: usize| char::from(FIRST_DIGIT + (number.min(LARGEST_NUMBER) >> (6 * shift) & 63) as u8);
        lines.extend((0..digits.len()).rev().map(digit));
    }

    lines.extend(head.name.chars().filter(|c| !c.is_control()));
    lines.push(NAME_END.into());
    *lines += haystack;
    lines.push('\n');
}

/// What a list is sorted by.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Order {
    /// The groups from `newest_first_from` on have their highest `place` first.
    Usual {
        newest_first_from: u8,
    },
    Id,
    Group,
    NewestFirst,
    /// The head's name, or else this field.
    Name(usize),
    Text(usize),
    Number(usize),
    Address(usize),
}

/// A row's key, and what tells it from other rows with the same key.
pub type Rank = (SortKey, i64);

pub struct Line<'a> {
    numbers: &'a [u8],
    name: &'a str,
    pub haystack: &'a str,
    first_id: u64,
}

pub fn read(lines: &str, first_id: u64) -> impl Iterator<Item = Line<'_>> {
    let mut start = 0;
    memchr::memchr_iter(b'\n', lines.as_bytes()).filter_map(move |end| {
        let line = &lines[std::mem::replace(&mut start, end + 1)..end];
        let (numbers, rest) = line.split_at_checked(TIME.end)?;
        let name_end = rest.bytes().position(|byte| byte == NAME_END)?;
        Some(Line {
            numbers: numbers.as_bytes(),
            name: &rest[..name_end],
            haystack: &rest[name_end + 1..],
            first_id,
        })
    })
}

impl Line<'_> {
    fn number(&self, digits: Range<usize>) -> u64 {
        self.numbers[digits].iter().fold(0, |number, digit| {
            number << 6 | u64::from(digit.wrapping_sub(FIRST_DIGIT) & 63)
        })
    }

    pub fn id(&self) -> u64 {
        self.first_id + self.number(ID)
    }

    pub fn time_in_millis(&self) -> u64 {
        self.number(TIME)
    }

    fn field(&self, index: usize) -> &[u8] {
        field_text(self.haystack.as_bytes(), index).unwrap_or_default()
    }

    fn first_word(&self, index: usize) -> &str {
        let word = self.field(index).split(|byte| *byte == b' ').next();
        str::from_utf8(word.unwrap_or_default()).unwrap_or_default()
    }

    pub fn rank(&self, order: Order) -> Rank {
        let id = self.id().cast_signed();
        let group = || self.number(GROUP) as u8;

        match order {
            Order::Usual { newest_first_from } => {
                let sign = if group() < newest_first_from { 1 } else { -1 };
                (
                    SortKey::ranked(group(), sign * self.number(PLACE).cast_signed()),
                    sign * id,
                )
            }
            Order::Id => (SortKey::default(), id),
            Order::Group => (SortKey::count(group()), id),
            Order::NewestFirst => (SortKey::number(-self.number(STARTED).cast_signed()), -id),
            Order::Name(_) if !self.name.is_empty() => (SortKey::text(self.name), id),
            Order::Name(field) | Order::Text(field) => (SortKey::bytes(self.field(field)), id),
            Order::Number(field) => (SortKey::number(self.first_word(field).parse().unwrap_or(i64::MAX)), id),
            Order::Address(field) => (SortKey::address(self.first_word(field).parse().ok()), id),
        }
    }
}
