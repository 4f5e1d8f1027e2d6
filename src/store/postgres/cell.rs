//! The values that are sent to PostgreSQL and received from it.

use std::borrow::Cow;
use std::error::Error;

use bytes::BytesMut;
use tokio_postgres::types::{FromSql, IsNull, ToSql, Type, to_sql_checked};

use crate::store::error::StoreError;
use crate::store::value::{Params, Row, Value, wrong_type};

type Conversion<T> = Result<T, Box<dyn Error + Sync + Send>>;

/// An owned `Value`, since a statement may be sent after its caller has returned. A boolean is 0 or 1, as in SQLite.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Cell {
    Null,
    Integer(i64),
    Text(String),
    Bytes(Vec<u8>),
    Array(Vec<Cell>),
}

impl Cell {
    /// Roughly how many bytes it takes.
    pub fn size(&self) -> usize {
        match self {
            Self::Null | Self::Integer(_) => size_of::<i64>(),
            Self::Text(text) => text.len(),
            Self::Bytes(bytes) => bytes.len(),
            Self::Array(cells) => size_of_all(cells),
        }
    }
}

pub fn size_of_all<'a>(cells: impl IntoIterator<Item = &'a Cell>) -> usize {
    cells.into_iter().map(Cell::size).sum()
}

pub fn cells_of(params: Params) -> Vec<Cell> {
    let cell = |value| match value {
        Value::Null => Cell::Null,
        Value::Bool(flag) => Cell::Integer(flag.into()),
        Value::Integer(number) => Cell::Integer(number),
        Value::Text(text) => Cell::Text(text.into()),
        Value::Bytes(bytes) => Cell::Bytes(bytes.into()),
    };
    params.iter().map(|param| cell(param.value())).collect()
}

impl Row for Vec<Cell> {
    fn value(&self, column: usize) -> Result<Value<'_>, StoreError> {
        match self.get(column) {
            Some(Cell::Null) => Ok(Value::Null),
            Some(Cell::Integer(number)) => Ok(Value::Integer(*number)),
            Some(Cell::Text(text)) => Ok(Value::Text(text)),
            Some(Cell::Bytes(bytes)) => Ok(Value::Bytes(bytes)),
            Some(Cell::Array(_)) | None => Err(wrong_type(column)),
        }
    }
}

/// PostgreSQL's text cannot hold NUL, and a job's output or an operator's note may. This escape keeps the sort order.
fn escaped(text: &str) -> Cow<'_, str> {
    match memchr::memchr2(0, 1, text.as_bytes()) {
        Some(_) => text.replace('\x01', "\x01\x03").replace('\0', "\x01\x02").into(),
        None => text.into(),
    }
}

fn unescaped(text: &str) -> String {
    match memchr::memchr(1, text.as_bytes()) {
        Some(_) => text.replace("\x01\x02", "\0").replace("\x01\x03", "\x01"),
        None => text.into(),
    }
}

impl ToSql for Cell {
    fn to_sql(&self, wanted: &Type, out: &mut BytesMut) -> Conversion<IsNull> {
        match (self, wanted) {
            (Self::Null, _) => Ok(IsNull::Yes),
            (Self::Integer(number), &Type::BOOL) => (*number != 0).to_sql(wanted, out),
            (Self::Integer(number), &Type::TEXT) => number.to_string().to_sql(wanted, out),
            (Self::Integer(number), _) => number.to_sql_checked(wanted, out),
            (Self::Text(text), _) => escaped(text).to_sql_checked(wanted, out),
            (Self::Bytes(bytes), _) => bytes.to_sql_checked(wanted, out),
            (Self::Array(cells), _) => cells.to_sql_checked(wanted, out),
        }
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

impl FromSql<'_> for Cell {
    fn from_sql(given: &Type, raw: &[u8]) -> Conversion<Self> {
        Ok(match *given {
            Type::BOOL => Self::Integer(bool::from_sql(given, raw)?.into()),
            Type::INT4 => Self::Integer(i32::from_sql(given, raw)?.into()),
            Type::INT8 => Self::Integer(i64::from_sql(given, raw)?),
            Type::BYTEA => Self::Bytes(raw.into()),
            Type::VOID => Self::Null,
            _ => Self::Text(unescaped(str::from_utf8(raw)?)),
        })
    }

    fn from_sql_null(_: &Type) -> Conversion<Self> {
        Ok(Self::Null)
    }

    fn accepts(given: &Type) -> bool {
        matches!(
            *given,
            Type::BOOL | Type::INT4 | Type::INT8 | Type::BYTEA | Type::VOID | Type::TEXT
        )
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::domain::seeded())]

        #[test]
        fn escaped_text_has_no_nul_and_keeps_its_value_and_order(a in "[\\x00-\\x03a]{0,6}", b in "[\\x00-\\x03a]{0,6}") {
            prop_assert!(!escaped(&a).contains('\0'));
            prop_assert_eq!(&unescaped(&escaped(&a)), &a);
            prop_assert_eq!(escaped(&a).cmp(&escaped(&b)), a.cmp(&b));
        }
    }
}
