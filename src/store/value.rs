//! The values that pass between a query and a driver: parameters on the way in, and columns on the way out.
//!
//! Text is borrowed in both directions, so passing it copies nothing.

use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::error::StoreError;
use crate::domain::access::TokenId;
use crate::domain::attempt::Marker;
use crate::domain::callback::CallbackId;
use crate::domain::expected::{ListName, RowId};
use crate::domain::{Problem, Result};

#[derive(Debug, Clone, Copy)]
pub enum Value<'a> {
    Null,
    Bool(bool),
    Integer(i64),
    Text(&'a str),
    Bytes(&'a [u8]),
}

/// A statement's parameters, in the order of their numbers.
pub type Params<'a> = &'a [&'a dyn Param];

pub trait Param {
    fn value(&self) -> Value<'_>;
}

impl Param for Value<'_> {
    fn value(&self) -> Value<'_> {
        *self
    }
}

impl Param for [u8] {
    fn value(&self) -> Value<'_> {
        Value::Bytes(self)
    }
}

impl Param for bool {
    fn value(&self) -> Value<'_> {
        Value::Bool(*self)
    }
}

impl Param for i64 {
    fn value(&self) -> Value<'_> {
        Value::Integer(*self)
    }
}

/// A cursor. One that is too large for the database lies beyond every row all the same.
impl Param for u64 {
    fn value(&self) -> Value<'_> {
        Value::Integer(i64::try_from(*self).unwrap_or(i64::MAX))
    }
}

/// A limit. One that is too large for the database lets every row through all the same.
impl Param for usize {
    fn value(&self) -> Value<'_> {
        Value::Integer(i64::try_from(*self).unwrap_or(i64::MAX))
    }
}

impl Param for str {
    fn value(&self) -> Value<'_> {
        Value::Text(self)
    }
}

impl Param for String {
    fn value(&self) -> Value<'_> {
        Value::Text(self)
    }
}

/// Times are stored as milliseconds since 1970.
impl Param for Timestamp {
    fn value(&self) -> Value<'_> {
        Value::Integer(self.as_millisecond())
    }
}

impl Param for CallbackId {
    fn value(&self) -> Value<'_> {
        Value::Integer(self.0)
    }
}

impl Param for RowId {
    fn value(&self) -> Value<'_> {
        Value::Integer(self.0)
    }
}

impl Param for ListName {
    fn value(&self) -> Value<'_> {
        Value::Text(self)
    }
}

impl Param for TokenId {
    fn value(&self) -> Value<'_> {
        Value::Integer(self.0)
    }
}

impl Param for Marker {
    fn value(&self) -> Value<'_> {
        Value::Text(self.as_str())
    }
}

impl<T: Param> Param for Option<T> {
    fn value(&self) -> Value<'_> {
        self.as_ref().map_or(Value::Null, T::value)
    }
}

impl<T: Param + ?Sized> Param for &T {
    fn value(&self) -> Value<'_> {
        T::value(self)
    }
}

/// One row of a query's result. Columns are numbered from 0. A driver implements `value` alone.
pub trait Row {
    fn value(&self, column: usize) -> Result<Value<'_>, StoreError>;

    fn optional_integer(&self, column: usize) -> Result<Option<i64>, StoreError> {
        match self.value(column)? {
            Value::Null => Ok(None),
            Value::Integer(number) => Ok(Some(number)),
            Value::Bool(_) | Value::Text(_) | Value::Bytes(_) => Err(wrong_type(column)),
        }
    }

    fn optional_text(&self, column: usize) -> Result<Option<&str>, StoreError> {
        match self.value(column)? {
            Value::Null => Ok(None),
            Value::Text(text) => Ok(Some(text)),
            Value::Bool(_) | Value::Integer(_) | Value::Bytes(_) => Err(wrong_type(column)),
        }
    }

    fn integer(&self, column: usize) -> Result<i64, StoreError> {
        self.optional_integer(column)?.ok_or_else(|| wrong_type(column))
    }

    fn text(&self, column: usize) -> Result<&str, StoreError> {
        self.optional_text(column)?.ok_or_else(|| wrong_type(column))
    }

    fn bytes(&self, column: usize) -> Result<&[u8], StoreError> {
        match self.value(column)? {
            Value::Bytes(bytes) => Ok(bytes),
            _ => Err(wrong_type(column)),
        }
    }

    fn timestamp(&self, column: usize) -> Result<Timestamp, StoreError> {
        Timestamp::from_millisecond(self.integer(column)?).map_err(StoreError::unreadable)
    }
}

pub fn wrong_type(column: usize) -> StoreError {
    StoreError::unreadable(format!("column {column} holds a value of the wrong type"))
}

/// A whole record, as it is kept in a `data` column.
pub fn to_json(record: &impl Serialize) -> Result<String> {
    serde_json::to_string(record).map_err(|error| {
        Problem::invalid(format!(
            "this record cannot be stored ({error}); check that the paths in it are UTF-8"
        ))
        .caused_by(error)
    })
}

pub fn from_json<T: DeserializeOwned>(text: &str) -> Result<T> {
    serde_json::from_str(text).map_err(|error| StoreError::unreadable(error).into())
}
